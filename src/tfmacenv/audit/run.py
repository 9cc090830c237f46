"""Runs an audit: lists each project on the index once, then runs the checks."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from packaging.utils import parse_sdist_filename
from packaging.version import Version
from pypi_simple import DistributionPackage

from tfmacenv.audit.linker import Release, link_all, mac_releases
from tfmacenv.audit.links import evidence_toml, is_evidence, judge_links
from tfmacenv.audit.wheels import Listings, Pin, collect_pins, judge_inventory, judge_pins
from tfmacenv.errors import InputError
from tfmacenv.findings import Check, Finding, Progress, skipped
from tfmacenv.installers.index import Index, as_wheel
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.matrix import inventory
from tfmacenv.matrix.inventory import PROJECTS
from tfmacenv.matrix.model import Matrix, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.outputs import OutputFile
from tfmacenv.target import Arch

_Files = dict[str, list[DistributionPackage]]  # by project


@dataclass(frozen=True)
class AuditResult:
    checks: list[Check]
    findings: list[Finding]
    written: Path | None  # the evidence file, if it was written


def audit(
    matrix: Matrix,
    progress: Progress,
    links: bool,
    tensorflow: str | None,
    arch: Arch | None,
    write: Path | None,
) -> AuditResult:
    """Check the inventory, the pins and the links. `tensorflow` and `arch` limit the last two."""
    output = write and OutputFile(write, "a file of link evidence", is_evidence)
    if output:
        output.check()

    def chosen(version: Version, its_arch: Arch) -> bool:
        return matches_prefix(tensorflow, version) and arch in (None, its_arch)

    rows = [row for row in matrix.stacks if chosen(row.tensorflow, row.arch)]
    pins = collect_pins(rows)
    index = Index(read_settings())
    files = _list_files(index, pins, progress)
    releases = mac_releases(file for name in (PLUGIN, *MAC_DISTRIBUTIONS) for file in files[name])
    wanted = [r for r in releases if _loads_plugins(r) and chosen(r.version, r.arch)]
    if not rows and not wanted:
        raise InputError(
            f"Neither the matrix nor the index has TensorFlow {tensorflow} for {arch or 'Macs'}.",
            id="version-not-published",
        )

    wheels, sdists = _wheels_and_sdists(files)
    shipped = {project: inventory.wheels(project) for project in PROJECTS}
    wheel_check, about_wheels = judge_inventory(shipped, wheels)
    pin_check, about_pins = judge_pins(pins, wheels, sdists)
    link_check, about_links = skipped("links", "Add --links to fetch and link the wheels.")
    written = None
    if links:
        results = link_all(index, releases, wanted, progress)
        link_check, about_links = judge_links(matrix, rows, results)
        # Writing the results of an incomplete index would drop rows from the evidence.
        if output and all(finding.id != "links-unchecked" for finding in about_links):
            output.write(evidence_toml(results))
            written, about_links = write, [f for f in about_links if f.id != "links-unrecorded"]
    findings = [*about_wheels, *about_pins, *about_links]
    return AuditResult([wheel_check, pin_check, link_check], findings, written)


def _loads_plugins(release: Release) -> bool:
    return release.distribution != PLUGIN and release.version >= Version("2.5")


def _list_files(index: Index, pins: Iterable[Pin], progress: Progress) -> _Files:
    projects, files = sorted({*PROJECTS, *(name for name, _ in pins)}), {}
    for number, project in enumerate(projects, 1):
        progress(f"Asking the index about {project} ({number} of {len(projects)})")
        files[project] = index.files(project)
    return files


def _wheels_and_sdists(files: _Files) -> tuple[Listings, set[Pin]]:
    sdists: set[Pin] = set()
    for file in chain.from_iterable(files.values()):
        with suppress(ValueError):  # not the name of an sdist
            sdists.add(parse_sdist_filename(file.filename))
    return {name: list(filter(None, map(as_wheel, some))) for name, some in files.items()}, sdists
