"""Every real wheel of TensorFlow and its plugin, and which of them a machine can install."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from tfmacenv.files import read_generated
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
    """The shipped list of wheels. A project's file is read when it is first needed."""

    def wheels(self, project: str) -> tuple[Wheel, ...]:
        """The project's wheels, oldest release first. Empty if it is not in the inventory."""
        return tuple(wheel for release in _releases(project).values() for wheel in release)

    def release(self, project: str, version: Version) -> tuple[Wheel, ...]:
        return tuple(_releases(project).get(version, ()))

    def versions(self, project: str, target: Target | None = None) -> list[Version]:
        """The releases that are not yanked, oldest first: all, or those the target can install."""
        wheels = [wheel for wheel in self.wheels(project) if not wheel.yanked]
        return sorted({wheel.version for wheel in wheels if target is None or wheel.fits(target)})

    def wheel(self, project: str, version: Version, target: Target) -> Wheel | None:
        return next((wheel for wheel in self.release(project, version) if wheel.fits(target)), None)

    def pythons(self, project: str, version: Version, platform: str) -> list[Minor]:
        return [py for py in PYTHONS if self.wheel(project, version, Target.of(platform, py))]


def load_inventory() -> Inventory:
    return Inventory()


@cache
def _releases(project: str) -> dict[Version, list[Wheel]]:
    releases: dict[Version, list[Wheel]] = {}
    for row in read_generated(f"inventory/{project}")["wheels"] if project in PROJECTS else ():
        version = Version(row["version"])
        rest = (row.get("requires", ""), row.get("stub", False), row.get("yanked", False))
        releases.setdefault(version, []).extend(
            Wheel(project, version, py, row["platform"], *rest) for py in row["python"].split()
        )
    return releases
