"""One audit: ask the index once about each project, then judge."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import Version

from tfmacenv.audit.linker import Release, Verdicts, link_all, mac_releases
from tfmacenv.audit.links import judge_links
from tfmacenv.audit.wheels import Pin, judge_inventory, judge_pins, pinned
from tfmacenv.errors import InputError
from tfmacenv.findings import Check, CheckResult, Finding, Progress
from tfmacenv.installers.index import Index, as_wheel
from tfmacenv.matrix.inventory import PROJECTS, load_inventory
from tfmacenv.matrix.model import Matrix, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.target import Arch

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_FIRST_WITH_PLUGINS = Version("2.5")


@dataclass
class Audit:
    checks: list[Check] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    links: dict[Release, Verdicts] = field(default_factory=dict)

    def add(self, outcome: CheckResult) -> None:
        self.checks.append(outcome[0])
        self.findings += outcome[1]


def audit(
    matrix: Matrix,
    index: Index,
    progress: Progress,
    *,
    links: bool = False,
    tensorflow: str | None = None,
    arch: Arch | None = None,
) -> Audit:
    """`tensorflow` and `arch` narrow the pins and the links. The inventory is always whole."""

    def chosen(version: Version, its_arch: Arch) -> bool:
        return matches_prefix(tensorflow, version) and arch in (None, its_arch)

    rows = [row for row in matrix.stacks if chosen(row.tensorflow, row.arch)]
    pins = pinned(rows)
    projects = sorted({*PROJECTS, *(name for name, _ in pins)})
    files = {}
    for number, project in enumerate(projects, 1):
        progress(f"Asking the index about {project} ({number} of {len(projects)})")
        files[project] = index.files(project)
    wheels = {name: [w for w in map(as_wheel, some) if w] for name, some in files.items()}
    releases = mac_releases(file for name in (PLUGIN, *MAC_DISTRIBUTIONS) for file in files[name])
    wanted = [
        release
        for release in releases
        if release.distribution != PLUGIN
        and release.version >= _FIRST_WITH_PLUGINS
        and chosen(release.version, release.arch)
    ]
    if not rows and not wanted:
        raise InputError(
            f"Neither the matrix nor the index has TensorFlow {tensorflow} for {arch or 'Macs'}.",
            id="version-not-published",
        )

    result = Audit()
    result.add(judge_inventory(PROJECTS, load_inventory(), wheels))
    sdists = {pin for some in files.values() for pin in map(_sdist, some) if pin}
    result.add(judge_pins(pins, wheels, sdists))
    if links:
        result.links = link_all(index, releases, wanted, progress)
        result.add(judge_links(matrix, rows, result.links))
    else:
        result.checks.append(Check("links", "skipped", "Add --links to fetch and link the wheels."))
    return result


def _sdist(file: DistributionPackage) -> Pin | None:
    try:
        return None if file.package_type == "wheel" else parse_sdist_filename(file.filename)
    except (InvalidSdistFilename, ValueError):
        return None
