"""Replacing a venv so that the old one or the new one is always whole.

A renamed venv has broken scripts, so the new one is built in its final place, under the
UNFINISHED mark, while the old one waits beside it. Removing the mark is the commit. Only
then do the user's files leave the old venv.
"""

from __future__ import annotations

import math
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv import process
from tfmacenv.environments.disposal import Disposal, delete_disposable
from tfmacenv.environments.environment import JOURNAL, UNFINISHED, is_venv
from tfmacenv.environments.journal import Journal
from tfmacenv.environments.ownership import classify_files
from tfmacenv.errors import InputError, InstallError
from tfmacenv.file_lock import wait_for_lock
from tfmacenv.files import os_error, short_path
from tfmacenv.findings import Finding, Progress
from tfmacenv.host.interpreter import Interpreter

SPACE_NEEDED = 1_500_000_000  # an installed stack is 0.9 to 1.4 GB
_FINDER_FILES = {".DS_Store"}  # a folder that holds only this looks empty


class VenvTransaction:
    """Replaces the venv at one path. A symlink to it stays a symlink.

    `notify` is told where the user's files went, even if the command then fails.
    """

    def __init__(self, path: Path, notify: Callable[[Finding], None] = lambda _: None) -> None:
        self.shown, self._notify = path, notify
        self.path = Path(os.path.realpath(path))
        if self.path.parent == self.path:
            raise InputError(f"{path} is not a venv, so it is left alone.", id="not-a-venv")
        # Visible, because after a kill it holds the user's files until the next run.
        self._old = self.path.with_name(f"tfmacenv-old-{self.path.name}")
        self._hidden_old, self._trash, self._lock = (
            self.path.with_name(f".{self.path.name}.tfmacenv-{role}")
            for role in ("old", "trash", "lock")
        )
        self._mark = self.path / UNFINISHED
        self._lock_file = -1

    @property
    def vacant(self) -> bool:
        """Whether there is nothing to replace: no folder, an empty one, or a half-built venv."""
        if not self.path.is_dir():
            return not os.path.lexists(self.path)
        return self._mark.exists() or set(os.listdir(self.path)) <= _FINDER_FILES

    def outside(self, python: Interpreter | None) -> Interpreter | None:
        """Return the base Python in place of the venv's own, which is about to be moved."""
        if python is None or Path(os.path.realpath(python.prefix)) != self.path:
            return python
        real = Path(os.path.realpath(python.path))
        return None if real.is_relative_to(self.path) else replace(python, path=real)

    def check_replaceable(self, inputs: Iterable[Path] = ()) -> None:
        """Raise unless the path is free, or a venv that holds none of the build's `inputs`."""
        if os.pathsep in str(self.path):
            raise InputError(f"{self.path} has a colon in it, so it could not be put on PATH.")
        if self.vacant:
            return
        if not is_venv(self.path):
            problem = "exists and is not a venv"
        elif self._holds(Path(sys.prefix)):
            problem = "is the venv that tfmacenv runs from"
        elif self._holds(Path.cwd()):
            problem = "holds the working directory"
        elif needed := next(filter(self._holds, inputs), None):
            problem = f"holds {short_path(needed)}, which the new venv is built from"
        else:
            return
        raise InputError(
            f"{self.shown} {problem}, so it is left alone.",
            id="not-a-venv",
            advice=["Give another PATH, or move what you want to keep and delete it."],
        )

    def _holds(self, place: Path) -> bool:
        """Whether a path is inside the venv. It compares files, since a Mac ignores case."""
        real = Path(os.path.realpath(place))
        return any(path.exists() and path.samefile(self.path) for path in (real, *real.parents))

    def recover(self, progress: Progress) -> None:
        """Put back the files that a killed run moved away. The next run's inputs may be there."""
        if os.path.isdir(self._old) or os.path.isdir(self.path / JOURNAL):
            with self.locked(progress):
                pass
        Journal(Path()).recover(progress)

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        """Keep other runs out, and first clean up after one that was killed."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock_file = self._acquire(progress)
        except OSError as error:
            raise os_error(error, f"write in {self.path.parent}") from error
        try:
            if self._mark.exists():
                progress(f"Undoing an interrupted build of {self.shown}")
            if self._hidden_old.exists() and not self._old.exists():  # release 0.1.0's name
                self._hidden_old.rename(self._old)
            self._clean_up(self._killed_at())
            Journal(self.path).recover(progress)
            yield
        finally:
            with suppress(OSError):
                self._lock.unlink()
            os.close(self._lock_file)

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Give the block an empty folder to fill, and roll back if it fails. Use in `locked`."""
        self.check_replaceable()
        self._check_space()
        existed = self.path.exists()
        try:
            if not self.vacant:
                self.path.rename(self._old)
            self.path.mkdir(exist_ok=True)
            self._mark.touch()
            with process.stamp_if_killed(self._mark, self._lock_file):
                yield
                self._mark.unlink()
        finally:
            self._clean_up(math.inf, keep_folder=existed)

    def _killed_at(self) -> float:
        """When the build that left the mark was killed. 0 if unknown, as after a power cut."""
        with suppress(OSError):
            stamp = self._mark.stat()
            return stamp.st_mtime if stamp.st_size else 0
        return 0

    def _clean_up(self, installed_until: float, keep_folder: bool = True) -> None:
        """Undo a build that did not commit, or clear up after one that did. Safe to repeat."""
        disposal = Disposal(self.path)
        with process.uninterrupted():
            try:
                if self._mark.exists():
                    self._undo(disposal, installed_until)
                if self._old.exists() and self.vacant and self.path.is_dir():
                    self._discard(disposal, self.path)
                if self._old.exists() and not os.path.lexists(self.path):
                    self._old.rename(self.path)
                for folder in filter(os.path.isdir, (self._trash, self._old)):
                    self._discard(disposal, folder)
                if not keep_folder:
                    with suppress(OSError):
                        self.path.rmdir()
            finally:
                for finding in disposal.findings():
                    self._notify(finding)

    def _undo(self, disposal: Disposal, installed_until: float) -> None:
        """Empty a half-built venv in its place, which may be a mount point. The mark goes last."""
        contents = classify_files(self.path, installed_until)
        contents.user_files = [path for path in contents.user_files if path not in _FINDER_FILES]
        disposal.save_user_files(self.path, contents, carry=False)
        delete_disposable(self.path, contents)
        is_empty = set(os.listdir(self.path)) <= {UNFINISHED, *_FINDER_FILES}
        if is_empty and os.access(self.path, os.W_OK):
            self._mark.unlink()
        else:
            disposal.abandon(self.path)

    def _discard(self, disposal: Disposal, folder: Path) -> None:
        contents = classify_files(folder)
        disposal.save_user_files(folder, contents, carry=is_venv(self.path))
        if folder == self._old and not os.path.lexists(self._trash):
            folder = folder.rename(self._trash)  # so that half of it can never come back
        delete_disposable(folder, contents)
        try:
            folder.rmdir()
        except OSError:
            disposal.abandon(folder)

    def _acquire(self, progress: Progress) -> int:
        """Lock a file beside the venv, and return its descriptor. The holder deletes the file."""
        while True:
            try:
                lock = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o666)
            except PermissionError:  # it may be one that a run under sudo left
                lock = os.open(self._lock, os.O_RDONLY | os.O_CREAT, 0o666)
            wait_for_lock(lock, self.shown, progress)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(lock), self._lock.stat()):
                    return lock
            os.close(lock)  # its last holder removed it

    def _check_space(self) -> None:
        free = shutil.disk_usage(self.path if self.path.is_dir() else self.path.parent).free
        if free < SPACE_NEEDED:
            raise InstallError(
                f"The disk is too full: {self.shown} needs {SPACE_NEEDED / 1e9:.1f} GB, "
                f"and {free / 1e9:.1f} GB is free.",
                id="disk-full",
            )
