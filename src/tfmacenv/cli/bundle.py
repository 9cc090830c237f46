from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.actions import Bundle, Sync, default_lock
from tfmacenv.cli.base import subcommand
from tfmacenv.cli.flags import FILE, lock_option, platform_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.findings import Fix, any_failed
from tfmacenv.units import MB


@subcommand(
    "tfmacenv bundle wheels",
    "tfmacenv bundle /Volumes/stick/wheels --platform macos-arm64",
)
@click.argument("folder", metavar="DIR", type=FILE)
@lock_option
@platform_option("all of the lock's")
def command(
    out: Output, folder: Path, lock: Path | None, platforms: tuple[str, ...]
) -> CommandResult:
    """Fetch the lock's wheels, so that sync needs no network."""
    from tfmacenv.lockfile.bundle import bundle  # slow to import, and --help needs none of it

    action = Bundle(folder, lock or default_lock())
    done = bundle(action, platforms, out.progress)
    out.paragraph(
        f"{folder} has {len(done.files)} files ({done.size / MB:.0f} MB) with the lock's hashes, "
        f"for {', '.join(dict.fromkeys(target.platform for target in done.targets))}. "
        f"{len(done.fetched)} were fetched now."
    )
    out.checks(done.checks)
    if any_failed(done.checks):
        return CommandResult(done.to_json(), done.findings, 1)
    closing = ("To install from it:", Fix(Sync(lock=action.lock, wheelhouse=folder)))
    return CommandResult(done.to_json(), done.findings, closing=closing)
