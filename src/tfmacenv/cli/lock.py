from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tfmacenv.actions import LOCK_NAMES, Sync, WriteLock, default_lock
from tfmacenv.cli.base import combined, option, subcommand, switch
from tfmacenv.cli.changes import show_changes
from tfmacenv.cli.flags import (
    engine_option,
    path_option,
    platform_option,
    python_version,
    stack_options,
)
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.errors import UsageError
from tfmacenv.findings import Fix
from tfmacenv.lockfile.model import Lock
from tfmacenv.operations.lock import check_lock, update_lock
from tfmacenv.project.entries import parse_requirement
from tfmacenv.project.spec import Spec
from tfmacenv.target import dotted, parse_macos


@subcommand(
    "tfmacenv lock --with pandas",
    "tfmacenv lock -r environment.yml --platform macos-arm64 --macos 13",
    "tfmacenv lock --upgrade-package pandas",
    "tfmacenv lock --check",
)
@stack_options
@combined(
    "team",
    Spec,
    platforms=platform_option("both kinds of Mac and linux-x86_64"),
    pythons=option(
        "--python pythons",
        python_version,
        "VERSION",
        "Repeats; default: the newest that all platforms share.",
        multiple=True,
    ),
    macos=option(
        "--macos", parse_macos, "VERSION", "The team's oldest; default: the stack's oldest."
    ),
)
@path_option("-o --output", "Default: pylock.toml.")
@click.option(
    "--format",
    type=click.Choice(list(LOCK_NAMES), case_sensitive=False),
    help="requirements is pip-tools' format, by default in requirements-lock.txt.",
)
@switch("-U --upgrade", "Move every pin to the newest that fits.")
@option(
    "-P --upgrade-package upgrade_packages",
    parse_requirement,
    "NAME",
    "Upgrade one package; NAME==VERSION picks the version.",
    multiple=True,
)
@switch("--check", "Exit 1 if the lock is stale or bad. Offline.")
@switch("--verify", "First install and import the packages here.")
@switch("--forget", "Drop the flags that the lock remembers.")
@switch("--force", "Replace a damaged lock, or another tool's.")
@engine_option
def command(
    out: Output, spec: Spec, team: Spec, output: Path | None, check: bool, **flags: Any
) -> CommandResult:
    """Pin one environment for a team's Macs and Linux machines.

    It reads tfmacenv.toml, or [tool.tfmacenv] in pyproject.toml. The lock remembers its
    flags, so a later run needs only those that change.
    """
    path = output or LOCK_NAMES.get(flags["format"]) or default_lock()
    action = WriteLock(path, team.over(spec), **flags)
    if check and (action.upgrade or action.upgrade_packages or action.force or action.verify):
        raise UsageError("--check changes nothing, so it takes no --upgrade, --force or --verify.")
    result = check_lock(action) if check else update_lock(action, out, not output)
    if out.verbose or not check:
        _show(out, result.lock)
    platforms = {target.platform for target in result.lock.packages}
    show_changes(out, result.changes, len(platforms), spaced=True)
    if result.checks:
        out.line()
        out.checks(result.checks)
    if any(finding.severity == "error" for finding in result.findings):
        unwritten = [f"{path} was not written."] if result.checks else []
        return CommandResult(result.to_json(), result.findings, 1, unwritten)
    closing: list[str | Fix] = [f"{path} is up to date."]
    if result.changed:
        closing = [f"Wrote {path}. Commit it, and on each machine run:", Fix(Sync(lock=path))]
    elif check and not result.lock.checksum:
        closing += ["It has no checksum, so an edited pin or hash may go unnoticed. To add one:"]
        closing += [Fix(WriteLock(path, force=True))]
    return CommandResult(result.to_json(), result.findings, closing=closing)


def _show(out: Output, lock: Lock) -> None:
    rows = [("Platform", "Python", "macOS", "Pins", "Stack")]
    for target, packages in lock.packages.items():
        pair = str(lock.pair(target) or "").replace("tensorflow-metal", "metal")
        python, macos = (dotted(part) if part else "" for part in (target.python, target.macos))
        rows.append((target.platform, python, macos and f"{macos}+", str(len(packages)), pair))
    out.table(rows, header=True)
