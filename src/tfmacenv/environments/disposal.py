"""Emptying a venv that is no longer wanted: the user's files are moved, and the rest deleted.

Each step is one rename or one unlink, and RECORD files go last. So a run that is killed loses
nothing, and the next one still knows whose each file is.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tfmacenv.environments.ownership import Contents, written_by_creator
from tfmacenv.files import free_name, is_real_folder, short_path
from tfmacenv.findings import Finding, Fix


@dataclass
class Disposal:
    """Empties former folders of the venv at `venv`, and remembers where everything went."""

    venv: Path
    _carried: list[str] = field(default_factory=list)
    _set_aside: list[str] = field(default_factory=list)
    _unmoved: list[str] = field(default_factory=list)
    _kept: Path | None = None
    _leftovers: list[Finding] = field(default_factory=list)

    def save_user_files(self, folder: Path, contents: Contents, carry: bool) -> None:
        """Move the user's files to the same places in the venv if `carry`, or else beside it."""
        for path in contents.user_files:
            # There they could shadow a package or run at start-up, and so break the new venv.
            importable = path.startswith(contents.sites)
            self._save(folder, path, carry and not importable)
        if ".git" in self._carried and ".gitignore" not in (*self._carried, *contents.disposable):
            (self.venv / ".gitignore").unlink(missing_ok=True)  # it would hide the whole project

    def _save(self, folder: Path, path: str, carry: bool) -> None:
        source, place = folder / path, self.venv / path
        try:
            if carry and is_real_folder(source) and is_real_folder(place):
                for name in sorted(os.listdir(source)):
                    self._save(folder, f"{path}/{name}", carry)
                with suppress(OSError):
                    source.rmdir()
            elif carry and self._is_free(path):
                _move(source, place)
                self._carried.append(path)
            else:
                _move(source, self._kept_folder(folder) / path)
                self._set_aside.append(path)
        except OSError:
            self._unmoved.append(path)

    def _is_free(self, path: str) -> bool:
        place = self.venv / path
        if path == ".gitignore" and written_by_creator(place):
            return True  # the user's outranks the one that virtualenv has just written
        parents = [self.venv / parent for parent in Path(path).parents]
        blocked = any(os.path.lexists(parent) and not is_real_folder(parent) for parent in parents)
        return not blocked and not os.path.lexists(place)

    def _kept_folder(self, like: Path) -> Path:
        if self._kept is None:
            kept = self._beside("kept")
            kept.mkdir(like.stat().st_mode & 0o777 | stat.S_IRWXU)  # as private as the venv was
            self._kept = kept
            with suppress(OSError):  # git ignored these files in the venv, and they may hold keys
                (kept / ".gitignore").write_text("*\n")
        return self._kept

    def _beside(self, role: str) -> Path:
        return free_name(self.venv.with_name(f"{self.venv.name.lstrip('.') or 'venv'}-{role}"))

    def abandon(self, folder: Path) -> None:
        """Rename a folder that could not be emptied, so that later runs ignore it."""
        with suppress(OSError):
            folder = folder.rename(self._beside("leftover"))
        shown = short_path(folder)
        if self._unmoved:
            summary = f"Some files that no package lists could not be moved, and are in {shown}."
            label = "When you have copied what you need"
        else:
            summary = f"Part of the old venv could not be deleted, and is in {shown}."
            label = "Delete it"
        advice = ("Running pip or Python with sudo leaves such files. They block nothing.",)
        fix = (Fix.of("sudo", "rm", "-rf", folder, label=label),)
        finding = Finding("leftover", "warning", summary, tuple(self._unmoved), fix, advice)
        self._leftovers.append(finding)
        self._unmoved.clear()

    def findings(self) -> Iterator[Finding]:
        venv = short_path(self.venv)
        if self._carried:
            summary = f"Your own files were carried into the new {venv}."
            yield Finding("files-carried", "info", summary, tuple(self._carried))
        if self._kept and self._set_aside:
            summary = f"Files of your own from {venv} are now in {short_path(self._kept)}."
            advice = ("In the venv they could clash with its packages. Copy back what you need.",)
            yield Finding("files-set-aside", "warning", summary, tuple(self._set_aside), (), advice)
        elif self._kept:
            (self._kept / ".gitignore").unlink(missing_ok=True)
            for folder, _, _ in os.walk(self._kept, topdown=False):  # made for moves that failed
                with suppress(OSError):
                    os.rmdir(folder)
        yield from self._leftovers


def delete_disposable(folder: Path, contents: Contents) -> None:
    """Delete as much as may be deleted. A file that has appeared since the sorting stays."""
    for path in sorted(contents.disposable, key=lambda path: path.endswith("/RECORD")):
        _delete(os.unlink, f"{folder}/{path}")
    for path in contents.folders:
        _delete(os.rmdir, f"{folder}/{path}")


def _delete(remove: Callable[[str], None], path: str) -> None:
    with suppress(OSError):
        try:
            remove(path)
        except PermissionError:
            os.chmod(os.path.dirname(path), stat.S_IRWXU)  # a read-only folder, if it is ours
            remove(path)


def _move(source: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    source.rename(place)
