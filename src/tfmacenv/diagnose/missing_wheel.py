"""Findings for a requirement that was not met, ranked over the processes that could have failed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tfmacenv.diagnose.availability import (
    ALL_PYTHONS,
    Catalog,
    InstallerHost,
    newest,
    shipped_catalog,
)
from tfmacenv.diagnose.candidates import candidate_weights
from tfmacenv.diagnose.facts import LogFacts
from tfmacenv.diagnose.remedies import adding, native, usual_fixes, wheel_fixes
from tfmacenv.diagnose.replay import Reason, Replay
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding, Fix, Shell
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import PartialTarget, Target, dotted, span

_WORTH_NAMING = 0.2  # of the likeliest cause's weight
_NEGLIGIBLE = 0.02
_CONTRADICTED = 3e-5  # of the likeliest process: the log itself rules such a one out
_MOST = 3


@dataclass(frozen=True)
class DiagnosisContext:
    """All that is known besides the requirement."""

    clues: LogFacts
    given: PartialTarget
    catalogs: Callable[[str], Catalog] = shipped_catalog

    @cached_property
    def suspects(self) -> dict[InstallerHost, float]:
        return candidate_weights(self.clues, self.given)

    @cached_property
    def likeliest(self) -> InstallerHost:
        return _by_weight(self.suspects)[0]

    @property
    def usual_target(self) -> Target | None:
        return self.target(self.likeliest)

    def target(self, process: InstallerHost) -> Target | None:
        """The machine that a fix is for: the user's own, as far as it is known."""
        found, given = native(process), self.given
        if given.os == "macos" and not (found and found.is_mac):  # from a container or CI
            hardware = given.hardware or "arm64"
            found = Target("macos", hardware, hardware, given.python)
        if found is None:
            return None
        return replace(found, macos=given.macos or found.macos, metal_gpu=given.metal_gpu)


def explain_unmet(demand: UnmetRequirement, scene: DiagnosisContext) -> list[Finding]:
    """The likeliest cause first, then as warnings the others that the facts allow."""
    if demand.conda:
        return _conda(demand, scene)
    if demand.name in load_signatures().wrong_names:
        return [misnamed(demand, scene)]
    replay = Replay(demand, scene.catalogs)
    if not replay.catalog.releases and not replay.catalog.live:
        return []
    if demand.unpublished and not demand.specifier and replay.catalog.releases:
        summary = f"{demand.name} has no release of the version that was asked for."
        return [_plain(Reason("version-not-published", summary), demand, scene)]
    if outside := _outside_requires_python(demand, scene):
        return [outside]
    plausible = scene.suspects[scene.likeliest] * _WORTH_NAMING
    if demand.doubtful and any(
        replay.installs(process) for process, w in scene.suspects.items() if w >= plausible
    ):
        return []
    if demand.any_platform:
        scene = replace(scene, clues=replace(scene.clues, os=None))
    ranked = _rank(replay, scene)
    if not ranked:
        return []
    (process, reasons), rivals = ranked[0], ranked[1:]
    findings = [_finding(reason, replay, process, scene) for reason in reasons]
    findings[0] = replace(findings[0], evidence=tuple(_evidence(replay, process, scene)))
    findings[1:] = [replace(finding, severity="warning") for finding in findings[1:]]
    rivals = [(other, why) for other, why in rivals if why[0].cause not in {f.id for f in findings}]
    guessed = False
    if reasons[0].python:  # the Python is at fault, which is certain if we know which it was
        stated = scene.clues.python.value if scene.clues.python else None
        guessed = process.python not in (stated, scene.given.python)
        rivals = rivals if guessed else []
    for other, (reason, *_) in rivals:
        rival = _finding(reason, replay, other, scene)
        summary = f"Or, less likely: {rival.summary}"
        findings.append(replace(rival, severity="warning", summary=summary))
    if rivals or (guessed and not demand.offered):
        check = _telling_apart([reasons[0].cause, *(why[0].cause for _, why in rivals)])
        findings[0] = _hedged(findings[0], check)
    return findings


def _hedged(finding: Finding, check: Fix) -> Finding:
    return replace(finding, summary=f"Most likely: {finding.summary}", fix=(check, *finding.fix))


