"""Finding, reading and writing a lock's file, in either format."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from tfmacenv.errors import InputError
from tfmacenv.files import MB, read_text, write_atomic
from tfmacenv.findings import Fix
from tfmacenv.lockfile.model import DEFAULT_NAMES, BadLock, Format, Lock, lock_command
from tfmacenv.outputs import require_unprotected

LIMIT = 32 * MB
_SIGNS: dict[Format, str] = {
    "pylock": r"(?m)^[ \t]*lock-version *=",
    "requirements": r"(?m)^[ \t]*#\| *\[tool|^[\w.-]+==",
}


def default_lock() -> Path:
    """pylock.toml, unless only the other format's file is here."""
    paths = [Path(name) for name in DEFAULT_NAMES.values()]
    return next(filter(os.path.lexists, paths), paths[0])


def format_of(path: Path) -> Format:
    return "requirements" if path.suffix.lower() == ".txt" else "pylock"


class _Codec(Protocol):
    def dump(self, lock: Lock) -> str: ...

    def load(self, path: Path, text: str) -> Lock | None: ...


def _codec(format: Format) -> _Codec:
    return cast(_Codec, import_module(f"tfmacenv.lockfile.{format}"))


def read_lock(path: Path) -> Lock:
    if not os.path.lexists(path):
        fix = [lock_command(path, label="Make it")]
        raise InputError(f"There is no lock {path}.", id="no-lock", fix=fix)
    try:
        text = read_text(path, "lock", LIMIT)
    except InputError as error:
        if error.findings[0].id != "merge-conflict":
            raise
        fix = [
            Fix.of("git", "checkout", "--ours", "--", path, label="Take one side"),
            lock_command(path, label="Then"),
        ]
        raise InputError(str(error), id="merge-conflict", fix=fix) from None
    if not text.strip():
        raise BadLock(path, "it is empty")
    formats = (format for format, sign in _SIGNS.items() if re.search(sign, text))
    lock = _codec(next(formats, format_of(path))).load(path, text)
    if lock is None:
        raise InputError(
            f"{path} is not a lock that tfmacenv made: it has no [tool.tfmacenv] table.",
            id="foreign-lock",
            fix=[lock_command(path, "--force", label="Replace it")],
            advice=["To keep it, name another file."],
        )
    return lock


def with_checksum(lock: Lock) -> Lock:
    """The lock with the checksum of its file, as that will be read back."""
    codec = _codec(lock.format)
    read_back = codec.load(lock.path, codec.dump(lock))
    assert read_back
    return replace(lock, checksum=read_back.actual_checksum)


def write_lock(lock: Lock) -> bool:
    """Whether the file changed. One that git gave other line endings is left alone."""
    text = _codec(lock.format).dump(lock)
    try:
        if lock.path.is_file() and read_text(lock.path, "lock", LIMIT) == text:
            return False
    except InputError:
        pass  # --force replaces what cannot be read
    require_unprotected(lock.path)
    write_atomic(lock.path, text)
    return True
