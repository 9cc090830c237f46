"""Replaying an installer's choice of wheels, quickly enough to try it on hundreds of machines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfmacenv.matrix.inventory import Wheel, load_inventory
from tfmacenv.matrix.tags import platform_accepts, python_accepts
from tfmacenv.target import PYTHONS, Arch, Minor, Target, dotted, mac_kind

ALL_PYTHONS: tuple[Minor, ...] = ((2, 7), (3, 6), (3, 7), *PYTHONS)


@dataclass(frozen=True)
class InstallerHost:
    """An installer at work. Unlike a Target it may be on Windows, or be wrong about its Mac."""

    os: str  # "macos", "linux" or "windows"
    arch: Arch
    hardware: Arch
    python: Minor
    macos: Minor | None = None  # None is any recent one
    reported_macos: Minor | None = None  # the macOS that it believes in, if that is another
    fault: str = ""  # "pip" if it is too old for the platform's tags, "index" if it got no list

    @property
    def rosetta(self) -> bool:
        return self.os == "macos" and self.arch != self.hardware

    @property
    def sound(self) -> InstallerHost:
        """The same with a new pip, a working index and the true macOS version."""
        return replace(self, reported_macos=None, fault="")

    @property
    def place(self) -> str:
        if self.os == "macos":
            return "Apple silicon" if self.arch == "arm64" else "Intel Macs"
        return "Windows" if self.os == "windows" else f"Linux on {self.arch}"

    def __str__(self) -> str:
        if self.os != "macos":
            return f"Python {dotted(self.python)} on {self.place}"
        kind = "under Rosetta" if self.rosetta else f"on {mac_kind(self.hardware)}"
        macos = f", macOS {dotted(self.macos)}" if self.macos else ""
        return f"Python {dotted(self.python)} {kind.replace('Intel', 'an Intel')}{macos}"


class Catalog:
    """One project's wheels, and its releases that can be built from source."""

    def __init__(
        self, wheels: Iterable[Wheel], sources: Iterable[Version] = (), live: bool = False
    ) -> None:
        self.live = live  # from the index itself, so if it is empty there is no such project
        self.sources = frozenset(sources)
        self.releases = set(self.sources)
        self.yanked: set[Version] = set()
        self._groups: dict[str, dict[tuple[str, str], set[Version]]] = {}
        self._seen: dict[tuple[str, Arch, Minor | None, Minor], frozenset[Version]] = {}
        for wheel in wheels:
            (self.yanked if wheel.yanked else self.releases).add(wheel.version)
            by_python = self._groups.setdefault(wheel.platform, {})
            by_python.setdefault((wheel.python, wheel.requires_python), set()).add(wheel.version)
        self.yanked -= self.releases

    @property
    def mac_only(self) -> bool:
        systems = {name.partition("_")[0] for name in self._groups}
        return systems == {"macosx"} and not self.sources

    def matching(self, specifier: SpecifierSet) -> frozenset[Version]:
        """The releases that a requirement accepts. A yanked one must be asked for exactly."""
        exact = any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)
        versions = self.releases | self.yanked if exact else self.releases
        return frozenset(specifier.filter(versions, prereleases=True))

    def offered(self, process: InstallerHost) -> frozenset[Version]:
        """The releases of which the process accepts a wheel."""
        if process.fault:
            return frozenset()
        key = (process.os, process.arch, process.reported_macos or process.macos, process.python)
        if key not in self._seen:
            self._seen[key] = frozenset().union(
                *(
                    versions
                    for platform, by_python in self._groups.items()
                    if _platform_fits(platform, *key[:3])
                    for (tag, requires), versions in by_python.items()
                    if python_accepts(process.python, tag, requires)
                )
            )
        return self._seen[key]

    def pythons(self, versions: frozenset[Version], process: InstallerHost) -> list[Minor]:
        """The Pythons with which the process could install one of the versions."""
        return [py for py in ALL_PYTHONS if versions & self.offered(replace(process, python=py))]

    def for_platform(self, process: InstallerHost) -> frozenset[Version]:
        """The releases for the process's platform, on any Python and macOS."""
        return frozenset().union(
            *(
                versions
                for platform, by_python in self._groups.items()
                if _platform_fits(platform, process.os, process.arch, None)
                for versions in by_python.values()
            )
        )


@cache
def shipped_catalog(project: str) -> Catalog:
    return Catalog(load_inventory().wheels(project))


def newest(versions: Iterable[Version]) -> Version:
    """As installers choose: a pre-release only if there is nothing else."""
    return max(versions, key=lambda version: (not version.is_prerelease, version))


@cache
def _platform_fits(tag: str, os: str, arch: Arch, macos: Minor | None) -> bool:
    if os == "windows":
        return tag in ("any", "win_amd64")
    if os == "linux":  # a log does not tell its glibc
        tag = re.sub(r"manylinux_2_\d+", "manylinux2014", tag)
    return platform_accepts(Target.of(f"{os}-{arch}").platform, macos, tag)
