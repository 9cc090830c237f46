"""A change to an environment in place, and to the project's files, that is all or nothing.

What is needed to undo it is kept in a journal folder. Renaming that folder is the commit. A run
that finds the folder undoes the change of a run that was killed.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfmacenv.environments.disposal import Disposal
from tfmacenv.environments.environment import JOURNAL
from tfmacenv.environments.ownership import Contents
from tfmacenv.environments.saved_files import SavedFiles
from tfmacenv.environments.swap import Swap
from tfmacenv.errors import InputError
from tfmacenv.file_lock import locked_folder
from tfmacenv.files import free_name, is_real_folder, list_folder, os_error, short_path
from tfmacenv.findings import Finding, Progress
from tfmacenv.process import uninterrupted

_TRASH = ".tfmacenv-trash"


class Journal:
    """The journal in `root`: an environment's prefix, or else the project's folder."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.realpath(root))
        self._folder = self._root / JOURNAL
        self.files = SavedFiles(self._folder / "files", self._root)

    def recover(self, progress: Progress) -> None:
        """Undo the change of a run that was killed. Waits for one that is still at work."""
        if is_real_folder(self._folder) or self._trash():
            with locked_folder(self._root, progress):
                self._recover(progress)

    @contextmanager
    def change(self, progress: Progress, notify: Callable[[Finding], None]) -> Iterator[Journal]:
        """Keep what the block changes through this object, or undo it all if the block fails."""
        with locked_folder(self._root, progress):
            self._recover(progress)
            try:
                try:
                    self._folder.mkdir(0o700)  # a project's file may hold a password
                    (self._folder / ".gitignore").write_text("*\n")
                    yield self
                except OSError as error:
                    raise os_error(error) from error
            except BaseException:
                self._undo()
                raise
            with uninterrupted():
                self._discard(notify)

    def new_swap(self) -> Swap:
        """An empty exchange of packages. Apply them in the order in which they were made."""
        # The name is new, since the installer of a killed run may still be writing.
        name = tempfile.mkdtemp(
            prefix=f"swap-{len(self._swaps(self._folder)):04}-", dir=self._folder
        )
        return Swap(Path(name), self._root)

    def _recover(self, progress: Progress) -> None:
        if is_real_folder(self._folder):
            progress(f"Undoing an interrupted change in {short_path(self._root)}")
            self._undo()
        self._discard()

    def _undo(self) -> None:
        with uninterrupted():
            try:
                for swap in reversed(self._swaps(self._folder)):
                    swap.undo()
                self.files.restore()
            except OSError as error:
                kept = f"What was there is kept in {short_path(self._folder)}, for the next run."
                raise os_error(error).amended(advice=[kept]) from error
            except (ValueError, LookupError, TypeError) as error:
                raise InputError(
                    f"The journal {short_path(self._folder)} is damaged.",
                    advice=["Copy back from it what you need, and delete it."],
                ) from error
            self._discard()

    def _discard(self, notify: Callable[[Finding], None] = lambda _: None) -> None:
        if is_real_folder(self._folder):
            self._folder.rename(free_name(self._root / _TRASH))
        disposal = Disposal(self._root)
        for trash in self._trash():
            for swap in self._swaps(trash):
                there = [path for path in swap.displaced() if os.path.lexists(swap.removed / path)]
                disposal.save_user_files(swap.removed, Contents(user_files=there), carry=False)
            shutil.rmtree(trash, ignore_errors=True)
        for finding in disposal.findings():
            notify(finding)

    def _swaps(self, folder: Path) -> list[Swap]:
        names = sorted(name for name in list_folder(folder) if name.startswith("swap-"))
        return [Swap(folder / name, self._root) for name in names]

    def _trash(self) -> list[Path]:
        names = (name for name in list_folder(self._root) if name.startswith(_TRASH))
        return [*filter(is_real_folder, (self._root / name for name in sorted(names)))]
