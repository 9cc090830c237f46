from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfmacenv.cli.base import examples, parsed, reporting
from tfmacenv.cli.flags import (
    FILE,
    Command,
    StackFlags,
    engine_option,
    python_choice,
    stack_options,
)
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.model import DEFAULT_NAMES, Format, Lock, flag_words, lock_command, naming
from tfmacenv.lockfile.staleness import faults, staleness, stored_values
from tfmacenv.lockfile.store import default_lock, format_of, read_lock, write_lock
from tfmacenv.lockfile.wanted import gather
from tfmacenv.matrix.load import load_matrix
from tfmacenv.outputs import has_content, require_writable
from tfmacenv.project.entries import parse_requirement
from tfmacenv.project.settings import Settings
from tfmacenv.target import PLATFORMS, Minor, dotted, parse_macos, parse_platform

if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from tfmacenv.lockfile.compare import Change

lock_option = click.option(
    "--lock", "lock_file", type=FILE, metavar="FILE", help="The lock; default pylock.toml."
)


def platform_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--platform",
        "platforms",
        multiple=True,
        metavar="NAME",
        callback=parsed(parse_platform),
        help=f"{', '.join(PLATFORMS)}. Repeats; default: {default}.",
    )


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
@platform_option("the first three")
@click.option(
    "--python",
    "pythons",
    multiple=True,
    metavar="VERSION",
    callback=parsed(_minor),
    help="Repeats; default: the newest that all platforms share.",
)
@click.option(
    "--macos",
    metavar="VERSION",
    callback=parsed(parse_macos),
    help="The team's oldest; default: the oldest that the stack runs on.",
)
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Default: pylock.toml.")
@click.option(
    "--format",
    type=click.Choice(list(DEFAULT_NAMES), case_sensitive=False),
    help="requirements is pip-tools' format, by default in requirements-lock.txt.",
)
@click.option("-U", "--upgrade", is_flag=True, help="Move every pin to the newest that fits.")
@click.option(
    "-P",
    "--upgrade-package",
    multiple=True,
    metavar="NAME",
    callback=parsed(parse_requirement),
    help="Move this one; NAME==VERSION says where to.",
)
@click.option("--check", is_flag=True, help="Exit 1 if the lock is stale or bad. Offline.")
@click.option("--forget", is_flag=True, help="Drop the flags that the lock remembers.")
@click.option("--force", is_flag=True, help="Replace a damaged lock, or another tool's.")
@engine_option
@reporting
def command(
    out: Output,
    stack: StackFlags,
    platforms: tuple[str, ...],
    pythons: tuple[Minor, ...],
    macos: Minor | None,
    output: Path | None,
    format: Format | None,
    upgrade: bool,
    upgrade_package: tuple[Requirement, ...],
    check: bool,
    forget: bool,
    force: bool,
    engine: str,
) -> CommandResult:
    """Pin one environment for a team's Macs and Linux machines.

    It reads tfmacenv.toml, or [tool.tfmacenv] in pyproject.toml. The lock remembers its
    flags, so a later run needs only those that change.
    """
    path = output or (Path(DEFAULT_NAMES[format]) if format else default_lock())
    path = Path(os.path.expanduser(path))
    given = Settings(
        profile=stack.profile,
        tensorflow=stack.tensorflow,
        metal=stack.metal,
        matrix=stack.matrix_file,
        requirements=stack.extras,
        requirements_files=stack.files,
        build=stack.build,
        platforms=platforms,
        pythons=pythons,
        macos=macos,
    )
    switches = [flag for flag, on in (("--upgrade", upgrade), ("--forget", forget)) if on]
    switches += [word for package in upgrade_package for word in ("-P", str(package))]
    switches += [*(["--format", format] if format else []), *(["--force"] if force else [])]
    switches += [] if engine == "uv" else ["--engine", engine]
    if check:
        if upgrade or upgrade_package or force:
            summary = "--check changes nothing, so it takes no --upgrade or --force."
            raise InputError(summary, id="bad-usage")
        return _check(out, path, given, forget, tuple(switches))

    from tfmacenv.lockfile.compare import changes
    from tfmacenv.lockfile.destination import check_destination
    from tfmacenv.lockfile.make import Job, Upgrade, make_lock

    require_writable(path)
    previous, unread = _previous(path)
    format = format or (previous.format if previous else format_of(path))
    if not (output or path.exists()):
        previous, _ = _previous(default_lock())  # the same lock, in the other format
    wanted = replace(gather(path, given, previous, forget), switches=tuple(switches))
    check_destination(wanted, format, unread)
    job = Job(wanted, previous, format, Upgrade(upgrade, upgrade_package), engine, force)
    try:
        lock, findings = make_lock(job, load_matrix(wanted.settings.matrix), out.progress)
    except TfmacenvError as error:
        # What was not carried over may be the very cause.
        error.findings += [note for note in wanted.findings if note.severity == "warning"]
        raise
    if format == "pylock" and not re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name):
        summary = "Other tools install a lock only if it is named pylock.toml or pylock.NAME.toml."
        findings.append(Finding("lock-name", "info", summary))
    changed = lock is not previous and write_lock(lock)
    moved = changes(previous, lock) if previous else []
    _show(out, lock)
    _show_changes(out, lock, moved)
    closing = [f"{path} is up to date."]
    if changed:
        sync = Fix.of("tfmacenv", "sync", *naming("--lock", path)).command
        closing = [f"Wrote {path}. Commit it, and on each machine run:", "", f"  {sync}"]
    result = {**_described(lock), "changed": changed, "changes": [c.to_json() for c in moved]}
    return CommandResult(result, (*findings, *wanted.findings), closing=closing)


