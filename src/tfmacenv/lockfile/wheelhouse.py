"""A folder of wheels, and which of its files are a lock's."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from tfmacenv.actions import Bundle
from tfmacenv.errors import InstallError
from tfmacenv.files import file_sha256
from tfmacenv.findings import Fix
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.matrix.tags import accepts
from tfmacenv.redact import VARIABLE
from tfmacenv.target import Target


class Wheelhouse:
    """The files that are in a folder now. Each is hashed at most once."""

    def __init__(self, folder: Path) -> None:
        self._paths, self._sha256 = sorted(folder.iterdir()), cache(file_sha256)

    def find(self, package: Package, target: Target) -> tuple[list[Path], list[Path]]:
        """Return the package's files for the target: those with a locked hash, and the others."""
        own = [file.filename for file in package.files]
        # Offline, a variable that holds the file's name need not be set.
        if package.source and not any(map(VARIABLE.search, own)):
            paths = [path for path in self._paths if path.name in own]
        else:
            paths = [path for path in self._paths if is_file_of(path.name, package, target)]
        good = [path for path in paths if self._sha256(path) in package.hashes]
        return good, [path for path in paths if path not in good]


def is_file_of(filename: str, package: Package, target: Target) -> bool:
    """Whether this is the release's sdist, or one of its wheels that the target can install."""
    release = release_of(filename)
    if not release or release[0] != package.name or release[1] != Version(package.version or "0"):
        return False
    return not filename.endswith(".whl") or wheel_fits(filename, target)


def wheel_fits(filename: str, target: Target) -> bool:
    tags = parse_wheel_filename(filename)[3] if release_of(filename) else ()
    return any(accepts(target, f"{tag.interpreter}-{tag.abi}", tag.platform) for tag in tags)


@cache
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
