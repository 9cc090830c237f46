"""Finding, reading and writing a lock's file, in either format."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import MB, read_text, write_atomic
from tfmacenv.findings import Fix
from tfmacenv.locking import pylock, requirements
from tfmacenv.locking.model import DEFAULT_NAMES, Format, Lock, bad_lock, lock_command

LIMIT = 32 * MB


def default_lock() -> Path:
    """pylock.toml, unless only the other format's file is here."""
    paths = [Path(name) for name in DEFAULT_NAMES.values()]
    return next(filter(os.path.lexists, paths), paths[0])


def format_of(path: Path) -> Format:
    return "pylock" if path.suffix.lower() == ".toml" else "requirements"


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
        raise bad_lock(path, "it is empty")
    is_pylock = format_of(path) == "pylock" or re.search(r"(?m)^\s*lock-version\s*=", text)
    lock = (pylock.load if is_pylock else requirements.load)(path, text)
    if lock is None:
        raise InputError(
            f"{path} is not a lock that tfmacenv made: it has no [tool.tfmacenv] table.",
            id="foreign-lock",
            fix=[lock_command(path, "--force", label="Replace it")],
            advice=["To keep it, name another file."],
        )
    return lock


def write_lock(lock: Lock) -> bool:
    """Whether the file changed. One that git gave other line endings is left alone."""
    text = (pylock.dump if lock.format == "pylock" else requirements.dump)(lock)
    try:
        if lock.path.is_file() and read_text(lock.path, "lock", LIMIT) == text:
            return False
    except InputError:
        pass  # --force replaces what cannot be read
    write_atomic(lock.path, text)
    return True
