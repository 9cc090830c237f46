"""Whether `lock` may write over the file that is at its output path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import decode, free_name
from tfmacenv.lockfile.model import DEFAULT_NAMES, BadLock, Format
from tfmacenv.lockfile.store import LIMIT, read_lock
from tfmacenv.lockfile.wanted import Wanted, gather
from tfmacenv.outputs import has_content
from tfmacenv.project.requirements import logical_lines
from tfmacenv.project.settings import Settings

_LOCK_NAME = re.compile(
    r"pylock(\.[^.]+)?\.toml|(.+[-._])?lock\.(toml|txt)|.+\.lock", re.IGNORECASE
)
_LOCK_SIGN = re.compile(
    r"(?m)^(# Written by `tfmacenv lock`|lock-version *=|#\| *\[tool\.tfmacenv)"
)
_PIN = re.compile(r"[\w.-]+(\[[\w,. -]*\])? *(===? *\w|@ )")


def check_destination(wanted: Wanted, format: Format, unread: InputError | None) -> None:
    """Refuse an input, a file that is no lock, and without --force a lock that did not read.

    `unread` is the error from reading the file as a lock of ours, if there was one.
    """
    path, force = wanted.path, "--force" in wanted.switches
    inputs = [*wanted.files, *(_inputs_of_usual_locks() if unread else ())]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        summary, id = f"{path} is an input, so the lock needs another name.", "bad-usage"
    elif unread and not _is_a_lock(path):
        summary, id = f"{path} is not a lock, so not even --force replaces it.", "file-exists"
    elif unread and not force:
        raise _with_flags(unread, wanted)
    else:
        return
    switches = tuple(word for word in wanted.switches if word != "--force")
    elsewhere = replace(wanted, path=_other_name(path, format), switches=switches)
    id = unread.findings[0].id if unread and not force else id
    raise InputError(summary, id=id, fix=[elsewhere.command(label="Under another name")])


def _inputs_of_usual_locks() -> Iterator[Path]:
    """The files that the project's own locks remember, which this run may not read."""
    for path in map(Path, DEFAULT_NAMES.values()):
        with suppress(InputError):
            lock = read_lock(path)
            yield from lock.flags.requirements_files
            yield from gather(path, Settings(), lock, offline=True).files


def _with_flags(error: InputError, wanted: Wanted) -> InputError:
    """The error, with this run's flags in the commands that it offers."""
    cause = error.findings[0]
    if cause.id == "format-too-new":
        return error
    if cause.id == "merge-conflict":
        return InputError.of([replace(cause, fix=(cause.fix[0], wanted.command(label="Then")))])
    if isinstance(error, BadLock) and "--forget" not in wanted.switches:
        wanted = replace(wanted, flags=wanted.flags.over(error.flags))
    return InputError.of([replace(cause, fix=(wanted.command("--force", label="Replace it"),))])


def _is_a_lock(path: Path) -> bool:
    """Whether it is any tool's lock, even a damaged one. A list of exact pins counts."""
    if _LOCK_NAME.fullmatch(os.path.basename(os.path.realpath(path))):
        return True
    with path.open("rb") as file:
        text = decode(file.read(LIMIT // 16))
    if _LOCK_SIGN.search(text):
        return True
    lines = [line for _, line in logical_lines(text) if not line.startswith(("--", "-e ", "-i "))]
    return bool(lines) and all(map(_PIN.match, lines))


def _other_name(path: Path, format: Format) -> Path:
    usual = path.with_name(DEFAULT_NAMES[format])
    if usual != path and not has_content(usual):
        return usual
    stem, suffix = ("pylock.team", ".toml") if format == "pylock" else (usual.stem, usual.suffix)
    return free_name(path.with_name(stem), suffix)
