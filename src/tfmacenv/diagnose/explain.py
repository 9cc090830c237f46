"""From a log to findings, the likeliest cause first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tfmacenv.actions import Create
from tfmacenv.diagnose import installed_packages
from tfmacenv.diagnose.anomalies import drifting_numbers
from tfmacenv.diagnose.candidates import DiagnosisContext
from tfmacenv.diagnose.facts import read_facts, value_of
from tfmacenv.diagnose.log import LogText
from tfmacenv.diagnose.missing_wheel import explain_unmet
from tfmacenv.diagnose.reading import read_log, split
from tfmacenv.diagnose.remedies import CreateFixes, finding_for, shell_fixes
from tfmacenv.diagnose.signatures import Signature, load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement, guess_unmet, read_unmet
from tfmacenv.diagnose.values import impossible_values
from tfmacenv.findings import Finding, by_importance
from tfmacenv.matrix.model import Matrix
from tfmacenv.target import PartialTarget, Target


def explain_output(
    text: str, target: Target | None, matrix: Matrix, action: Create
) -> list[Finding]:
    """Return the known causes in the output of an installer or an import that tfmacenv ran.

    Each `create` among their fixes is `action` on another stack.
    """
    log = read_log(split(text))
    given = PartialTarget.of(target) if target else PartialTarget()
    context = DiagnosisContext(read_facts(log), given, matrix, action)
    found = explain_log(log, read_unmet(log), context, own_run=True)
    return [finding for finding in found if finding.severity != "info"]


def explain_log(
    log: LogText, unmet: list[UnmetRequirement], context: DiagnosisContext, own_run: bool = False
) -> list[Finding]:
    """Return one finding per cause. In tfmacenv's `own_run`, any package is part of the job."""
    conditions = _conditions(log, context, own_run)
    related = [each for each in unmet if not each.wheel or own_run or _is_related(each.name, log)]
    found = list(_findings(log, context, related, conditions))
    install_failed = "installer" in conditions and not log.mentions("Successfully installed")
    if install_failed and not unmet and not first_cause(found):
        found += (f for guess in guess_unmet(log) for f in explain_unmet(guess, context))
    by_id: dict[str, Finding] = {}
    for finding in found:
        by_id.setdefault(finding.id, finding)
    if "macos-too-old" in by_id:
        by_id.pop("plugin-needs-newer-macos", None)  # the same cause, as it shows after an install
    return by_importance(by_id.values())


def first_cause(findings: list[Finding]) -> str | None:
    """Return the id of the first finding that is more than a note."""
    return next((finding.id for finding in findings if finding.severity != "info"), None)


def _is_related(name: str, log: LogText) -> bool:
    dependency = name in load_signatures().dependencies
    return name.startswith("tensorflow") or (dependency and log.mentions("tensorflow"))


def _conditions(log: LogText, context: DiagnosisContext, own_run: bool) -> set[str]:
    """Return the conditions that are true of this log, as a signature's `needs` names them."""
    phrases = load_signatures().phrases
    host, given, facts = context.likeliest, context.given, context.facts
    hardware = (given.hardware if given.os == "macos" else None) or value_of(facts.hardware)
    named = log.mentions(*phrases["tensorflow"])
    other_framework = not named and log.mentions(*phrases["other-frameworks"])
    on_metal = log.mentions(*phrases["metal"]) and not other_framework
    mac = on_metal or (host.os == "macos" and not log.mentions(*phrases["nvidia"]))
    on_a_macs_gpu = mac and (given.os or facts.os) and log.mentions("gpu")
    conditions = {
        "tensorflow": own_run or named or on_metal or (not other_framework and _may_be_ours(log)),
        "installer": _is_from_an_installer(log, own_run),
        "mac": mac,
        "rosetta": host.rosetta,
        "ours": own_run,
        "apple-silicon": hardware == "arm64" if hardware else mac,
        "metal": on_metal or (on_a_macs_gpu and not other_framework),
    }
    return {name for name, true in conditions.items() if true}


def _is_from_an_installer(log: LogText, own_run: bool) -> bool:
    named = log.mentions(*load_signatures().phrases["installer"])
    return named or (own_run and not log.mentions("Traceback"))


def _may_be_ours(log: LogText) -> bool:
    """Whether the log's paths are inside one of TensorFlow's dependencies, or in no package."""
    names = (*load_signatures().dependencies, "grpc", "google/protobuf")
    folders = [f"site-packages/{name.replace('-', '_')}" for name in names]
    return log.mentions(*folders) or not log.mentions("site-packages/")


def _findings(
    log: LogText, context: DiagnosisContext, unmet: list[UnmetRequirement], conditions: set[str]
) -> Iterator[Finding]:
    """Yield the causes, latest stage first: a failed import shows that the install succeeded."""
    matched = defaultdict(list)
    for signature in load_signatures().signatures:
        if lines := signature.match(log, conditions):
            matched[_group(signature)].append(_signature_finding(signature, lines, log, context))
    yield from matched["after-install"]
    anomalies = [*drifting_numbers(log)] if "metal" in conditions else []
    if conditions >= {"mac", "tensorflow"}:
        anomalies += impossible_values(log)
    yield from (finding_for(context, *anomaly) for anomaly in anomalies)
    # Without an index, "no such version" means nothing. A list of versions shows that one answered.
    if matched["index"] and not any(each.offered for each in unmet):
        yield matched["index"][0]
        return
    yield from installed_packages.cuda_extra(log, context)
    missing = [finding for each in unmet for finding in explain_unmet(each, context)]
    missing += installed_packages.conda_python(log, context)
    yield from missing
    yield from installed_packages.failed_builds(log, context, any_package="ours" in conditions)
    yield from installed_packages.stub_only(log, context)
    if not missing:  # uv and Poetry report a missing wheel as a conflict
        yield from matched["install"]
    problems = installed_packages.pair_problems(log, context)
    yield from (installed_packages.problem_finding(p, context) for p in problems if not p.bound)
    yield from matched["symptom"]
    if not (missing or matched["install"]):  # after those, the listed versions were not installed
        yield from (installed_packages.problem_finding(p, context) for p in problems if p.bound)


def _group(signature: Signature) -> str:
    if signature.cause.id == "index-unreachable":
        return "index"
    if signature.symptom:
        return "symptom"
    return "install" if signature.cause.kind == "Install" else "after-install"


def _signature_finding(
    signature: Signature, lines: tuple[str, ...], log: LogText, context: DiagnosisContext
) -> Finding:
    cause, summary = signature.cause, signature.describe(log)
    fixes = shell_fixes(signature.fix, context.facts.installer)
    fixes += CreateFixes.of(context).for_cause(cause)
    return Finding(cause.id, signature.severity, summary, lines, tuple(fixes), signature.advice)
