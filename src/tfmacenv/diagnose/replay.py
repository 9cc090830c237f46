"""Why a requirement found no wheel: the smallest change that would make it install."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from packaging.version import Version

from tfmacenv.diagnose.availability import Catalog, InstallerHost, newest
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.target import Minor, dotted, span

_MACOS_MAJORS = (11, 12, 13, 14, 15, 26)
_FIRST_NATIVE_PYTHON = (3, 8)


@dataclass(frozen=True)
class Reason:
    cause: str
    summary: str
    python: Minor | None = None  # with which it would install
    instead: tuple[str, Version] | None = field(default=None, compare=False)  # a release that would


class Replay:
    """One requirement, tried on any process."""

    def __init__(self, demand: UnmetRequirement, catalogs: Callable[[str], Catalog]) -> None:
        self.demand = demand
        self._catalogs = catalogs
        self._project = catalogs(demand.name)
        self.catalog = Catalog([demand.wheel]) if demand.wheel else self._project
        self.wanted = self.catalog.matching(demand.specifier)
        pinned = len(self.wanted) == 1 and demand.specifier
        self._what = f"{demand.name} {min(self.wanted)}" if pinned else str(demand)
        if demand.wheel:
            self._what = f"This wheel of {self._what}"
        self._lacks = f"{self._what} {'is not' if demand.wheel else 'has no wheel'} for"

    def installs(self, process: InstallerHost) -> frozenset[Version]:
        return self.wanted & self.catalog.offered(process)

    def list_similarity(self, process: InstallerHost) -> float:
        """How well the process would print pip's list of versions: 1 if exactly."""
        listed = self.demand.offered
        if listed is None:
            return 1
        catalog = self.catalog
        seen = (catalog.offered(process) | catalog.sources) - catalog.yanked
        if not listed or not seen:
            return float(not listed and not seen)
        # Whether pre-releases are listed depends on pip's version.
        ours = {version for version in seen if not version.is_prerelease}
        theirs = {version for version in listed & catalog.releases if not version.is_prerelease}
        last = max(listed)
        since = {version for version in ours if version > last}  # perhaps published after the log
        differences = len((ours - since) ^ theirs)
        return (0.003 if since else 1) * (0.002 * 0.5**differences if differences else 1)

    def reasons(self, process: InstallerHost) -> list[Reason]:
        """Why it fails on this process, the main reason first. Empty if it installs."""
        if self.installs(process):
            return []
        if process.os != "macos" and self.catalog.mac_only:
            system = process.os.capitalize()
            summary = f"{self.demand.name} exists only for macOS, and this ran on {system}."
            return [Reason("not-macos", summary)]
        if not self.wanted:
            return self._unpublished(process)
        sound = process.without_faults
        rosetta = [Reason("rosetta-python", self._rosetta())] if process.rosetta else []
        native = replace(sound, arch=sound.hardware)
        if process.fault == "index":
            summary = f"The package index listed no {self.demand.name}, though it has a wheel."
            return [Reason("index-unreachable", summary)] if self.installs(sound) else []
        if rosetta and self.installs(native):
            return rosetta
        if self.installs(sound):
            return [self._deceived(process)]
        if rosetta and not self.wanted & self.catalog.for_platform(sound):
            ever = self.wanted & self.catalog.for_platform(native)
            return [*rosetta, *self.reasons(native)] if ever else self.reasons(native) + rosetta
        return self._missing(sound) + rosetta

    def _rosetta(self) -> str:
        return (
            "This is an Intel Python running under Rosetta, so it cannot install the Apple silicon "
            f"wheels of {self.demand.name}."
        )

    def _deceived(self, process: InstallerHost) -> Reason:
        if process.reported_macos:
            return Reason(
                "macos-version-compat",
                f"The installer takes this Mac for macOS {dotted(process.reported_macos)}, so it refuses "
                f"the wheels of {self.demand.name}, which are tagged for a later macOS.",
            )
        return Reason(
            "pip-too-old",
            f"This pip is too old to recognise the wheels of {self.demand.name} on this system.",
        )

    def _unpublished(self, process: InstallerHost) -> list[Reason]:
        name, releases = self.demand.name, self.catalog.releases
        if not releases:
            summary = f"The package index has no project named {name}."
            return [Reason("wrong-distribution-name", summary)]
        fitting = self.catalog.offered(process.without_faults) - self.catalog.yanked
        near = [version for version in fitting if version.release[:2] == self._asked_minor()]
        note = " The plugin has its own numbering, not TensorFlow's." if name == PLUGIN else ""
        absent = Reason(
            "version-not-published",
            f"No release of {name} matches {self.demand.specifier}; they run from "
            f"{min(releases)} to {newest(releases)}.{note}",
            instead=(name, newest(near)) if near else None,
        )
        if name != "tensorflow-macos" or not (
            theirs := self._catalogs("tensorflow").matching(self.demand.specifier)
        ):
            return [absent]
        if (process.hardware, process.arch) == ("x86_64", "x86_64") and min(theirs) > max(releases):
            return [absent]
        return [
            *self._misnamed(replace(process.without_faults, arch=process.hardware), theirs),
            absent,
        ]

    def _asked_minor(self) -> tuple[int, ...]:
        for clause in self.demand.specifier:
            if clause.operator in ("==", "~="):
                return Version(clause.version.removesuffix(".*")).release[:2]
        return ()

    def _missing(self, process: InstallerHost) -> list[Reason]:
        """A sound installer, a published release, and still no wheel."""
        pythons = self.catalog.pythons(self.wanted, replace(process, macos=None))
        if pythons and process.macos:
            # If no Python would do on this macOS, it is the cause whatever else is wrong too.
            stuck = not self.catalog.pythons(self.wanted, process)
            for later in (replace(process, macos=(major, 0)) for major in _MACOS_MAJORS):
                if self.installs(later) or (stuck and self.catalog.pythons(self.wanted, later)):
                    assert later.macos
                    # The plugin's tags understate what it needs.
                    needed = max(later.macos[0], 12 if self.demand.name == PLUGIN else 0)
                    summary = (
                        f"{self._what} needs macOS {needed} or later, and this is macOS "
                        f"{dotted(process.macos)}."
                    )
                    return [Reason("macos-too-old", summary)]
        if pythons:
            return self._other_python(process, pythons)
        if process.os != "macos":
            return [Reason("not-macos", f"{self._lacks} {process.place}.")]
        if process.arch == "arm64" and (misnamed := self._misnamed(process, self.wanted)):
            return misnamed
        built = self._project.for_platform(process) - self._project.yanked
        if process.arch == "x86_64" and built and min(self.wanted) > max(built):
            last = newest(built)
            summary = f"{self._lacks} Intel Macs, whose builds end at {last}."
            return [Reason("intel-dropped", summary, instead=(self.demand.name, last))]
        later_ones = [version for version in built if version > max(self.wanted)]
        start = min(later_ones, key=lambda v: (v.is_prerelease, v)) if later_ones else None
        return [
            Reason(
                "no-wheel-for-python-on-arch",
                f"{self._what} was not built for {process.place}."
                + (f" The next release that was is {start}." if start else ""),
                instead=(self.demand.name, start) if start else None,
            )
        ]

    def _other_python(self, process: InstallerHost, pythons: list[Minor]) -> list[Reason]:
        python, listed = process.python, span([py for py in pythons if py[0] == 3] or pythons)
        best = max(py for py in pythons if py <= (3, 12) or py == pythons[0])
        lacks = f"{self._lacks} Python {dotted(python)}"
        by_age = []
        if not pythons[0] < python < pythons[-1]:
            cause = "python-too-new" if python > pythons[-1] else "python-too-old"
            by_age = [Reason(cause, f"{lacks}. It supports {listed}.", best)]
        other = replace(process, arch="x86_64" if process.arch == "arm64" else "arm64", macos=None)
        only_here = (
            process.os == "macos" and python >= _FIRST_NATIVE_PYTHON and self.installs(other)
        )
        if by_age and not only_here:
            return by_age
        summary = f"{lacks} on {process.place}, where it supports {listed}."
        if by_age and process.arch == "x86_64":
            last = max(self._project.for_platform(process))
            if min(self.installs(other)) > last:
                return [replace(by_age[0], summary=f"{summary} Intel builds end at {last}.")]
        return [Reason("no-wheel-for-python-on-arch", summary, best)]

    def _misnamed(self, process: InstallerHost, wanted: frozenset[Version]) -> list[Reason]:
        """The same TensorFlow, or a patch of it, may be published under another name."""
        name = self.demand.name
        if name not in (*MAC_DISTRIBUTIONS, "tensorflow-cpu") or self.demand.wheel:
            return []
        minors = {version.release[:2] for version in wanted}
        for other in (candidate for candidate in MAC_DISTRIBUTIONS if candidate != name):
            catalog = self._catalogs(other)
            found = catalog.for_platform(process) - catalog.yanked
            found = found & wanted or frozenset(v for v in found if v.release[:2] in minors)
            if found:
                version = newest(found & catalog.offered(process) or found)
                summary = (
                    f"For {process.place}, TensorFlow {version.major}.{version.minor} is published "
                    f"as {other}, not as {name}."
                )
                return [Reason("wrong-distribution-name", summary, instead=(other, version))]
        return []
