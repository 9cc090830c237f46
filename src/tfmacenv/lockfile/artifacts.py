"""Preparing a solution's files for a lock: each gets a hash, and a URL that teammates can use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tfmacenv.actions import Bundle
from tfmacenv.files import file_sha256
from tfmacenv.findings import Finding, Fix
from tfmacenv.installers.engine import Artifact, Package, scratch
from tfmacenv.installers.pip_config import IndexSettings, local_path
from tfmacenv.lockfile.model import Lock, Packages
from tfmacenv.lockfile.wheelhouse import wheel_fits
from tfmacenv.parallel import in_parallel
from tfmacenv.redact import login_of, without_credentials
from tfmacenv.target import Target
from tfmacenv.variables import portable

WHEELHOUSE = "wheelhouse"


def own_files(package: Package, target: Target, build: tuple[str, ...]) -> Package:
    """Return the package with only the files that this target may install."""
    if package.source:
        return package
    if package.source_only or (package.name in build and package.sdist):
        return replace(package, wheels=())
    wheels = tuple(wheel for wheel in package.wheels if wheel_fits(wheel.filename, target))
    return replace(package, wheels=wheels, sdist=None)


def make_portable(
    packages: Packages, path: Path, previous: Lock | None, settings: IndexSettings
) -> tuple[Packages, list[Finding]]:
    """Give each file a hash, and a URL without a login or a folder outside the project."""
    folder = Path(os.path.realpath(path.parent))
    # A teammate's mirror has other URLs, which would change every line of the lock.
    known = {
        (file.filename, file.sha256): file
        for package in _all(previous.packages if previous else {})
        for file in package.files
        if file.url and not package.source
    }
    local_only: set[str] = set()

    def stored_files(name: str, direct: bool, files: list[Artifact]) -> list[Artifact]:
        files = [replace(file, sha256=file.sha256 or _sha256(file, settings)) for file in files]
        if direct:
            return [replace(file, url=portable(file.url).partition("#")[0]) for file in files]
        files = [known.get((file.filename, file.sha256), file) for file in files]
        if any(_elsewhere(file, folder) for file in files):
            remote = _remote(name, settings)
            files = [remote.get((file.filename, file.sha256), file) for file in files]
        for index, file in enumerate(files):
            if _elsewhere(file, folder):
                local_only.add(file.filename)
                files[index] = replace(file, url=(folder / WHEELHOUSE / file.filename).as_uri())
        return [replace(f, url=without_credentials(f.url).partition("#")[0]) for f in files]

    groups: dict[tuple[str, bool], list[Artifact]] = {}
    for package in _all(packages):
        group = groups.setdefault((package.name, bool(package.source)), [])
        group += [file for file in package.files if file not in group]
    results = in_parallel(lambda key: stored_files(*key, groups[key]), groups)
    stored_as = dict(zip(chain(*groups.values()), chain(*results)))

    def stored(package: Package) -> Package:
        return replace(
            package,
            wheels=tuple(stored_as[wheel] for wheel in package.wheels),
            sdist=package.sdist and stored_as[package.sdist],
            source=package.source and portable(package.source),
        )

    note = Finding(
        "local-wheels",
        "warning",
        "Only a folder on this machine has these files. Teammates need them in their own index, "
        f"or in {WHEELHOUSE}/ beside the lock.",
        tuple(sorted(local_only)),
        (Fix(Bundle(path.parent / WHEELHOUSE, path), "Fill it"),),
    )
    result = {target: tuple(map(stored, group)) for target, group in packages.items()}
    return result, [*([note] if local_only else []), *_dropped_logins(packages)]


def _dropped_logins(packages: Packages) -> list[Finding]:
    sources = {package.name: package.source or "" for package in _all(packages)}
    names = [name for name, url in sources.items() if login_of(url) != login_of(portable(url))]
    summary = "The lock does not store the logins in these packages' URLs, so sync may be refused."
    advice = ("Write the password as a variable: https://USER:${TOKEN}@HOST/...",)
    note = Finding("login-not-stored", "warning", summary, tuple(names), advice=advice)
    return [note] if names else []


def _all(packages: Packages) -> Iterator[Package]:
    return (package for group in packages.values() for package in group)


def _elsewhere(file: Artifact, folder: Path) -> bool:
    """Whether it is on this disk, and outside the project."""
    if not file.url.startswith("file:"):
        return False
    return not Path(os.path.realpath(local_path(file.url).parent)).is_relative_to(folder)


def _remote(name: str, settings: IndexSettings) -> dict[tuple[str, str | None], Artifact]:
    """Return a project's files on remote indexes, by name and hash. The main index wins."""
    from tfmacenv.installers.index import Index  # slow to import

    files = reversed(Index(settings).artifacts(name))
    return {(f.filename, f.sha256): f for f in files if not f.url.startswith("file:")}


def _sha256(file: Artifact, settings: IndexSettings) -> str:
    """Hash a file for which the index or folder lists no hash."""
    if file.url.startswith("file:"):
        return file_sha256(local_path(file.url))
    from tfmacenv.installers.index import Index  # slow to import

    with scratch() as folder:
        Index(settings).download(file.url, folder / "file", None)
        return file_sha256(folder / "file")