def judge_requirement(demand: UnmetRequirement, scene: DiagnosisContext) -> list[Finding]:
    """Whether it installs, when there is no log and so no sign that it failed."""
    if demand.name in load_signatures().wrong_names:
        return [misnamed(demand, scene)]
    replay, process = Replay(demand, scene.catalogs), scene.likeliest
    pythons = replay.catalog.pythons(replay.wanted, process)
    if pythons and not scene.given.python:
        process = replace(process, python=pythons[-1])
    if found := replay.installs(process):
        version = newest(found)
        pythons = replay.catalog.pythons(frozenset([version]), process)
        summary = f"{demand.name} {version} has a wheel for {process}."
        evidence = f"On {process.place} it has wheels for Python {span(pythons)}."
        return [Finding("wheel-available", "info", summary, (evidence,))]
    if buildable := replay.wanted & replay.catalog.sources:
        summary = f"{demand.name} {newest(buildable)} has no wheel for {process}, only its source."
        return [Finding("source-build-needed", "warning", summary)]
    return [_finding(reason, replay, process, scene) for reason in replay.reasons(process)]


def misnamed(demand: UnmetRequirement, scene: DiagnosisContext, why: str = "") -> Finding:
    summary = why or load_signatures().wrong_names[demand.name].replace("{}", demand.name)
    return _plain(Reason("wrong-distribution-name", summary), demand, scene)


def _plain(reason: Reason, demand: UnmetRequirement, scene: DiagnosisContext) -> Finding:
    cause = load_signatures().causes[reason.cause]
    fixes = wheel_fixes(cause, reason, demand, None, scene.usual_target)
    evidence = (demand.source,) if demand.source else ()
    return Finding(cause.id, "error", reason.summary, evidence, tuple(fixes), cause.advice)


def _outside_requires_python(demand: UnmetRequirement, scene: DiagnosisContext) -> Finding | None:
    """The installer named no release, but did name the Pythons that it needs."""
    python = scene.clues.python.value if scene.clues.python else scene.given.python
    if demand.specifier or not demand.pythons or not python:
        return None
    allowed = [py for py in ALL_PYTHONS if f"{dotted(py)}.99" in demand.pythons]
    if not allowed or python in allowed:
        return None
    cause = "python-too-old" if python < allowed[0] else "python-too-new"
    summary = f"This {demand.name} needs Python {demand.pythons}, not {dotted(python)}."
    found = _plain(Reason(cause, summary), demand, scene)
    nearest = min(allowed, key=lambda py: abs(py[1] - 12))
    target = scene.usual_target
    return replace(found, fix=tuple(usual_fixes(target and replace(target, python=nearest))))


def _conda(demand: UnmetRequirement, scene: DiagnosisContext) -> list[Finding]:
    """conda's channels are not in the inventory, but the platform that it searched says enough."""
    process, name = scene.likeliest, demand.name
    for_mac = name in ("tensorflow-deps", "tensorflow-macos", PLUGIN)
    rosetta = Reason(
        "rosetta-python",
        f"This is conda for Intel, under Rosetta: it searches osx-64, which has no {name}.",
    )
    if process.os != "macos":
        summary = f"{name} exists only for macOS, and this ran on {process.os.capitalize()}."
        return [_plain(Reason("not-macos", summary), demand, scene)] if for_mac else []
    if name == "tensorflow-deps":  # it is only ever advised for Apple silicon, where it exists
        clues, given = scene.clues, scene.given
        arch = clues.arch.value if clues.arch else given.arch
        hardware = given.hardware or (clues.hardware.value if clues.hardware else None)
        if arch != "arm64" and hardware != "x86_64":
            found = _plain(rosetta, demand, replace(scene, given=replace(given, hardware="arm64")))
            if arch:
                return [found]
            check = Fix(Shell("conda config --show subdir channels"), "To make sure")
            rival = replace(misnamed(demand, scene), severity="warning")
            return [_hedged(found, check), rival]
    if name in load_signatures().wrong_names:
        return [misnamed(demand, scene)]
    if for_mac:
        return [misnamed(demand, scene, f"{name} is published for pip, not on conda's channels.")]
    if process.rosetta:
        return [_plain(rosetta, demand, scene)]
    return explain_unmet(replace(demand, conda=False, doubtful=True), scene)


