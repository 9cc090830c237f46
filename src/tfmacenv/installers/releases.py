"""A project's releases on the user's indexes: their dates, and which of them have wheels."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pypi_simple import DistributionPackage

from tfmacenv.installers.engine import Artifact, scratch
from tfmacenv.installers.index import Index, as_artifact, as_wheel
from tfmacenv.installers.sdist import declared_requirements
from tfmacenv.matrix.inventory import Wheel
from tfmacenv.matrix.pair import parse_version
from tfmacenv.matrix.tags import python_accepts
from tfmacenv.target import Minor, Target


@dataclass
class Release:
    version: Version
    files: list[DistributionPackage] = field(default_factory=list)

    @property
    def uploaded(self) -> datetime | None:
        """None if the index does not say, as private ones often do not."""
        return min(filter(None, (file.upload_time for file in self.files)), default=None)

    @property
    def requires_python(self) -> str:
        return next(filter(None, (file.requires_python for file in self.files)), "")

    @property
    def sdist(self) -> Artifact | None:
        return next((as_artifact(f) for f in self.files if f.package_type == "sdist"), None)

    @cached_property
    def wheels(self) -> list[Wheel]:
        return list(filter(None, map(as_wheel, self.files)))

    def has_wheel(self, target: Target) -> bool:
        return any(wheel.fits(target) for wheel in self.wheels)

    def allows(self, python: Minor) -> bool:
        return python_accepts(python, "py3-none", self.requires_python)


class Releases:
    """Reads each project's page, and each file, at most once."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._projects: dict[str, list[Release]] = {}
        self._requirements: dict[str, tuple[str, ...]] = {}

    def of(self, name: str, limit: SpecifierSet | None = None) -> list[Release]:
        """The releases that an installer would consider under this limit, oldest first."""
        if name not in self._projects:
            found: dict[Version, Release] = {}
            for file in self.index.files(name):
                if not file.is_yanked and (version := parse_version(file.version or "")):
                    found.setdefault(version, Release(version)).files.append(file)
            self._projects[name] = sorted(found.values(), key=lambda release: release.version)
        releases = self._projects[name]
        allowed = set((limit or SpecifierSet()).filter(release.version for release in releases))
        return [release for release in releases if release.version in allowed]

    def find(self, name: str, version: object) -> Release | None:
        return next(iter(self.of(name, SpecifierSet(f"=={version}"))), None)

    def requirements(self, file: Artifact) -> tuple[str, ...]:
        """What a wheel or a source archive declares. None of its code is run."""
        if file.url not in self._requirements:
            with scratch() as folder:
                path = folder / ("file.tar.gz" if file.filename.endswith(".gz") else "file.zip")
                self.index.download(file.url, path, file.sha256)
                self._requirements[file.url] = declared_requirements(path)
        return self._requirements[file.url]
