"""Locks that keep two runs of tfmacenv from writing in the same place."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfmacenv.files import os_error
from tfmacenv.findings import Progress


def wait_for_lock(handle: int, shown: Path, progress: Progress) -> None:
    """Lock an open file or folder until it is closed. Tell the user if another run has it."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        progress(f"Waiting for another tfmacenv that is working on {shown}")
        fcntl.flock(handle, fcntl.LOCK_EX)


@contextmanager
def locked_folder(folder: Path, progress: Progress) -> Iterator[None]:
    """Create a folder for downloads and lock the folder itself, so no lock file is left in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise os_error(error, f"make the folder {folder}") from error
    try:
        with suppress(OSError):  # a network share may have no locks; hashes are checked anyway
            wait_for_lock(handle, folder, progress)
        yield
    finally:
        os.close(handle)
