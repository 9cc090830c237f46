"""A folder of wheels, and which of its files are a lock's."""

from __future__ import annotations

import os
from pathlib import Path

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from tfmacenv.installers.engine import Package
from tfmacenv.lockfile.model import fits
from tfmacenv.lockfile.wanted import file_sha256
from tfmacenv.redact import VARIABLE
from tfmacenv.target import Target


class Wheelhouse:
    """The folder as it was when this was made. Each file is hashed once, when first asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = set(os.listdir(folder))
        self._releases: dict[tuple[str, Version] | None, list[str]] = {}
        for name in sorted(self._names):
            self._releases.setdefault(release_of(name), []).append(name)
        self._hashes: dict[str, str] = {}

    def find(self, package: Package, target: Target) -> tuple[list[Path], list[Path]]:
        """The package's files for the target: those with a locked hash, and those without."""
        own = [file.filename for file in (*package.wheels, package.sdist) if file]
        # Offline, a variable that holds the file's name need not be set.
        if package.source and not any(map(VARIABLE.search, own)):
            names = [name for name in own if name in self._names]
        else:
            release = self._releases.get((package.name, Version(package.version or "0")), ())
            names = [name for name in release if not name.endswith(".whl") or fits(name, target)]
        for name in names:
            if name not in self._hashes:
                self._hashes[name] = file_sha256(self._folder / name)
        good = [name for name in names if self._hashes[name] in package.hashes]
        bad = [name for name in names if name not in good]
        return [self._folder / name for name in good], [self._folder / name for name in bad]


def release_of(filename: str) -> tuple[str, Version] | None:
    try:
        if filename.endswith(".whl"):
            return parse_wheel_filename(filename)[:2]
        return parse_sdist_filename(filename)
    except ValueError:
        return None
