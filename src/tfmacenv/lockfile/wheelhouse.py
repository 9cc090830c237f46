"""A folder of wheels, and which of its files are a lock's."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from tfmacenv.actions import Bundle
from tfmacenv.errors import InstallError
from tfmacenv.files import file_sha256
from tfmacenv.findings import Fix
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.lockfile.model import Lock, describe_target, wheel_fits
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
        own = [file.filename for file in package.files]
        # Offline, a variable that holds the file's name need not be set.
        if package.source and not any(map(VARIABLE.search, own)):
            names = [name for name in own if name in self._names]
        else:
            release = self._releases.get((package.name, Version(package.version or "0")), ())
            names = [
                name for name in release if not name.endswith(".whl") or wheel_fits(name, target)
            ]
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


def packages_from(folder: Path, lock: Lock, target: Target) -> tuple[Package, ...]:
    """The target's packages, once the folder is known to have each with a locked hash.

    The installer cannot be left to check, since it may take a file from its own cache.
    """
    wheelhouse, fix = Wheelhouse(folder), [Fix(Bundle(folder, lock.path), "Fetch")]
    packages, missing, wrong = [], [], []
    for package in lock.packages[target]:
        if not package.hashes or package.is_local:
            packages.append(package)
            continue
        good, bad = wheelhouse.find(package, target)
        # Beside a good file, another build of the release is someone else's and does no harm.
        names = {file.filename for file in package.files}
        wrong += [path.name for path in bad if not good or path.name in names]
        missing += [] if good or bad else [f"{package.name} {package.version}"]
        packages.append(_from_file(good[0], package) if package.source and good else package)
    if wrong:
        summary = f"{folder} has files whose hashes are not the lock's, so nothing was installed."
        raise InstallError(summary, id="hash-mismatch", evidence=wrong, fix=fix)
    if missing:
        summary = f"{folder} lacks packages that {describe_target(target)} needs."
        raise InstallError(summary, id="wheelhouse-incomplete", evidence=missing, fix=fix)
    return tuple(packages)


def _from_file(path: Path, package: Package) -> Package:
    """A package from a URL, to be installed from a checked copy of its one file."""
    file = Artifact(path.absolute().as_uri(), package.hashes[0])
    return replace(package, source=file.url, wheels=(), sdist=None).archived(file)
