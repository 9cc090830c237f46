"""Wheels that hold only metadata. They exist while resolving, and are never installed."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.installers.engine import Engine, Package
from tfmacenv.matrix import inventory
from tfmacenv.matrix.packages import SourceRelease, trusted_sources
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import applying

# Their dependencies turn on platform_release, which uv leaves empty for any named platform.
_BY_MACOS_RELEASE = ("pyobjc",)


def write_wheel(folder: Path, release: SourceRelease) -> Path:
    stem = f"{release.name.replace('-', '_')}-{release.version}"
    extras = sorted(set(re.findall(r"""extra *== *["']([\w.-]+)""", " ".join(release.requires))))
    lines = ["Metadata-Version: 2.1", f"Name: {release.name}", f"Version: {release.version}"]
    lines += [f"Requires-Python: {release.requires_python}"] if release.requires_python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    lines += [f"Requires-Dist: {line}" for line in release.requires]
    layout = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in {"METADATA": "\n".join(lines), "WHEEL": layout, "RECORD": ""}.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
    return path


def with_links(engine: Engine, folder: Path) -> Engine:
    """The engine, which also looks among the wheels in the folder."""
    links = (*engine.settings.find_links, folder.as_uri())
    return replace(engine, settings=replace(engine.settings, find_links=links))


def other_names(plan: Plan, distribution: str, folder: Path) -> dict[str, Path]:
    """Empty wheels for TensorFlow's other names.

    Leaving those names out would also lose the version limits that packages put on them.
    """
    wheels, target, version = {}, plan.target, plan.pair.tensorflow
    for name in DISTRIBUTIONS:
        if name == distribution or (name in plan.pins and name != plan.pair.distribution):
            continue
        # Loading the inventory is not free, and only a Mac's two names have stubs for each other.
        real = target.is_mac and inventory.find_wheel(name, version, target)
        if not (real and real.stub):
            wheels[name] = write_wheel(folder, SourceRelease(name, str(version)))
    if not plan.pair.metal:  # a package must not slip in a plugin that nobody checked
        plugin = plan.stack.metal or inventory.versions(PLUGIN)[-1]
        wheels[PLUGIN] = write_wheel(folder, SourceRelease(PLUGIN, str(plugin)))
    return wheels


class ReleaseStandIns:
    """Stands in for real releases that the installer cannot resolve as they are.

    A source release then resolves without its code being run: each trusted one, and those of the
    packages in `assumed`.
    """

    def __init__(self, plan: Plan, engine: Engine, folder: Path, assumed: Collection[str]) -> None:
        self._plan, self._engine, self._folder = plan, engine, folder
        self._assumed = assumed
        self._releases: dict[tuple[str, Version], tuple[SourceRelease, Path]] = {}
        self.forced: dict[str, Path] = {}  # those that must win over a wheel of the index
        self.trusted: list[Package] = []  # in the last solution, and to be built
        self.unbuilt: list[str] = []  # in the last solution, and to be built only with consent
        folder.mkdir()
        for name in assumed:
            for found in engine.releases.of(name):
                if found.sdist and not found.has_wheel(replace(plan.target, python=None)):
                    self._add(
                        SourceRelease(name, str(found.version), None, (), found.requires_python)
                    )
        for release in trusted_sources() if plan.has_user_requirements else ():
            if release.name not in plan.build:
                self._add(release)

    @property
    def engine(self) -> Engine:
        """The engine, which also looks among these wheels."""
        return with_links(self._engine, self._folder)

    def real_packages(self, packages: Sequence[Package]) -> list[Package] | None:
        """The packages with their real files. None if the wheels have changed: resolve again."""
        self.trusted, self.unbuilt = [], []
        before = dict(self._releases)
        real = [self._real(package) for package in packages]
        return real if self._releases == before else None

    def _add(self, release: SourceRelease) -> Path:
        path = write_wheel(self._folder, release)
        self._releases[release.name, Version(release.version)] = release, path
        return path

    def _real(self, package: Package) -> Package:
        name, target = package.name, self._plan.target
        if package.source and name not in self.forced:
            return package
        key = name, Version(package.version)
        if key not in self._releases:
            if name in _BY_MACOS_RELEASE and target.is_mac and package.wheels:
                lines = self._engine.releases.requirements(package.wheels[0])
                requires = tuple(self._for_this_macos(lines))
                self.forced[name] = self._add(SourceRelease(name, package.version, None, requires))
            return package
        release, path = self._releases[key]
        bare = Package(name, package.version, via=package.via)
        real = self._engine.releases.index.with_files(bare, target)
        if real.wheels:
            return real
        if release.sha256 and real.sdist and real.sdist.sha256 in (None, release.sha256):
            self.trusted.append(real)
            return replace(real, sdist=replace(real.sdist, sha256=release.sha256))
        if release.sha256 or not real.sdist:  # the index does not have the file that we trust
            path.unlink()
            del self._releases[key]
            if real.sdist and name in self._assumed:
                self._add(release._replace(sha256=None))
            return real
        self._add(release._replace(requires=self._engine.releases.requirements(real.sdist)))
        self.unbuilt.append(name)
        return real

    def _for_this_macos(self, lines: Iterable[str]) -> Iterable[str]:
        """The lines with each marker on the macOS release decided."""
        for line in lines:
            if "platform_release" not in line:
                yield line
            else:
                yield from map(str, applying([Requirement(line)], self._plan.target))