def _rank(replay: Replay, scene: DiagnosisContext) -> list[tuple[InstallerHost, list[Reason]]]:
    """For each cause worth naming, the likeliest process that has it."""
    offered = replay.demand.offered
    least = 0 if offered else scene.suspects[scene.likeliest] * _CONTRADICTED
    failing = {
        process: weight * replay.list_similarity(process)
        for process, weight in scene.suspects.items()
        if weight > least
        and (process.fault != "index" or offered is not None)
        and not replay.installs(process)
    }
    totals: dict[str, float] = defaultdict(float)
    best: dict[str, tuple[InstallerHost, list[Reason]]] = {}
    floor = 0.0
    for process in _by_weight(failing):
        if failing[process] <= floor:
            break
        if reasons := replay.reasons(process):
            floor = floor or failing[process] * _NEGLIGIBLE
            totals[reasons[0].cause] += failing[process]
            best.setdefault(reasons[0].cause, (process, reasons))
    causes = sorted(totals, key=lambda cause: -totals[cause])[:_MOST]
    return [best[cause] for cause in causes if totals[cause] >= totals[causes[0]] * _WORTH_NAMING]


def _by_weight(weights: dict[InstallerHost, float]) -> list[InstallerHost]:
    """Among equals, the Python nearest to the newest that the plugin has."""
    return sorted(weights, key=lambda p: (-weights[p], p.python > (3, 12), abs(p.python[1] - 12)))


def _finding(
    reason: Reason, replay: Replay, process: InstallerHost, scene: DiagnosisContext
) -> Finding:
    cause, demand = load_signatures().causes[reason.cause], replay.demand
    with_gpu = {stack.tensorflow for stack in load_matrix().stacks if stack.metal}
    version = newest(replay.wanted & with_gpu or replay.wanted) if replay.wanted else None
    version = version if demand.specifier else None
    fixes = wheel_fixes(cause, reason, demand, version, scene.target(process))
    if reason.instead and reason.instead[1] in scene.catalogs(reason.instead[0]).offered(process):
        fixes.append(adding(scene.clues.installer, *reason.instead, label="In place"))
    return Finding(cause.id, "error", reason.summary, (), tuple(fixes), cause.advice)


def _evidence(replay: Replay, process: InstallerHost, scene: DiagnosisContext) -> Iterator[str]:
    demand, clues, given = replay.demand, scene.clues, scene.given
    yield demand.source
    if demand.offered and replay.list_similarity(process) == 1:
        alike = [
            other.python
            for other in scene.suspects
            if replace(other, python=process.python) == process
            and replay.list_similarity(other) == 1
        ]
        believed = process.reported_macos or process.macos
        macos = f" with macOS {dotted(believed)}" if believed and believed < (12, 0) else ""
        yield f"That is the list that Python {span(alike)} sees on {process.place}{macos}."
    shown = (clues.os if process.os != "macos" else None, clues.arch, clues.python, clues.macos)
    sources = [clue.source for clue in (*shown, clues.pip) if clue and clue.certain]
    for source in dict.fromkeys(sources):
        if not any(source != other and source in other for other in (demand.source, *sources)):
            yield f"The log also shows: {source}"
    if given.os == "macos" and process.os != "macos":
        yield "So the failing process was not on your Mac's own system: a container, or CI."
    elif given.python not in (None, process.python) or given.arch not in (None, process.arch):
        yield f"The failing process was {process}, which is not the Python that you described."


def _telling_apart(causes: list[str]) -> Fix:
    """One command whose output decides between the causes."""
    known = load_signatures().causes
    if {"rosetta-python", "intel-dropped"} == set(causes):
        return Fix(Shell("sysctl -n machdep.cpu.brand_string"), "Apple or Intel? To tell")
    checks = dict.fromkeys(known[cause].check for cause in causes if known[cause].check)
    return Fix(Shell("; ".join(checks)), "To make sure")
