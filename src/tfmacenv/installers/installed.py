"""Resolving around the packages that an environment has, so that as few as possible move.

Each one is given to the resolver as a wheel that holds only its metadata. So it needs no index,
and may as well have come from conda, a private server or a folder.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.installers.engine import Engine, Package
from tfmacenv.installers.stand_ins import with_links, write_wheel
from tfmacenv.matrix.packages import SourceRelease
from tfmacenv.matrix.pair import parse_version
from tfmacenv.resolver.plan import Plan


class InstalledStandIns:
    """Holds the plan's installed packages at their versions, and lets go of them on demand."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder, self._installed = folder, {each.name: each for each in plan.installed}
        folder.mkdir()
        self._wheels = {
            each.name: write_wheel(
                folder, SourceRelease(each.name, each.version, None, each.requires)
            )
            for each in plan.installed
            if not each.damaged
        }
        self._direct = {line.name for line in plan.requirements if line.url}
        self.forced = {n: path for n, path in self._wheels.items() if n not in self._direct}
        self.preferences = {each.name: each.version for each in plan.installed}

    def finding(self, engine: Engine) -> Engine:
        """The engine, which finds here a package that was let go and that no index has."""
        return with_links(engine, self._folder) if self._wheels else engine

    def release_outside(self, limits: Iterable[Requirement]) -> None:
        """Let go of the packages that break one of these limits."""
        for limit in limits:
            own = self._installed.get(limit.name)
            if own and not limit.specifier.contains(own.version, prereleases=True):
                self.forced.pop(limit.name, None)

    def release(self, names: Collection[str]) -> bool:
        """Let go of those of the packages that give way first. Returns whether there were any."""
        ranks = {name: self._installed[name].rank for name in self.forced if name in names}
        lowest = min((rank for rank in ranks.values() if rank is not None), default=None)
        for name in (name for name, rank in ranks.items() if rank == lowest and rank is not None):
            del self.forced[name]
        return lowest is not None

    def is_left_out(self, name: str) -> bool:
        """Whether a package was let go, and is to be resolved only if another still needs it."""
        own = self._installed.get(name)
        return own is not None and own.incidental and name not in self.forced

    def kept(self, packages: Iterable[Package]) -> dict[str, Package]:
        """Those of a resolution's packages that are installed as they are."""
        return {
            package.name: Package(own.name, own.version, source=own.source, via=package.via)
            for package in packages
            if (own := self._installed.get(package.name)) and own.name in self._wheels
            if own.name in self.forced or not package.source
            if parse_version(package.version) == Version(own.version)
        }

    def prefer_pins(self, versions: Mapping[str, str], pins: Mapping[str, str]) -> bool:
        """Prefer its pin for each package that moves anyway. Returns whether to resolve again."""
        moved = [
            name
            for name, own in self.preferences.items()
            if versions.get(name) and parse_version(versions[name]) != Version(own)
        ]
        for name in moved:
            del self.preferences[name]
        return any(pins.get(name, versions[name]) != versions[name] for name in moved)
