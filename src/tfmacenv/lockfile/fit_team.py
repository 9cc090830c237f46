"""A stack and a Python for each of a team's targets, on which its packages resolve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from tfmacenv.actions import SpecAction, WriteLock
from tfmacenv.errors import InputError, InstallError, NoFitError, TfmacenvError
from tfmacenv.findings import Finding, Fix
from tfmacenv.fit.current import prefer_current
from tfmacenv.fit.obstacles import NO_WHEEL
from tfmacenv.fit.offers import Offers, as_findings
from tfmacenv.fit.search import PackageSearch, Unsolved
from tfmacenv.host.machine import host_target
from tfmacenv.installers.python import pick_python
from tfmacenv.lockfile.inputs import platforms_of
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.targets import Planner
from tfmacenv.parallel import in_parallel
from tfmacenv.project.load import load_spec
from tfmacenv.resolver.nearest import choices
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.select import Selection
from tfmacenv.target import Target, dotted

INTEL = "macos-x86_64"
Plans = tuple[list[Plan], list[Finding]]


class BuildsNeeded(NoFitError):
    """The packages resolve once those in `names` may be built from source."""

    names: tuple[str, ...] = ()


@dataclass
class TeamFitter:
    search: PackageSearch
    keep: Lock | None  # whose Python and pairs stay, where they still fit

    def plans(self, action: WriteLock) -> Plans:
        """Plan every target. The error for one that nothing fits offers commands that resolve."""
        try:
            return self._without_unsolved_intel(action)
        except Unsolved as unsolved:
            raise self._error(action, unsolved) from None
        except NoFitError as error:
            platform = _platform(error)
            if not (platform and action.spec.has_packages):
                raise
            raise self.offers(action, platform).for_refusal(error) from None

    def offers(self, action: WriteLock, platform: str) -> Offers:
        named = action.spec.named_pythons
        target = Target.of(platform, named[0] if len(named) == 1 else None, action.spec.macos)
        return Offers(self.search, action, target, self._resolve_offer)

    def _resolve_offer(self, action: SpecAction) -> None:
        assert isinstance(action, WriteLock)
        spec = load_spec(action.spec.flags(), folders=_folders(action))
        fresh = replace(self, keep=None)
        fresh._without_unsolved_intel(replace(action, spec=spec), current=False)

    def _without_unsolved_intel(self, action: WriteLock, current: bool = True) -> Plans:
        try:
            return self._on_new_enough_macos(action, current)
        except (Unsolved, NoFitError) as error:
            if action.spec.platforms or _platform(error) != INTEL:
                raise
            reasons = _reasons(error)
        rest = tuple(name for name in platforms_of(action.spec) if name != INTEL)
        try:
            plans, findings = self._on_new_enough_macos(_on_platforms(action, rest), current)
        except NoFitError as error:  # its offers must not name platforms that the user did not
            fixes = (_unnamed(fix, rest) for fix in error.cause.fix)
            raise error.amended(fix=tuple(fixes)) from None
        summary = "Intel Macs are left out of the lock, because nothing there holds your project."
        advice = ("To choose the platforms yourself, give --platform.",)
        return plans, [
            Finding("target-skipped", "warning", summary, reasons, (), advice),
            *findings,
        ]

    def _on_new_enough_macos(self, action: WriteLock, current: bool) -> Plans:
        """If no macOS is named and a wheel needs a newer one than the stack does, start there."""
        try:
            return self._fit(action, current)
        except Unsolved as unsolved:
            needs = [each for each in unsolved.obstacles if each.macos]
            if action.spec.macos or not needs:
                raise
        macos = max(each.macos for each in needs if each.macos)
        plans, findings = self._fit(
            replace(action, spec=replace(action.spec, macos=macos)), current
        )
        summary = f"The lock is for macOS {dotted(macos)} and later, which your packages need."
        note = Finding("macos-raised", "warning", summary, tuple(each.summary for each in needs))
        return plans, [note, *findings]

    def _fit(self, action: WriteLock, current: bool) -> Plans:
        plans, findings = Planner(self.search.matrix, action, self.keep).plans()
        if self.search.engine.name == "pip":
            _require_own_platform(action, plans)
        if not action.spec.has_packages:
            return plans, findings
        pythons = action.spec.named_pythons
        groups = [[plan for plan in plans if plan.target.python == each] for each in pythons]
        fitted = [
            plan for group in groups or [plans] for plan in self._group(action, group, current)
        ]
        fitted.sort(key=lambda plan: platforms_of(action.spec).index(plan.target.platform))
        findings = [finding for finding in findings if finding.id != "pythons-differ"]
        if not pythons and len({plan.target.python for plan in fitted}) > 1:
            summary = "The platforms have no Python in common that holds your packages."
            findings.append(Finding("pythons-differ", "warning", summary))
        return fitted, findings

    def _group(self, action: WriteLock, plans: Sequence[Plan], current: bool) -> list[Plan]:
        """Fit the first platform, and then the others as near to it as they can be."""
        self.search.progress(f"Resolving your packages for {plans[0].target.platform}")
        fit = self.search.find(plans[0], self._choices(plans[0]))
        if current:
            offers = self.offers(action, fit.plan.target.platform)
            fit = prefer_current(self.search, fit, self._choices(fit.plan), offers.wider)
        lead = fit.plan

        def follow(plan: Plan) -> Plan:
            is_twin = not plan.target.is_mac and lead.target.platform != INTEL

            def distance(each: Selection | Plan) -> tuple[bool, bool]:
                other_stack = is_twin and each.stack != lead.stack
                return other_stack, each.target.python != lead.target.python

            others = sorted(self._choices(plan), key=distance)
            if lead.target != plans[0].target or lead.stack != plans[0].stack:
                nearer = others and distance(others[0]) < distance(plan)
                plan = make_plan(self.search.matrix, others[0]) if nearer else plan
            found = self.search.find(plan, others)
            if is_twin:  # it says nothing that the Mac's notes have not
                return replace(found.plan, floors=_met(lead, found.solution.versions))
            return (prefer_current(self.search, found, others) if current else found).plan

        return [plan.on_oldest_macos() for plan in (lead, *in_parallel(follow, plans[1:]))]

    def _choices(self, plan: Plan) -> Iterator[Selection]:
        spec = plan.spec
        python = plan.target.python if spec.named_pythons else None
        return choices(
            self.search.matrix, Target.of(plan.target.platform, python, spec.macos), spec
        )

    def _error(self, action: WriteLock, unsolved: Unsolved) -> TfmacenvError:
        first, target = unsolved.obstacles[0], unsolved.first.plan.target
        offers = self.offers(action, target.platform)
        fixes = offers.for_unsolved(unsolved)
        fixes += [] if unsolved.builds else offers.resolved(_narrower(action, unsolved))
        cause, *notes = as_findings(unsolved, fixes)
        cause = replace(cause, summary=f"On {describe_target(target)}: {cause.summary}")
        result = {**unsolved.first.error.result, "target": target.to_json()}
        if first.id not in (NO_WHEEL, "python-too-new", "python-too-old"):
            return InstallError.of(cause, *notes, result=result)
        cause, result["package"] = replace(cause, id=NO_WHEEL), first.packages[0]
        error = BuildsNeeded.of(cause, *notes, result=result)
        error.names = unsolved.builds
        return error


def _narrower(action: WriteLock, unsolved: Unsolved) -> Iterator[Fix]:
    """Locks for fewer machines: from a newer macOS on, or without the platform."""
    if macos := max(filter(None, (each.macos for each in unsolved.obstacles)), default=None):
        newer = replace(action, spec=replace(action.spec, macos=macos))
        yield Fix(newer, f"For macOS {dotted(macos)} and later")
    failed = unsolved.first.plan.target.platform
    rest = tuple(name for name in platforms_of(action.spec) if name != failed)
    if rest and (action.spec.platforms or not failed.startswith("macos")):
        yield Fix(_on_platforms(action, rest), f"Only {' and '.join(rest)}")


def _met(lead: Plan, versions: dict[str, str]) -> tuple[Requirement, ...]:
    return tuple(f for f in lead.floors if f.specifier.contains(versions.get(f.name) or "0", True))


def _on_platforms(action: WriteLock, platforms: tuple[str, ...]) -> WriteLock:
    return replace(action, spec=replace(action.spec, platforms=platforms))


def _unnamed(fix: Fix, platforms: tuple[str, ...]) -> Fix:
    if isinstance(fix.action, WriteLock) and fix.action.spec.platforms == platforms:
        return replace(fix, action=_on_platforms(fix.action, ()))
    return fix


def _folders(action: WriteLock) -> list[Path]:
    return [action.spec.project_file.parent] if action.spec.project_file else []


def _platform(error: Unsolved | NoFitError) -> str | None:
    if isinstance(error, Unsolved):
        return error.first.plan.target.platform
    return dict(error.result.get("target", {})).get("platform")


def _reasons(error: Unsolved | NoFitError) -> tuple[str, ...]:
    if isinstance(error, Unsolved):
        return tuple(obstacle.summary for obstacle in error.obstacles)
    return (error.cause.summary,)


def _require_own_platform(action: WriteLock, plans: Sequence[Plan]) -> None:
    """pip-compile resolves only for the Python that runs it."""
    here = host_target().platform
    if others := sorted({plan.target.platform for plan in plans} - {here}):
        raise InputError(
            f"The pip engine can lock only for this machine, {here}, not for {', '.join(others)}.",
            id="engine-cannot-resolve",
            evidence=["pip-compile reads the markers and wheels of the Python that runs it."],
            advice=["uv locks for every platform from any machine, and pip can sync its lock."],
            fix=[Fix(_on_platforms(action, (here,)), "Only this platform")],
        )
    for target in (plan.target for plan in plans):
        pick_python(target, [target.python] if target.python else [], None, lambda _: False)
