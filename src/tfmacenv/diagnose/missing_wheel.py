"""Findings for a requirement that was not met, ranked over the hosts that could have failed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tfmacenv.diagnose.availability import ALL_PYTHONS, InstallerHost, newest
from tfmacenv.diagnose.candidates import DiagnosisContext, by_weight
from tfmacenv.diagnose.facts import value_of
from tfmacenv.diagnose.remedies import CreateFixes, finding_for, install_fix, wheel_fixes
from tfmacenv.diagnose.replay import Reason, Replay, only_for_macos
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding, Fix, Shell
from tfmacenv.matrix.load import usual_python
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import dotted, span

# Fractions of the highest weight.
_PLAUSIBLE = 0.2
_NEGLIGIBLE = 0.02
_CONTRADICTED = 3e-5  # a host this unlikely disagrees with a fact in the log
_MAX_CAUSES = 3


def explain_unmet(unmet: UnmetRequirement, context: DiagnosisContext) -> list[Finding]:
    """Return the likeliest cause as an error, and other possible causes as warnings."""
    if unmet.conda:
        return _explain_conda(unmet, context)
    if unmet.name in load_signatures().wrong_names:
        return [wrong_name(unmet, context)]
    replay = Replay(unmet, context.catalogs)
    if not replay.catalog.releases and not replay.catalog.live:
        return []
    if unmet.unpublished and not unmet.specifier and replay.catalog.releases:
        summary = f"{unmet.name} has no release of the version that was asked for."
        return [_finding(Reason("version-not-published", summary), unmet, context)]
    if outside := _outside_requires_python(unmet, context):
        return [outside]
    if unmet.doubtful:
        least = context.weights[context.likeliest] * _PLAUSIBLE
        if any(replay.installs(host) for host, w in context.weights.items() if w >= least):
            return []
    if unmet.any_platform:
        context = replace(context, facts=replace(context.facts, os=None))
    return _ranked_findings(replay, context)


def judge_requirement(unmet: UnmetRequirement, context: DiagnosisContext) -> list[Finding]:
    """Say whether a requirement installs, and if not, why. It needs no log."""
    if unmet.name in load_signatures().wrong_names:
        return [wrong_name(unmet, context)]
    replay, host = Replay(unmet, context.catalogs), context.likeliest
    pythons = replay.catalog.pythons(replay.wanted, host)
    if pythons and not context.given.python:
        host = host._replace(python=pythons[-1])
    if found := replay.installs(host):
        version = newest(found)
        pythons = replay.catalog.pythons(frozenset([version]), host)
        summary = f"{unmet.name} {version} has a wheel for {host}."
        evidence = f"On {host.place} it has wheels for Python {span(pythons)}."
        return [Finding("wheel-available", "info", summary, (evidence,))]
    if buildable := replay.wanted & replay.catalog.sources:
        summary = f"{unmet.name} {newest(buildable)} has no wheel for {host}, only its source."
        return [Finding("source-build-needed", "warning", summary)]
    return [_replayed_finding(reason, replay, host, context) for reason in replay.reasons(host)]


def wrong_name(unmet: UnmetRequirement, context: DiagnosisContext, why: str = "") -> Finding:
    """Return the finding for a package that is not the one to install on a Mac."""
    summary = why or load_signatures().wrong_names[unmet.name].replace("{}", unmet.name)
    return _finding(Reason("wrong-distribution-name", summary), unmet, context)


def _finding(reason: Reason, unmet: UnmetRequirement, context: DiagnosisContext) -> Finding:
    fixes = wheel_fixes(CreateFixes.of(context), reason, unmet)
    return finding_for(context, reason.cause, reason.summary, unmet.source, fix=fixes)


def _replayed_finding(
    reason: Reason, replay: Replay, host: InstallerHost, context: DiagnosisContext
) -> Finding:
    """Return the finding for one host, with fixes that keep the requested release."""
    version = None
    if replay.wanted and replay.unmet.specifier:
        with_gpu = {stack.tensorflow for stack in context.matrix.stacks if stack.metal}
        version = newest(replay.wanted & with_gpu or replay.wanted)
    create = CreateFixes(context, context.fix_target(host))
    fixes = wheel_fixes(create, reason, replay.unmet, version)
    if reason.instead and reason.instead[1] in context.catalogs(reason.instead[0]).offered(host):
        fixes.append(install_fix(context.facts.installer, *reason.instead, label="In place"))
    return finding_for(context, reason.cause, reason.summary, fix=fixes)


def _outside_requires_python(unmet: UnmetRequirement, context: DiagnosisContext) -> Finding | None:
    """Explain a message that names the Pythons that a package needs, but no release."""
    python = context.python
    if unmet.specifier or not unmet.pythons or not python:
        return None
    allowed = [py for py in ALL_PYTHONS if f"{dotted(py)}.99" in unmet.pythons]
    if not allowed or python in allowed:
        return None
    cause = "python-too-old" if python < allowed[0] else "python-too-new"
    summary = f"This {unmet.name} needs Python {unmet.pythons}, not {dotted(python)}."
    nearest = min(allowed, key=lambda py: abs(py[1] - usual_python()[1]))
    target = context.fix_target()
    create = CreateFixes(context, target and replace(target, python=nearest))
    return finding_for(context, cause, summary, unmet.source, fix=create.nearest())


def _explain_conda(unmet: UnmetRequirement, context: DiagnosisContext) -> list[Finding]:
    """Explain from the platform that conda searched: we have no list of its channels."""
    host, name, given = context.likeliest, unmet.name, context.given
    for_mac = name in ("tensorflow-deps", "tensorflow-macos", PLUGIN)
    rosetta = Reason(
        "rosetta-python",
        f"This is conda for Intel, under Rosetta: it searches osx-64, which has no {name}.",
    )
    if host.os != "macos":
        return [_finding(only_for_macos(name, host), unmet, context)] if for_mac else []
    arch = value_of(context.facts.arch) or given.arch
    hardware = given.hardware or value_of(context.facts.hardware)
    # Guides recommend tensorflow-deps only for Apple silicon, where a native conda finds it.
    if name == "tensorflow-deps" and arch != "arm64" and hardware != "x86_64":
        found = _finding(rosetta, unmet, replace(context, given=replace(given, hardware="arm64")))
        if arch:
            return [found]
        check = Fix(Shell("conda config --show subdir channels"), "To make sure")
        return [_as_guess(found, check), replace(wrong_name(unmet, context), severity="warning")]
    if name in load_signatures().wrong_names:
        return [wrong_name(unmet, context)]
    if for_mac:
        why = f"{name} is published for pip, not on conda's channels."
        return [wrong_name(unmet, context, why)]
    if host.rosetta:
        return [_finding(rosetta, unmet, context)]
    return explain_unmet(replace(unmet, conda=False, doubtful=True), context)


def _ranked_findings(replay: Replay, context: DiagnosisContext) -> list[Finding]:
    """Return the reasons of the likeliest host, then the main reason of other plausible hosts."""
    if not (ranked := _rank(replay, context)):
        return []
    (host, reasons), *others = ranked
    first, *more = (_replayed_finding(reason, replay, host, context) for reason in reasons)
    first = replace(first, evidence=tuple(_evidence(replay, host, context)))
    others = [(other, why) for other, why in others if why[0].cause not in _causes(reasons)]
    python_at_fault = bool(reasons[0].python)
    if python_at_fault and host.python in (context.python, context.given.python):
        others = []  # the Python is known, so this cause is certain
    elif others or (python_at_fault and not replay.unmet.offered):
        causes = _causes([reasons[0], *(why[0] for _, why in others)])
        first = _as_guess(first, _deciding_command(causes))
    for other, (reason, *_) in others:
        less_likely = replace(reason, summary=f"Or, less likely: {reason.summary}")
        more.append(_replayed_finding(less_likely, replay, other, context))
    return [first, *(replace(finding, severity="warning") for finding in more)]


def _causes(reasons: list[Reason]) -> list[str]:
    return [reason.cause for reason in reasons]


def _rank(replay: Replay, context: DiagnosisContext) -> list[tuple[InstallerHost, list[Reason]]]:
    """Return the likeliest host for each plausible cause, the likeliest cause first."""
    offered = replay.unmet.offered
    least = 0 if offered else context.weights[context.likeliest] * _CONTRADICTED
    failing = {
        host: weight * replay.list_similarity(host)
        for host, weight in context.weights.items()
        if weight > least
        and (host.fault != "index" or offered is not None)
        and not replay.installs(host)
    }
    totals: dict[str, float] = defaultdict(float)
    best: dict[str, tuple[InstallerHost, list[Reason]]] = {}
    floor = 0.0
    for host in by_weight(failing):
        if failing[host] <= floor:
            break
        if reasons := replay.reasons(host):
            floor = floor or failing[host] * _NEGLIGIBLE
            totals[reasons[0].cause] += failing[host]
            best.setdefault(reasons[0].cause, (host, reasons))
    causes = sorted(totals, key=lambda cause: -totals[cause])[:_MAX_CAUSES]
    return [best[cause] for cause in causes if totals[cause] >= totals[causes[0]] * _PLAUSIBLE]


def _evidence(replay: Replay, host: InstallerHost, context: DiagnosisContext) -> Iterator[str]:
    unmet, facts, given = replay.unmet, context.facts, context.given
    yield unmet.source
    if unmet.offered and replay.list_similarity(host) == 1:
        yield _who_sees_the_list(replay, host, context)
    system = facts.os if host.os != "macos" else None
    shown = (system, facts.arch, facts.python, facts.macos, facts.pip)
    sources = [fact.source for fact in shown if fact and fact.certain]
    for source in dict.fromkeys(sources):
        if not any(source != other and source in other for other in (unmet.source, *sources)):
            yield f"The log also shows: {source}"
    if given.os == "macos" and host.os != "macos":
        yield "So the failing process was not on your Mac's own system: a container, or CI."
    elif given.python not in (None, host.python) or given.arch not in (None, host.arch):
        yield f"The failing process was {host}, which is not the Python that you described."


def _who_sees_the_list(replay: Replay, host: InstallerHost, context: DiagnosisContext) -> str:
    """Name the Pythons on this host for which pip prints the same list of versions."""
    similar = [other for other in context.weights if other._replace(python=host.python) == host]
    pythons = [other.python for other in similar if replay.list_similarity(other) == 1]
    seen = host.reported_macos or host.macos
    macos = f" with macOS {dotted(seen)}" if seen and seen < (12, 0) else ""
    return f"That is the list that Python {span(pythons)} sees on {host.place}{macos}."


def _as_guess(finding: Finding, check: Fix) -> Finding:
    """Mark a finding as uncertain, and offer first the command that confirms it."""
    return replace(finding, summary=f"Most likely: {finding.summary}", fix=(check, *finding.fix))


def _deciding_command(causes: list[str]) -> Fix:
    """Return one command whose output shows which of the causes is the true one."""
    known = load_signatures().causes
    if set(causes) == {"rosetta-python", "intel-dropped"}:
        return Fix(Shell(known["intel-dropped"].check), "To see whether this Mac is Intel")
    checks = dict.fromkeys(known[cause].check for cause in causes if known[cause].check)
    return Fix(Shell("; ".join(checks)), "To make sure")
