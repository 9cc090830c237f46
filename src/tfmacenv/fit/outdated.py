"""Which of the user's packages resolved to less than their newest release."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.errors import InstallError
from tfmacenv.installers.solve import Solution
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import PYTHONS

if TYPE_CHECKING:  # slow to import
    from tfmacenv.installers.releases import Release, Releases

# A release is old once the newest is this much later, or twice that if it needs a newer Python.
CURRENT_FOR = timedelta(days=365)


class Standing(NamedTuple):
    """How the release that was taken compares with those that the user's lines allow."""

    name: str
    taken: Version
    newest: Release
    oldest_current: Version

    @property
    def is_old(self) -> bool:
        return self.taken < self.oldest_current

    @property
    def is_behind(self) -> bool:
        return self.is_old or _series(self.taken) < _series(self.newest.version)

    @property
    def floor(self) -> Requirement:
        return Requirement(f"{self.name}>={self.oldest_current.public}")


def standings(
    plan: Plan, solution: Solution, releases: Releases, kept: Mapping[str, str]
) -> list[Standing]:
    """The standing of each package that the user asked for, and that neither they nor we pin."""
    asked = {line.name for line in plan.requirements} - {line.name for line in plan.locked}
    taken = {
        package.name: Version(package.version)
        for package in solution.packages
        if package.name in asked and package.name not in plan.pins and not package.source
        if kept.get(package.name) != package.version and package.name not in solution.kept
    }

    installed = {each.name: Version(each.version) for each in plan.installed}

    def standing(name: str) -> Standing | None:
        limit = plan.limit_on(name, *plan.constraints, *solution.holds)
        if (own := installed.get(name)) and plan.limit_on(name).contains(own, prereleases=True):
            if taken[name] >= own:
                return None
            limit &= f"<={own.public}"  # the user was content with that one
        if any(part.operator == "==" and "*" not in part.version for part in limit):
            return None
        with suppress(InstallError):  # the installer may have a login that we lack
            allowed = [r for r in releases.of(name, limit) if not r.version.is_prerelease]
            return _standing(name, taken[name], allowed, plan) if allowed else None
        return None

    return list(filter(None, in_parallel(standing, taken)))


def _standing(name: str, taken: Version, allowed: list[Release], plan: Plan) -> Standing:
    python, newest = plan.target.python, allowed[-1]
    assert python
    # The newest that does not need a newer Python. An older Python is worth moving to.
    older = [each for each in PYTHONS if each <= python]
    here = next((r for r in reversed(allowed) if any(map(r.allows, older))), newest)
    current = (
        release.version
        for release in allowed
        if _recent(release, here, CURRENT_FOR) and _recent(release, newest, 2 * CURRENT_FOR)
    )
    return Standing(name, taken, newest, next(current, newest.version))


def _recent(release: Release, newest: Release, period: timedelta) -> bool:
    if release.uploaded and newest.uploaded:
        # A late fix to an old major version does not make that current.
        near = newest.version.major - release.version.major <= 1
        return near and newest.uploaded - release.uploaded <= period
    return _series(release.version) == _series(newest.version)


def _series(version: Version) -> tuple[int, int]:
    return version.major, version.minor
