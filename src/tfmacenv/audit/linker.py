"""Links every real plugin against every real TensorFlow, fetching each once."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import Version
from pypi_simple import DistributionPackage

from tfmacenv import __version__
from tfmacenv.errors import InstallError
from tfmacenv.file_lock import locked_folder
from tfmacenv.files import cache_dir, write_atomic
from tfmacenv.findings import Progress
from tfmacenv.installers.index import Index, as_wheel
from tfmacenv.linkcheck.dyld import Loader, UnloadableError, plugins
from tfmacenv.linkcheck.trees import Wheels
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.target import ARCHES, Arch


class Release(NamedTuple):
    arch: Arch
    distribution: str
    version: Version

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"


# The missing libraries and symbols for each plugin version. An empty list: the pair links.
MissingByPlugin = dict[Version, list[str]]


def mac_releases(files: Iterable[DistributionPackage]) -> dict[Release, DistributionPackage]:
    """Choose one Mac wheel for each final release and architecture, for the newest Python."""
    ranked = []
    for file in files:
        wheel = as_wheel(file)
        if wheel and wheel.platform.startswith("macosx") and not wheel.version.is_prerelease:
            rank = not wheel.yanked, len(wheel.python), wheel.python
            ranked += [
                (Release(arch, wheel.project, wheel.version), rank, file)
                for arch in ARCHES
                if arch in wheel.platform or "universal2" in wheel.platform
            ]
    return {release: file for release, _, file in sorted(ranked, key=lambda item: item[:2])}


def link_all(
    index: Index,
    releases: Mapping[Release, DistributionPackage],
    wanted: Sequence[Release],
    progress: Progress,
) -> dict[Release, MissingByPlugin]:
    """Check the `wanted` TensorFlow releases against every plugin among `releases`."""
    folder = cache_dir() / "audit"
    linker, results = _Linker(index, releases, folder), {}
    with locked_folder(folder, progress):
        for number, release in enumerate(wanted, 1):
            progress(f"Linking {release} for {release.arch} ({number} of {len(wanted)})")
            results[release] = linker.missing(release)
    return results


@dataclass
class _Linker:
    """Links releases. It caches the results and the plugins, but not TensorFlow's big wheels."""

    index: Index
    releases: Mapping[Release, DistributionPackage]
    folder: Path

    def missing(self, release: Release, follow_stub: bool = True) -> MissingByPlugin:
        file = self.releases[release]
        builds = [r for r in self.releases if (r.arch, r.distribution) == (release.arch, PLUGIN)]
        wheels = [self.releases[each] for each in (release, *builds)]
        # Another wheel, another plugin or another tfmacenv may give another result.
        key = [__version__, *(f"{wheel.filename} {_sha256(wheel)}" for wheel in wheels)]
        path = self.folder / f"{release.distribution}-{release.version}-{release.arch}.json"
        record = _read_cached(path, key)
        if record is None:
            record = {"schema": 1, "key": key, **self._link_plugins(release, builds)}
            write_atomic(path, json.dumps(record))
        if "missing" in record:
            return {Version(version): names for version, names in record["missing"].items()}
        # It is a stub. Its metadata is no guide, since tensorflow-macos 2.15.1 requires itself.
        [other] = set(MAC_DISTRIBUTIONS) - {release.distribution}
        real = release._replace(distribution=other)
        if not follow_stub or real not in self.releases:
            raise InstallError(
                f"{file.filename} is a stub for {real}, which has no real wheel on the index.",
                id="installer-metadata-mismatch",
            )
        return self.missing(real, follow_stub=False)

    def _link_plugins(self, release: Release, builds: Sequence[Release]) -> dict[str, Any]:
        file = self.releases[release]
        scratch = self.folder / "download"  # fixed, so that a killed run's wheel is removed later
        try:
            tree = Wheels([self._fetch(file, scratch)])
            if not tree.listing("tensorflow"):
                return {"stub": True}
            loader = Loader(tree, release.arch)
        except UnloadableError as error:
            cause = error.finding(release.arch)
            raise InstallError(f"In {file.filename}, {cause.summary}", id=cause.id) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        missing = {}
        for build in builds:
            plugin = self.releases[build]
            wheel = self._fetch(plugin, self.folder / "plugins" / (_sha256(plugin) or "unhashed"))
            missing[str(build.version)] = _missing(loader, Wheels([wheel]), release.arch)
        return {"missing": missing}

    def _fetch(self, file: DistributionPackage, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / Path(file.filename).name
        if not path.exists():
            self.index.download(file.url, path, _sha256(file))
        return path


def _sha256(file: DistributionPackage) -> str | None:
    digest = file.digests.get("sha256", "")
    return digest if digest.isalnum() else None  # it becomes a folder name


def _read_cached(path: Path, key: list[str]) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        return record if record["key"] == key else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _missing(loader: Loader, tree: Wheels, arch: Arch) -> list[str]:
    try:
        results = [loader.link(tree, path) for path in plugins(tree)]
    except UnloadableError as error:
        return [error.finding(arch).summary]
    if not results:
        return ["The wheel contains no plugin."]
    return [name for result in results for name in result.missing]
