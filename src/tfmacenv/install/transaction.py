"""Replacing a venv so that the old one or the new one is always whole.

A renamed venv has broken scripts, so the new one is built in its final place, under the
UNFINISHED mark, while the old one waits beside it. Removing the mark is the commit.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError, InstallError
from tfmacenv.files import MB, os_error
from tfmacenv.findings import Progress
from tfmacenv.host.environment import UNFINISHED, find_environment, is_venv
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.install.record import RECORD

SPACE_NEEDED = 1_500_000_000  # an installed stack is 0.9 to 1.4 GB
_VENV_ENTRIES = {
    *("bin", "etc", "include", "lib", "lib64", "man", "share", "pyvenv.cfg", "CACHEDIR.TAG"),
    *(".DS_Store", ".gitignore", ".lock", RECORD),
}
_WORK = (".py", ".ipynb", ".toml", ".keras", ".h5", ".csv")


class Slot:
    """The place of one venv. A symlink to it stays a symlink."""

    def __init__(self, path: Path) -> None:
        self.shown = path
        self.path = Path(os.path.realpath(path))
        if self.path.parent == self.path:
            raise InputError(f"{path} is not a venv, so it is left alone.", id="not-a-venv")
        self._old, self._trash, self._lock = (
            self.path.with_name(f".{self.path.name}.tfmacenv-{role}")
            for role in ("old", "trash", "lock")
        )

    @property
    def vacant(self) -> bool:
        """Nothing is there that anyone could miss."""
        if not self.path.is_dir():
            return not os.path.lexists(self.path)
        return (self.path / UNFINISHED).exists() or set(os.listdir(self.path)) <= {".DS_Store"}

    def outside(self, python: Interpreter | None) -> Interpreter | None:
        """The venv's own Python is moved away with it, so this gives the one that it links to."""
        if python is None or Path(os.path.realpath(python.prefix)) != self.path:
            return python
        real = Path(os.path.realpath(python.path))
        return None if real.is_relative_to(self.path) else replace(python, path=real)

    def check_replaceable(self) -> None:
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
        elif own := [entry.name for entry in self.strays() if _looks_like_work(entry)]:
            problem = f"holds files of your own ({', '.join(own[:5])})"
        else:
            return
        raise InputError(
            f"{self.shown} {problem}, so it is left alone.",
            id="not-a-venv",
            advice=["Give another PATH, or move what you want to keep and delete it."],
        )

    def strays(self) -> list[Path]:
        """What lies at the top of the venv that neither a venv tool nor a package put there."""
        names = set(os.listdir(self.path)) - _VENV_ENTRIES
        environment = find_environment(self.path) if names else None
        for dist in environment.distributions() if environment else ():
            outer = (file.split("/") for file in dist.files() or () if file.startswith("../../../"))
            names -= {parts[3] for parts in outer}
        return [self.path / name for name in sorted(names)]

    def _holds(self, place: Path) -> bool:
        """By identity, since a Mac's disk takes any letter case."""
        real = Path(os.path.realpath(place))
        return any(folder.samefile(self.path) for folder in (real, *real.parents))

    @contextmanager
    def held(self, progress: Progress) -> Iterator[None]:
        """Keep other runs out, and first settle whatever a killed one left."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = self._acquire(progress)
        except OSError as error:
            raise os_error(error, f"write in {self.path.parent}") from error
        try:
            if (self.path / UNFINISHED).exists():
                progress(f"Undoing an interrupted build of {self.shown}")
            self._settle()
            yield
        finally:
            with suppress(OSError):
                self._lock.unlink()
            os.close(lock)

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Inside `held`. The block fills an empty folder. If it fails, all is as it was."""
        self.check_replaceable()
        self._check_space()
        existed = self.path.exists()
        try:
            if not self.vacant:
                self.path.rename(self._old)
            self.path.mkdir(exist_ok=True)
            (self.path / UNFINISHED).touch()
            yield
            (self.path / UNFINISHED).unlink()
        finally:
            with _uninterrupted():
                self._settle(keep_folder=existed)

    def _settle(self, keep_folder: bool = True) -> None:
        """Undo a build that did not commit, or clear up after one that did. Safe to repeat."""
        if (self.path / UNFINISHED).exists():
            for entry in self.path.iterdir():
                if entry.name != UNFINISHED:
                    _remove(entry)
            (self.path / UNFINISHED).unlink()
        _remove(self._trash)
        if self.path.is_dir() and self.vacant and (self._old.exists() or not keep_folder):
            _remove(self.path)
        if self._old.exists():
            # The old venv is renamed first, so that half of it can never come back.
            self._old.rename(self._trash if os.path.lexists(self.path) else self.path)
            with suppress(OSError):
                _remove(self._trash)

    def _acquire(self, progress: Progress) -> int:
        """filelock would leave its file in the user's project, so this locks one it can remove."""
        while True:
            lock = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                progress(f"Waiting for another tfmacenv that is working on {self.shown}")
                fcntl.flock(lock, fcntl.LOCK_EX)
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


def _looks_like_work(entry: Path) -> bool:
    """Not even --force is taken as leave to delete these."""
    if entry.is_symlink():
        return False
    if entry.is_dir():
        return any(entry.iterdir())
    return entry.suffix in _WORK or entry.stat().st_size > MB


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut short the undoing of the first."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, signal.SIG_IGN) for number in stops if main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
