from __future__ import annotations

import os
from pathlib import Path

import click

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.building import DEFAULT_PATH, building_options, recover, validation_choice
from tfmacenv.cli.flags import FILE, MachineFlags, engine_option, machine_options
from tfmacenv.cli.from_lock import SyncFlags, install_lock
from tfmacenv.cli.lock import lock_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.errors import InputError
from tfmacenv.findings import Fix
from tfmacenv.lockfile.model import naming
from tfmacenv.lockfile.store import default_lock


@click.command(
    "sync",
    epilog=examples(
        "tfmacenv sync",
        "tfmacenv sync --check",
        "tfmacenv sync ~/envs/ml --lock pylock.gpu.toml --wheelhouse wheels",
    ),
)
@click.argument("path", type=FILE, default=DEFAULT_PATH)
@lock_option
@click.option("--check", is_flag=True, help="Report drift, exit 1 if any, and change nothing.")
@click.option("--wheelhouse", type=FILE, metavar="DIR", help="Install from a bundle, offline.")
@machine_options
@engine_option
@building_options
@reporting
def command(
    out: Output,
    path: Path,
    lock_file: Path | None,
    check: bool,
    wheelhouse: Path | None,
    machine: MachineFlags,
    engine: str,
    no_verify: bool,
    require_gpu: bool | None,
    leak_seconds: float,
    yes: bool,
) -> CommandResult:
    """Make a venv (default .venv) match the lock, and validate it."""
    path, lock_file = Path(os.path.expanduser(path)), lock_file or default_lock()
    if not check:
        recover(out, path)
    if wheelhouse and not wheelhouse.is_dir():
        fix = Fix.of(
            "tfmacenv", "bundle", wheelhouse, *naming("--lock", lock_file), label="Make it"
        )
        raise InputError(f"The wheelhouse {wheelhouse} is not a folder.", fix=[fix])
    validation = validation_choice(no_verify, require_gpu, leak_seconds)
    return install_lock(
        out, SyncFlags(path, lock_file, machine, engine, validation, yes, wheelhouse, check)
    )
