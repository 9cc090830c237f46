from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tfmacenv.actions import DEFAULT_VENV, Sync
from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.build import build_options, render_build, render_preview
from tfmacenv.cli.flags import FILE, engine_option, lock_option, machine_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.operations.build import build, preview


@click.command(
    "sync",
    epilog=examples(
        "tfmacenv sync",
        "tfmacenv sync --check",
        "tfmacenv sync ~/envs/ml --lock pylock.gpu.toml --wheelhouse wheels",
    ),
)
@click.argument("path", type=FILE, default=DEFAULT_VENV)
@lock_option
@click.option("--check", is_flag=True, help="Report drift, exit 1 if any, and change nothing.")
@click.option("--wheelhouse", type=FILE, metavar="DIR", help="Install from a bundle, offline.")
@machine_options
@engine_option
@build_options
@reporting
def command(out: Output, lock_file: Path | None, check: bool, **flags: Any) -> CommandResult:
    """Make a venv (default .venv) match the lock, and validate it."""
    action = Sync(lock=lock_file, **flags)
    if check:
        return render_preview(out, preview(action, out, drift="error"))
    return render_build(out, build(action, out))
