"""Whether `lock` may write over the file that is at its output path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv.actions import LOCK_NAMES, LockFormat, WriteLock
from tfmacenv.errors import InputError
from tfmacenv.files import decode, free_name
from tfmacenv.findings import Fix
from tfmacenv.lockfile.inputs import input_files, remembered_action
from tfmacenv.lockfile.model import BadLock
from tfmacenv.lockfile.store import LIMIT, read_lock
from tfmacenv.outputs import has_content
from tfmacenv.project.requirements import logical_lines

_LOCK_NAME = re.compile(
    r"pylock(\.[^.]+)?\.toml|(.+[-._])?lock\.(toml|txt)|.+\.lock", re.IGNORECASE
)
_LOCK_SIGN = re.compile(
    r"(?m)^(# Written by `tfmacenv lock`|lock-version *=|#\| *\[tool\.tfmacenv)"
)
_PIN = re.compile(r"[\w.-]+(\[[\w,. -]*\])? *(===? *\w|@ )")


def check_destination(action: WriteLock, format: LockFormat, unread: InputError | None) -> None:
    """Refuse to write over an input, a file that is no lock, or without --force a damaged lock.

    `unread` is the error from reading the file as a tfmacenv lock, if there was one.
    """
    path = action.path
    inputs = [*input_files(action.spec), *(_inputs_of_usual_locks() if unread else ())]
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        summary, id = f"{path} is an input, so the lock needs another name.", "bad-usage"
    elif unread and not _is_a_lock(path):
        summary, id = f"{path} is not a lock, so not even --force replaces it.", "file-exists"
    elif unread and not action.force:
        raise _with_flags(unread, action)
    else:
        return
    elsewhere = replace(action, path=_other_name(path, format), force=False)
    id = unread.cause.id if unread and not action.force else id
    raise InputError(summary, id=id, fix=[Fix(elsewhere, "Under another name")])


def _inputs_of_usual_locks() -> Iterator[Path]:
    """The files that the project's own locks remember, which this run may not read."""
    for path in LOCK_NAMES.values():
        with suppress(InputError):
            lock = read_lock(path)
            yield from lock.flags.requirements_files
            if action := remembered_action(lock):
                yield from input_files(action.spec)


def _with_flags(error: InputError, action: WriteLock) -> InputError:
    """The error, with this run's flags in the commands that it offers."""
    if error.cause.id == "format-too-new":
        return error
    if error.cause.id == "merge-conflict":
        return error.amended(fix=(error.cause.fix[0], Fix(action, "Then")))
    if isinstance(error, BadLock) and not action.forget:
        action = replace(action, spec=action.spec.flags().over(error.flags))
    fix = [Fix(replace(action, force=True), "Replace it")]
    if error.cause.id == "foreign-lock" and action.path.suffix == ".toml":
        spec = replace(
            action.spec, requirements_files=(*action.spec.requirements_files, action.path)
        )
        beside = replace(action, path=_other_name(action.path, "pylock"), spec=spec)
        fix.append(Fix(beside, "Keep it, and take its packages"))
    return error.amended(fix=tuple(fix))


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


def _other_name(path: Path, format: LockFormat) -> Path:
    usual = path.with_name(LOCK_NAMES[format].name)
    if usual != path and not has_content(usual):
        return usual
    stem, suffix = ("pylock.team", ".toml") if format == "pylock" else (usual.stem, usual.suffix)
    return free_name(path.with_name(stem), suffix)
