"""Planning a lock: which machines it covers, and what to offer if its packages fit none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from tfmacenv.actions import SpecAction, WriteLock
from tfmacenv.errors import InputError, InstallError, NoFitError, TfmacenvError
from tfmacenv.findings import Finding, Fix
from tfmacenv.fit.obstacles import NO_WHEEL
from tfmacenv.fit.offers import Offers, as_findings
from tfmacenv.fit.outcome import Fit, Unsolved
from tfmacenv.fit.search import PackageSearch, default_preferences
from tfmacenv.host.machine import host_target
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.python import pick_python
from tfmacenv.installers.solve import Solution
from tfmacenv.lockfile.fit_targets import INTEL, TargetFitter
from tfmacenv.lockfile.inputs import platforms_of
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.targets import Planner
from tfmacenv.project.load import load_spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import Target, dotted

Plans = tuple[list[Plan], list[Finding]]


class BuildsNeeded(NoFitError):
    """The packages resolve once those in `names` may be built from source."""

    names: tuple[str, ...] = ()


@dataclass
class TeamFitter:
    search: PackageSearch
    keep: Lock | None  # whose Python and pairs stay, where they still fit
    solve: Callable[[Sequence[Plan]], list[Solution]]  # all of a lock's targets together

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
        spec, fresh = replace(spec, cures=action.spec.cures), replace(self, keep=None)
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
        note = Finding("target-skipped", "warning", summary, reasons, advice=advice)
        return plans, [note, *findings]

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
        known = self._as_planned(plans) if current and self.search.engine.name != "pip" else []
        pythons, fitter = action.spec.named_pythons, TargetFitter(self.search, current, known)
        groups = [[plan for plan in plans if plan.target.python == each] for each in pythons]
        offers = self.offers(action, plans[0].target.platform)
        fitted = fitter.fit(groups or [plans], offers.wider)
        fitted.sort(key=lambda plan: platforms_of(action.spec).index(plan.target.platform))
        findings = [finding for finding in findings if finding.id != "pythons-differ"]
        if not pythons and len({plan.target.python for plan in fitted}) > 1:
            summary = "The platforms have no Python in common that holds your packages."
            findings.append(Finding("pythons-differ", "warning", summary))
        return fitted, findings

    def _as_planned(self, plans: Sequence[Plan]) -> list[Fit]:
        """Solve the lock before any search, since most need none. Empty if that fails."""
        try:
            with self.search.reading_releases(plans[0]):
                solutions = self.solve([plan.on_oldest_macos() for plan in plans])
        except InstallerFailed as error:
            if not error.failure.unsolvable:
                raise
            return []
        except NoFitError:
            return []
        return [*map(Fit, plans, solutions)]

    def _error(self, action: WriteLock, unsolved: Unsolved) -> TfmacenvError:
        first, target = unsolved.obstacles[0], unsolved.first.plan.target
        offers = self.offers(action, target.platform)
        fixes = offers.for_unsolved(unsolved)
        fixes += [] if unsolved.builds else offers.resolved(_narrower(action, unsolved))
        if any(line.specifier for line in action.upgrade_packages):
            free = tuple(Requirement(line.name) for line in action.upgrade_packages)
            unlimited = replace(self, search=replace(self.search, prepare=default_preferences))
            newest = Fix(replace(action, upgrade_packages=free), "The newest that fits")
            fixes = unlimited.offers(action, target.platform).resolved([newest]) or fixes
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
