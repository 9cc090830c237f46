"""Every real wheel of TensorFlow and its plugin, and which of them a machine can install."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from tfmacenv.files import read_toml, shipped
from tfmacenv.matrix.tags import accepts
from tfmacenv.target import PYTHONS, Minor, Target

PROJECTS = (
    "tensorflow",
    "tensorflow-macos",
    "tensorflow-cpu",
    "tensorflow-metal",
    "tensorflow-text",
    "tensorflow-addons",
    "tensorflow-io",
    "tensorflow-io-gcs-filesystem",
)


@dataclass(frozen=True)
class Wheel:
    project: str
    version: Version
    python: str  # interpreter and ABI tags: "cp312-cp312"
    platform: str  # as in the file's name, so possibly several joined by dots
    requires_python: str = ""
    stub: bool = False  # holds no code, and requires the distribution that does
    yanked: bool = False

    def fits(self, target: Target) -> bool:
        return accepts(target, self.python, self.platform, self.requires_python)


class Inventory:
    """The shipped wheels, read a project at a time. `wheels` replaces their projects' ones."""

    def __init__(self, wheels: Iterable[Wheel] = ()) -> None:
        self._given: dict[str, list[Wheel]] = {}
        for wheel in wheels:
            self._given.setdefault(wheel.project, []).append(wheel)

    def wheels(self, project: str) -> tuple[Wheel, ...]:
        """Oldest release first; none for a project that is not in the inventory."""
        if project in self._given:
            return tuple(sorted(self._given[project], key=lambda wheel: wheel.version))
        return _shipped(project) if project in PROJECTS else ()

    def release(self, project: str, version: Version) -> tuple[Wheel, ...]:
        if project in self._given:
            return tuple(wheel for wheel in self._given[project] if wheel.version == version)
        return _by_version(project).get(version, ()) if project in PROJECTS else ()

    def versions(self, project: str, target: Target | None = None) -> list[Version]:
        """The releases that are not yanked, oldest first: all, or those the target can install."""
        return sorted(
            {
                wheel.version
                for wheel in self.wheels(project)
                if not wheel.yanked and (target is None or wheel.fits(target))
            }
        )

    def wheel(self, project: str, version: Version, target: Target) -> Wheel | None:
        return next((wheel for wheel in self.release(project, version) if wheel.fits(target)), None)

    def pythons(self, project: str, version: Version, platform: str) -> list[Minor]:
        return [py for py in PYTHONS if self.wheel(project, version, Target.of(platform, py))]


def load_inventory() -> Inventory:
    return Inventory()


@cache
def _shipped(project: str) -> tuple[Wheel, ...]:
    document = read_toml(shipped(f"generated/inventory/{project}.toml"), "inventory")
    wheels = []
    for row in document["wheels"]:
        version = Version(row["version"])
        rest = (row.get("requires", ""), row.get("stub", False), row.get("yanked", False))
        wheels += [
            Wheel(project, version, py, row["platform"], *rest) for py in row["python"].split()
        ]
    return tuple(wheels)


@cache
def _by_version(project: str) -> dict[Version, tuple[Wheel, ...]]:
    releases: dict[Version, list[Wheel]] = {}
    for wheel in _shipped(project):
        releases.setdefault(wheel.version, []).append(wheel)
    return {version: tuple(wheels) for version, wheels in releases.items()}