def _previous(path: Path) -> tuple[Lock | None, InputError | None]:
    """The lock that is there, or else why the file there does not read as one."""
    try:
        return (read_lock(path) if has_content(path) else None), None
    except InputError as error:
        return None, error


def _check(
    out: Output, path: Path, given: Settings, forget: bool, switches: tuple[str, ...]
) -> CommandResult:
    try:
        lock = read_lock(path)
    except InputError as error:
        if path.exists():
            raise
        fix = lock_command(path, *flag_words(given), *switches, label="Make it")
        raise TfmacenvError.of([replace(error.findings[0], fix=(fix,))]) from None
    wanted = replace(gather(path, given, lock, forget, offline=True), switches=switches)
    stale = staleness(lock, wanted)
    errors = [*faults(lock, load_matrix(wanted.settings.matrix)), *stale]
    _show(out, lock)
    result = {**_described(lock), "stale": bool(stale), "checksum": lock.checksum}
    if errors:
        return CommandResult(result, errors, 1)
    closing = [f"{path} is up to date."]
    if not lock.checksum:
        closing += ["It has no checksum, so an edited pin or hash may go unnoticed. To add one:"]
        closing += ["", f"  {lock_command(path, '--force').command}"]
    return CommandResult(result, stored_values(lock, wanted), closing=closing)


def _described(lock: Lock) -> dict[str, Any]:
    targets = [lock.describe(target) for target in lock.packages]
    return {"path": os.path.abspath(lock.path), "format": lock.format, "targets": targets}


def _show(out: Output, lock: Lock) -> None:
    rows = [("Platform", "Python", "macOS", "Pins", "Stack")]
    for target, packages in lock.packages.items():
        stack = " + ".join(f"{name} {version}" for name, version in lock.stack(target).items())
        python, macos = (dotted(part) if part else "" for part in (target.python, target.macos))
        stack = stack.replace("tensorflow-metal", "metal")
        rows.append((target.platform, python, macos and f"{macos}+", str(len(packages)), stack))
    out.table(rows, header=True)


def _show_changes(out: Output, lock: Lock, moved: list[Change]) -> None:
    everywhere = len({target.platform for target in lock.packages})
    rows = []
    for change in moved:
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
