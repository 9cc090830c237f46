from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tfmacenv.actions import LOCK_NAMES, LockFormat, Sync, WriteLock, default_lock
from tfmacenv.cli.base import examples, option, reporting
from tfmacenv.cli.flags import FILE, engine_option, platform_option, python_choice, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.errors import UsageError
from tfmacenv.lockfile.model import Lock
from tfmacenv.operations.lock import LockResult, check_lock, update_lock
from tfmacenv.project.entries import parse_requirement
from tfmacenv.project.spec import Spec
from tfmacenv.target import Minor, dotted, parse_macos


def _minor(text: str) -> Minor:
    choice = python_choice(text)
    return choice if isinstance(choice, tuple) else choice.minor


@click.command(
    "lock",
    epilog=examples(
        "tfmacenv lock --with pandas",
        "tfmacenv lock -r environment.yml --platform macos-arm64 --macos 13",
        "tfmacenv lock --upgrade-package pandas",
        "tfmacenv lock --check",
    ),
)
@stack_options
@platform_option("all but the last")
@option(
    "--python pythons",
    _minor,
    "VERSION",
    "Repeats; default: the newest that all platforms share.",
    multiple=True,
)
@option("--macos", parse_macos, "VERSION", "The team's oldest; default: the stack's oldest.")
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Default: pylock.toml.")
@click.option(
    "--format",
    type=click.Choice(list(LOCK_NAMES), case_sensitive=False),
    help="requirements is pip-tools' format, by default in requirements-lock.txt.",
)
@click.option("-U", "--upgrade", is_flag=True, help="Move every pin to the newest that fits.")
@option(
    "-P --upgrade-package upgrade_packages",
    parse_requirement,
    "NAME",
    "Upgrade one package; NAME==VERSION picks the version.",
    multiple=True,
)
@click.option("--check", is_flag=True, help="Exit 1 if the lock is stale or bad. Offline.")
@click.option("--forget", is_flag=True, help="Drop the flags that the lock remembers.")
@click.option("--force", is_flag=True, help="Replace a damaged lock, or another tool's.")
@engine_option
@reporting
def command(
    out: Output,
    spec: Spec,
    platform: tuple[str, ...],
    pythons: tuple[Minor, ...],
    macos: Minor | None,
    output: Path | None,
    format: LockFormat | None,
    check: bool,
    **flags: Any,
) -> CommandResult:
    """Pin one environment for a team's Macs and Linux machines.

    It reads tfmacenv.toml, or [tool.tfmacenv] in pyproject.toml. The lock remembers its
    flags, so a later run needs only those that change.
    """
    path = output or (LOCK_NAMES[format] if format else default_lock())
    spec = replace(spec, platforms=platform, pythons=pythons, macos=macos)
    action = WriteLock(path, spec, format, **flags)
    if check and (action.upgrade or action.upgrade_packages or action.force):
        raise UsageError("--check changes nothing, so it takes no --upgrade or --force.")
    result = check_lock(action) if check else update_lock(action, out.progress, not output)
    if out.verbose or not check:
        _show(out, result.lock)
    _show_changes(out, result)
    if any(finding.severity == "error" for finding in result.findings):
        return CommandResult(result.to_json(), result.findings, 1)
    closing = [f"{path} is up to date."]
    if result.changed:
        sync = Sync(lock=path).command
        closing = [f"Wrote {path}. Commit it, and on each machine run:", "", f"  {sync}"]
    elif check and not result.lock.checksum:
        closing += ["It has no checksum, so an edited pin or hash may go unnoticed. To add one:"]
        closing += ["", f"  {WriteLock(path, force=True).command}"]
    return CommandResult(result.to_json(), result.findings, closing=closing)


def _show(out: Output, lock: Lock) -> None:
    rows = [("Platform", "Python", "macOS", "Pins", "Stack")]
    for target, packages in lock.packages.items():
        pair = str(lock.pair(target) or "").replace("tensorflow-metal", "metal")
        python, macos = (dotted(part) if part else "" for part in (target.python, target.macos))
        rows.append((target.platform, python, macos and f"{macos}+", str(len(packages)), pair))
    out.table(rows, header=True)


def _show_changes(out: Output, result: LockResult) -> None:
    everywhere = len({target.platform for target in result.lock.packages})
    rows = []
    for change in result.changes:
        where = f"({', '.join(change.platforms)})" if len(change.platforms) < everywhere else ""
        if change.before is None or change.after is None:
            what = f"added {change.after}" if change.before is None else "removed"
        else:
            what = f"{change.before} -> {change.after}"
        rows.append((change.name, what, where))
    if rows:
        out.line()
        out.line("Changes", bold=True)
        out.table(rows, "  ")
