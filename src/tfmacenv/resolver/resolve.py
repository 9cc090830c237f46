"""The resolver's front door."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.requirements import Requirement

from tfmacenv.errors import NoFitError
from tfmacenv.findings import Finding
from tfmacenv.matrix.evidence import evidence_for
from tfmacenv.matrix.model import Companion, FieldReport, Matrix, Stack
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.matrix.pins import load_pins, twin_distribution
from tfmacenv.resolver.alternatives import alternatives
from tfmacenv.resolver.choose import NoCompatibleStack, best_first, incompatibility
from tfmacenv.resolver.plan import KnownIssue, Plan, Rejected
from tfmacenv.resolver.request import DEFAULT_PROFILE, Request
from tfmacenv.resolver.requirements import TargetRequirements
from tfmacenv.resolver.select import Selection, select
from tfmacenv.target import Target


def resolve(matrix: Matrix, target: Target, request: Request) -> Plan:
    """Raises NoFitError, with the cause and commands that work, when nothing fits."""
    try:
        return _plan(matrix, select(matrix, target, request), request)
    except NoCompatibleStack as refusal:
        fixes = alternatives(matrix, target, request, refusal)
        error = NoFitError(refusal.summary, id=refusal.id, evidence=refusal.evidence, fix=fixes)
        error.result = {"target": target.to_json()}
        raise error from None


def _plan(matrix: Matrix, chosen: Selection, request: Request) -> Plan:
    stack, target, wishes = chosen.stack, chosen.target, chosen.wishes
    packages = (
        stack.packages if target.is_mac else {twin_distribution(target): str(stack.tensorflow)}
    )
    pair = (stack, stack.arch)
    bounds = matrix.bounds_for(*pair)
    companions = tuple(rule for rule in matrix.companions if rule.scope.covers(*pair))
    limits, overruled = _companion_limits(companions, stack, wishes)

    shipped = load_pins(next(iter(packages)), stack.tensorflow, target) or {}
    broken = {
        bound.requirement.name
        for bound in bounds
        if not bound.requirement.specifier.contains(shipped.get(bound.requirement.name, "0"), True)
    }
    pins = {name: version for name, version in shipped.items() if name not in broken}

    issues = matrix.issues_for(stack, stack.arch) if target.is_mac else ()
    known = tuple(KnownIssue(issue, tuple(matrix.sources(issue))) for issue in issues)
    reports = tuple(matrix.reports_for(stack))
    by_profile = not request.tensorflow and (request.profile or not wishes.tensorflow)
    return Plan(
        target=target,
        stack=stack,
        profile=(request.profile or DEFAULT_PROFILE) if by_profile else None,
        packages=packages,
        pins=dict(sorted({**pins, **packages}.items())),
        pinned=bool(shipped) and pins == shipped and pins.keys() >= set(stack.adds),
        bounds=bounds,
        requirements=wishes.requirements,
        constraints=(*wishes.constraints, *(bound.requirement for bound in bounds), *limits),
        user_constraints=wishes.constraints,
        companions=companions,
        build=request.build,
        evidence=tuple(evidence_for(stack, matrix, target.python)),
        reports=reports,
        known_issues=known,
        rejected=tuple(_rejected(matrix, chosen)),
        findings=(
            *wishes.notes(stack, packages),
            *overruled,
            *(_warning(item) for item in known if not item.issue.minor),
            *_caveats(stack, target, reports),
        ),
    )


def _companion_limits(
    companions: tuple[Companion, ...], stack: Stack, wishes: TargetRequirements
) -> tuple[list[Requirement], list[Finding]]:
    """A limit gives way, with a warning, to a user who asks outright for what it excludes."""
    limits, overruled = [], []
    for rule in companions:
        if rule.limit:
            limit = rule.limit_for(stack.minor)
            asked = [
                r for r in (*wishes.requirements, *wishes.constraints) if r.name == rule.package
            ]
            against = [r for r in asked if (r.specifier & limit.specifier).is_unsatisfiable()]
            if against:
                summary = f"{against[0]} is kept as you asked, but {rule.why}"
                advice = (f"To have it work with TensorFlow, ask for {limit}.",)
                overruled.append(Finding("companion-mismatch", "warning", summary, advice=advice))
            else:
                limits.append(limit)
    return limits, overruled


def _warning(known: KnownIssue) -> Finding:
    issue = known.issue
    advice = (issue.workaround,) if issue.workaround else ()
    return Finding(issue.finding, "warning", issue.summary, known.sources[:2], advice=advice)


def _caveats(stack: Stack, target: Target, reports: tuple[FieldReport, ...]) -> Iterator[Finding]:
    if not target.is_mac:
        lacks = f", without {PLUGIN}. Metal is not tested here" if stack.metal else ""
        yield Finding(
            "cpu-twin", "info", f"This is not a Mac, so it gets the CPU twin of {stack}{lacks}."
        )
    elif stack.origin == "uncurated":
        yield Finding(
            "uncurated-pair",
            "warning",
            f"{stack} has no row in the matrix: it should load, and no more is known.",
        )
    if target.is_mac and stack.metal and stack.arch == "x86_64":
        works = any(report.outcome == "works" for report in reports)
        yield Finding(
            "thin-evidence",
            "info" if works else "warning",
            "Evidence for Intel Macs is thin: public reports from AMD GPUs stop at TensorFlow 2.8"
            + ("." if works else ", and none says that this pair works on one."),
            advice=("Validation on your own Mac is what tells. The cpu profile needs no GPU.",),
        )


def _rejected(matrix: Matrix, chosen: Selection) -> Iterator[Rejected]:
    """Newer stacks that cannot be had, and rivals within what was asked for."""
    stack, want = chosen.stack, chosen.want
    rivals = [
        other
        for other in matrix.stacks
        if other.arch == stack.arch
        and (other.metal is None) == (stack.metal is None)
        and other.packages != stack.packages
        and other.tensorflow >= stack.tensorflow
    ]
    for other in best_first(rivals):
        if refusal := incompatibility(other, chosen.target):
            yield Rejected(other, refusal.id, other.note if other.broken else refusal.summary)
        elif want.admits(other.tensorflow) and not want.metal:
            ours = matrix.issues_for(stack, stack.arch)
            theirs = matrix.issues_for(other, other.arch)
            worse = next((issue for issue in theirs if issue not in ours), None)
            if worse:
                yield Rejected(other, worse.finding, worse.summary)
            else:
                yield Rejected(
                    other, "not-preferred", "It fits too, and the matrix ranks it lower."
                )
