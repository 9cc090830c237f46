"""`bundle`: a lock's files in one folder, for installing without a network."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tfmacenv.actions import Bundle
from tfmacenv.errors import InstallError
from tfmacenv.file_lock import locked_folder
from tfmacenv.files import file_sha256, free_name
from tfmacenv.findings import Check, Finding, Progress
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.installers.index import Index
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.linkcheck.check import check_wheels
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.select_target import require_platform
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.wheelhouse import Wheelhouse, is_file_of
from tfmacenv.parallel import in_parallel
from tfmacenv.target import Target


class BundleResult(NamedTuple):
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
    with locked_folder(folder, progress):
        fetcher = _Fetcher(folder, progress)
        files = in_parallel(fetcher.project, projects.values(), workers=6)
    found = {key: paths for project in files for key, paths in project.items()}
    checks, findings = [], [*_set_aside(fetcher.kept), *_left_to_build(lock, targets)]
    for target in (target for target in targets if target.is_mac):
        progress(f"Checking that the plugin links on {describe_target(target)}")
        keys = [(name, target) for name in lock.pair_packages(target)]
        check, faults = check_wheels([found[key][0] for key in keys if key in found], target.arch)
        summary = f"{describe_target(target)}: {check.summary}"
        data = {**check.data, "target": target.to_json()}
        checks.append(replace(check, summary=summary, data=data))
        findings += faults
    everything = sorted({path for paths in found.values() for path in paths})
    return BundleResult(action, targets, everything, sorted(fetcher.fetched), checks, findings)


class _Fetcher:
    """Downloads locked files from the user's own index, whichever mirror made the lock."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._wheelhouse, self._index = Wheelhouse(folder), Index(read_settings())
        self._listing = cache(self._index.artifacts)
        self.fetched: set[Path] = set()
        self.kept: list[Path] = []

    def project(self, wanted: list[tuple[Package, Target]]) -> dict[tuple[str, Target], list[Path]]:
        found = {}
        for package, target in wanted:
            paths, bad = self._wheelhouse.find(package, target)
            named = {f.filename for f in package.files if f.url}
            if not paths or any(path.name in named for path in bad):
                offered = package.files if package.source else self._offered(package, target)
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

    def _offered(self, package: Package, target: Target) -> list[Artifact]:
        """Return the index's files that the lock allows, each with its locked hash if known."""
        locked = {f.filename: f.sha256 for f in package.files if f.url}
        offered: dict[str, Artifact] = {}
        # Where indexes disagree about a file, the one that agrees with the lock goes first.
        listed = self._listing(package.name)
        for file in sorted(listed, key=lambda f: f.sha256 not in package.hashes):
            name = file.filename
            allowed = name in locked if locked else file.sha256 in (None, *package.hashes)
            if allowed and is_file_of(name, package, target):
                offered.setdefault(name, replace(file, sha256=locked.get(name, file.sha256)))
        return list(offered.values())

    def _fetch(self, file: Artifact, package: Package, present: Sequence[Path]) -> Path | None:
        """Download a file unless it is there. Return None if its hash is not in the lock."""
        path = self._folder / os.path.basename(file.filename)
        if path in present or path in self.fetched:
            return path
        self._progress(f"Downloading {path.name}")
        # A file that is in the way may be the user's own build of the wheel.
        kept = path.rename(free_name(path, ".kept")) if path.is_file() else None
        try:
            self._index.download(file.url, path, file.sha256)
            # Neither a requirements file nor a bare listing says which hash is this file's.
            if not file.sha256 and file_sha256(path) not in package.hashes:
                path.unlink()
                return None
        finally:
            if kept and path.exists():
                self.kept.append(kept)
            elif kept:
                kept.rename(path)
        self.fetched.add(path)
        return path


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
