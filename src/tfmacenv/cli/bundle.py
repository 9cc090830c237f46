from __future__ import annotations

import os
from pathlib import Path

import click

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import FILE
from tfmacenv.cli.lock import lock_option, platform_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.files import MB
from tfmacenv.findings import Fix
from tfmacenv.lockfile.model import naming
from tfmacenv.lockfile.select_target import require_platform
from tfmacenv.lockfile.store import default_lock, read_lock


@click.command(
    "bundle",
    epilog=examples(
        "tfmacenv bundle wheels",
        "tfmacenv bundle /Volumes/stick/wheels --platform macos-arm64",
    ),
)
@click.argument("folder", metavar="DIR", type=FILE)
@lock_option
@platform_option("all of the lock's")
@reporting
def command(
    out: Output, folder: Path, lock_file: Path | None, platforms: tuple[str, ...]
) -> CommandResult:
    """Fetch the lock's wheels, so that sync needs no network."""
    from tfmacenv.lockfile.bundle import bundle

    folder, lock = Path(os.path.expanduser(folder)), read_lock(lock_file or default_lock())
    chosen = [
        target for name in dict.fromkeys(platforms) for target in require_platform(lock, name)
    ]
    targets = chosen or list(lock.packages)
    done = bundle(lock, targets, folder, out.progress)
    size = sum(path.stat().st_size for path in done.files)
    out.paragraph(
        f"{folder} has {len(done.files)} files ({size / MB:.0f} MB) with the lock's hashes, for "
        f"{', '.join(dict.fromkeys(target.platform for target in targets))}. "
        f"{len(done.fetched)} were fetched now."
    )
    out.checks(done.checks)
    result = {
        "path": os.path.abspath(folder),
        "lock": os.path.abspath(lock.path),
        "targets": [target.to_json() for target in targets],
        "files": [path.name for path in done.files],
        "fetched": [path.name for path in done.fetched],
        "bytes": size,
        "checks": [check.to_json() for check in done.checks],
    }
    if any(check.status == "fail" for check in done.checks):
        return CommandResult(result, done.findings, 1)
    sync = Fix.of("tfmacenv", "sync", *naming("--lock", lock.path), "--wheelhouse", folder)
    return CommandResult(
        result, done.findings, closing=["To install from it:", "", f"  {sync.command}"]
    )
