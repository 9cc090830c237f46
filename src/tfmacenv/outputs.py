"""Files that a flag names as output. Only an empty file or an earlier output is replaced."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfmacenv.errors import InputError
from tfmacenv.files import decode, is_stream, os_error, write_atomic
from tfmacenv.findings import Fix
from tfmacenv.units import MB


class OutputFile(NamedTuple):
    path: Path
    kind: str  # reads after "is not": "a report of verify"
    is_own: Callable[[str], bool]  # given the text of the file that is there
    fix: Sequence[Fix] = ()  # the same command with another file

    def check(self) -> None:
        """Refuse now, and not after a long job, a file that `write` would refuse."""
        require_writable(self.path)
        require_unprotected(self.path)
        if not has_content(self.path):
            return
        with suppress(OSError), self.path.open("rb") as file:
            if self.is_own(decode(file.read(32 * MB))):
                return
        raise InputError(
            f"{self.path} exists and is not {self.kind}, so it is left alone.",
            id="file-exists",
            fix=self.fix,
            advice=() if self.fix else ("Name another file.",),
        )

    def write(self, text: str) -> None:
        self.check()  # again, since a job may have written there meanwhile
        write_atomic(self.path, text)


def is_report_of(command: str, text: str) -> bool:
    """Whether the text is the JSON envelope of that command."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return False
    keys = {"schema", "ok", "result", "findings"}
    return isinstance(document, dict) and document.get("command") == command and keys <= {*document}


def has_content(path: Path) -> bool:
    return not is_stream(path) and path.is_file() and path.stat().st_size > 0


def require_writable(path: Path) -> None:
    """Refuse a place where `write_atomic` could not write."""
    real = Path(os.path.realpath(path))
    if real.is_dir():
        code = errno.EISDIR
    elif not real.parent.is_dir() and not path.exists():
        code = errno.ENOENT
    elif os.access(path if is_stream(path) else real.parent, os.W_OK):
        return
    else:
        code = errno.EACCES
    raise os_error(OSError(code, os.strerror(code)), f"write {path}")


def require_unprotected(path: Path) -> None:
    """Refuse a read-only file, which a rename would replace all the same."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only, so it is left alone.", id="permission-denied")
