"""`bundle`: a lock's files in one folder, for installing without a network."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from tfmacenv.actions import Bundle
from tfmacenv.errors import InstallError
from tfmacenv.files import file_sha256, free_name, os_error
from tfmacenv.findings import Check, Finding, Progress
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.installers.index import Index
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.linkcheck.check import check_wheels
from tfmacenv.lockfile.model import Lock, describe_target, wheel_fits
from tfmacenv.lockfile.select_target import require_platform
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.wheelhouse import Wheelhouse, release_of
from tfmacenv.parallel import in_parallel
from tfmacenv.target import Target


@dataclass(frozen=True)
class BundleResult:
    action: Bundle
    targets: Sequence[Target]
    files: Sequence[Path]
    fetched: Sequence[Path]  # those that were not there yet
    checks: Sequence[Check]
    findings: Sequence[Finding]

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": os.path.abspath(self.action.folder),
            "lock": os.path.abspath(self.action.lock),
            "targets": [target.to_json() for target in self.targets],
            "files": [path.name for path in self.files],
            "fetched": [path.name for path in self.fetched],
            "bytes": self.size,
            "checks": [check.to_json() for check in self.checks],
        }


def bundle(action: Bundle, platforms: Sequence[str], progress: Progress) -> BundleResult:
    """Fetch the files of these platforms, or of all. Those already there are kept."""
    folder, lock = action.folder, read_lock(action.lock)
    chosen = (target for name in platforms for target in require_platform(lock, name))
    targets = list(dict.fromkeys(chosen) or lock.packages)
    projects: dict[str, list[tuple[Package, Target]]] = {}
    for target in targets:
        for package in lock.packages[target]:
            if package.hashes and not package.is_local:
                projects.setdefault(package.name, []).append((package, target))
    with _held(folder, progress):
        fetcher = _Fetcher(folder, progress)
        files = in_parallel(fetcher.project, projects.values(), workers=6)
    found = {key: paths for project in files for key, paths in project.items()}
    checks, findings = [], [*_set_aside(fetcher.kept), *_left_to_build(lock, targets)]
    for target in (target for target in targets if target.is_mac):
        progress(f"Checking that the plugin links on {describe_target(target)}")
        wheels = [
            found[name, target][0] for name in lock.pair_packages(target) if (name, target) in found
        ]
        check, faults = check_wheels(wheels, target.arch)
        summary = f"{describe_target(target)}: {check.summary}"
        checks.append(
            replace(check, summary=summary, data={**check.data, "target": target.to_json()})
        )
        findings += faults
    everything = sorted({path for paths in found.values() for path in paths})
    return BundleResult(action, targets, everything, sorted(fetcher.fetched), checks, findings)


class _Fetcher:
    """Files are found by the user's own index settings, whichever mirror made the lock."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._wheelhouse, self._index = Wheelhouse(folder), Index(read_settings())
        self.fetched: set[Path] = set()
        self.kept: list[Path] = []

    def project(self, wanted: list[tuple[Package, Target]]) -> dict[tuple[str, Target], list[Path]]:
        found, listed = {}, None
        for package, target in wanted:
            paths, bad = self._wheelhouse.find(package, target)
            named = {f.filename for f in package.files if f.url}
            if not paths or any(path.name in named for path in bad):
                if package.source:
                    offered = package.files
                else:
                    listed = self._listing(package.name) if listed is None else listed
                    offered = _offered(package, target, listed)
                paths = [path for file in offered if (path := self._fetch(file, package, paths))]
            if not paths:
                raise InstallError(
                    f"Your index has no file of {package.name} {package.version} for "
                    f"{describe_target(target)} with a hash that is in the lock.",
                    id="not-on-index",
                    advice=["Check the indexes that `pip config list` shows."],
                )
            found[package.name, target] = paths
        return found

    def _listing(self, name: str) -> list[Artifact]:
        return [Artifact(file.url, file.digests.get("sha256")) for file in self._index.files(name)]

    def _fetch(self, file: Artifact, package: Package, present: Sequence[Path]) -> Path | None:
        path = self._folder / os.path.basename(file.filename)
        if path not in present and path not in self.fetched:
            self._progress(f"Downloading {path.name}")
            with self._keeping(path):
                self._index.download(file.url, path, file.sha256)
                # Neither a requirements file nor a bare listing says which hash is this file's.
                if not file.sha256 and file_sha256(path) not in package.hashes:
                    path.unlink()
                    return None
            self.fetched.add(path)
        return path

    @contextmanager
    def _keeping(self, path: Path) -> Iterator[None]:
        """Rename a file that is in the way, which may be the user's own build of the wheel."""
        kept = path.rename(free_name(path, ".kept")) if path.is_file() else None
        try:
            yield
        finally:
            if kept and path.exists():
                self.kept.append(kept)
            elif kept:
                kept.rename(path)


def _offered(package: Package, target: Target, listed: Sequence[Artifact]) -> list[Artifact]:
    """The listed files that the lock allows, each with the hash that it must have, if known."""
    locked = {f.filename: f.sha256 for f in package.files if f.url}
    offered: dict[str, Artifact] = {}
    # Where indexes disagree about a file, the one that agrees with the lock goes first.
    for file in sorted(listed, key=lambda file: file.sha256 not in package.hashes):
        name = file.filename
        if release_of(name) != (package.name, Version(package.version)):
            continue
        if name.endswith(".whl") and not wheel_fits(name, target):
            continue
        if name in locked or (not locked and file.sha256 in (None, *package.hashes)):
            offered.setdefault(name, replace(file, sha256=locked.get(name, file.sha256)))
    return list(offered.values())


def _set_aside(kept: Sequence[Path]) -> list[Finding]:
    summary = "Files with a locked file's name but another hash were renamed, not overwritten."
    names = tuple(sorted(map(str, kept)))
    advice = ("Nothing installs them. Delete them unless you built them yourself.",)
    return [Finding("files-set-aside", "warning", summary, names, advice=advice)] if kept else []


def _left_to_build(lock: Lock, targets: Sequence[Target]) -> list[Finding]:
    names = {
        package.name
        for target in targets
        for package in lock.packages[target]
        if not package.wheels or package.name in lock.inputs.get("build", ())
    }
    summary = "These are built at install time, and what building them needs is not in the bundle."
    advice = ("Put the wheels of their build tools, such as setuptools, in the folder too.",)
    note = Finding("not-bundled", "warning", summary, tuple(sorted(names)), advice=advice)
    return [note] if names else []


@contextmanager
def _held(folder: Path, progress: Progress) -> Iterator[None]:
    """Two runs would write the same part files. Locking the folder itself leaves nothing in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise os_error(error, f"make the folder {folder}") from error
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"Waiting for another tfmacenv that is filling {folder}")
            fcntl.flock(handle, fcntl.LOCK_EX)
        except OSError:
            pass  # a network share may have no locks, and every file's hash is checked anyway
        yield
    finally:
        os.close(handle)
