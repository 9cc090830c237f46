"""Finding, reading and writing a lock's file, in either format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tfmacenv.actions import LockFormat, WriteLock
from tfmacenv.errors import InputError
from tfmacenv.files import read_text, write_atomic
from tfmacenv.findings import Fix
from tfmacenv.lockfile import pylock, requirements
from tfmacenv.lockfile.model import BadLock, Lock
from tfmacenv.outputs import require_unprotected
from tfmacenv.units import MB

LIMIT = 32 * MB
_DUMP = {"pylock": pylock.dump, "requirements": requirements.dump}
_LOAD = {"pylock": pylock.load, "requirements": requirements.load}
_SIGNS: dict[LockFormat, str] = {
    "pylock": r"(?m)^[ \t]*lock-version *=",
    "requirements": r"(?m)^[ \t]*#\| *\[tool|^[\w.-]+==",
}


def format_of(path: Path) -> LockFormat:
    return "requirements" if path.suffix.lower() == ".txt" else "pylock"


def read_lock(path: Path) -> Lock:
    if not os.path.lexists(path):
        fix = [Fix(WriteLock(path), "Make it")]
        raise InputError(f"There is no lock {path}.", id="no-lock", fix=fix)
    try:
        text = read_text(path, "lock", LIMIT)
    except InputError as error:
        if error.cause.id != "merge-conflict":
            raise
        fix = [
            Fix.of("git", "checkout", "--ours", "--", path, label="Take one side"),
            Fix(WriteLock(path), "Then"),
        ]
        raise error.amended(fix=tuple(fix)) from None
    if not text.strip():
        raise BadLock(path, "it is empty")
    formats = (format for format, sign in _SIGNS.items() if re.search(sign, text))
    lock = _LOAD[next(formats, format_of(path))](path, text)
    if lock is None:
        raise InputError(
            f"{path} is not a lock that tfmacenv made: it has no [tool.tfmacenv] table.",
            id="foreign-lock",
            fix=[Fix(WriteLock(path, force=True), "Replace it")],
            advice=["To keep it, name another file."],
        )
    return lock


def with_checksum(lock: Lock) -> Lock:
    """The lock with the checksum of its file, as that will be read back."""
    read_back = _LOAD[lock.format](lock.path, _DUMP[lock.format](lock))
    assert read_back
    return replace(lock, checksum=read_back.actual_checksum)


def write_lock(lock: Lock, write: Callable[[Path, bytes], None] = write_atomic) -> bool:
    """Write the file, unless only its line endings would change. Returns whether it did."""
    text = _DUMP[lock.format](lock)
    try:
        if lock.path.is_file() and read_text(lock.path, "lock", LIMIT) == text:
            return False
    except InputError:
        pass  # --force replaces what cannot be read
    require_unprotected(lock.path)
    write(lock.path, text.encode("utf-8", "replace"))
    return True
