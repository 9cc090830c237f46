"""Resolving a Spec to a lock, keeping the pins of the one before."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.actions import Create, LockFormat, WriteLock
from tfmacenv.errors import InstallError, NoFitError
from tfmacenv.findings import Finding, Progress
from tfmacenv.fit.obstacles import NO_WHEEL
from tfmacenv.fit.outcome import Fit
from tfmacenv.fit.search import PackageSearch
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.solve import Solution, resolve_dependencies
from tfmacenv.lockfile.align import TargetJob, solve_together
from tfmacenv.lockfile.artifacts import make_portable, own_files
from tfmacenv.lockfile.fit_team import TeamFitter
from tfmacenv.lockfile.inputs import lock_inputs
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.staleness import faults, staleness, stored_values
from tfmacenv.lockfile.store import with_checksum
from tfmacenv.lockfile.targets import Planner
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import PAIR_NAMES, Pair
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import Target


@dataclass
class LockMaker:
    action: WriteLock  # with its Spec loaded
    format: LockFormat
    previous: Lock | None
    matrix: Matrix
    progress: Progress
    keep_stack: bool = False  # also one that was chosen for packages which have since changed
    installed: Mapping[str, str] = field(default_factory=dict)  # preferred for what has no pin
    _solved: Sequence[Fit] = field(default=(), init=False)  # the last time

    def make(self) -> tuple[Lock, list[Finding]]:
        """Make the lock, without writing it. Returns `previous` itself if that needs no change."""
        action, valid, lock = self.action, self._valid, self._empty
        if valid and self.format == valid.format and not _needs_resolving(action, valid):
            lock = replace(lock, packages=valid.packages, cures=valid.cures, chosen=valid.chosen)
            if lock == valid:
                return valid, []
            # A checksum would vouch for pins that nothing has checked.
            return (with_checksum(lock) if valid.checksum else lock), []
        try:
            plans, findings = self.fitter.plans(action)
            solutions = self._solve(plans)
        except InstallerFailed as error:
            raise _explained(error, self.matrix, action.spec) from error
        engine, fallback = self._engine
        packages = {plan.target: found.packages for plan, found in zip(plans, solutions)}
        portable, notes = make_portable(packages, action.path, self.previous, engine.settings)
        lock = replace(lock, packages=portable)
        cures = tuple(rule for rule in action.spec.cures if rule.package in lock.names)
        kept = self.fitter.keep
        chosen = any(plan.spec.chosen_tensorflow for plan in plans) or bool(kept and kept.chosen)
        lock = with_checksum(replace(lock, cures=cures, chosen=chosen))
        covered = replace(action.spec, platforms=tuple({t.platform: None for t in packages}))
        planner = Planner(self.matrix, replace(action, spec=covered), None)
        findings += [*fallback, *notes, *planner.version_differences(lock)]
        return lock, [*findings, *_not_in_lock(action, lock), *_merged_findings(plans, solutions)]

    @cached_property
    def search(self) -> PackageSearch:
        def prepare(plan: Plan) -> tuple[Plan, Mapping[str, str]]:
            return self._job(plan)[:2]

        return PackageSearch(self.matrix, self._engine[0], self.progress, prepare=prepare)

    @cached_property
    def fitter(self) -> TeamFitter:
        valid = self._valid
        same_stack = valid and _stack_inputs(valid) == _stack_inputs(self._empty)
        if valid and valid.chosen and not self.keep_stack and staleness(valid, self.action):
            same_stack = False  # the reason for its stack may have gone
        keep_pair = same_stack and not any(_upgrades(self.action, name) for name in PAIR_NAMES)
        return TeamFitter(self.search, valid if keep_pair else None, self._solve)

    @cached_property
    def _engine(self) -> tuple[Engine, list[Finding]]:
        return open_engine(self.action.engine, read_settings(), InstallLog("lock"), self.progress)

    @cached_property
    def _valid(self) -> Lock | None:
        return self.previous if self.previous and not faults(self.previous, self.matrix) else None

    @cached_property
    def _empty(self) -> Lock:
        spec, path = self.action.spec, self.action.path
        inputs = lock_inputs(spec, path.parent)
        return Lock(path, self.format, {}, inputs, spec.flags(), spec.project_file)

    def _solve(self, plans: Sequence[Plan]) -> list[Solution]:
        engine, via = self.search.engine, self.format == "requirements"
        earlier = [fit.solution for plan in plans for fit in self._solved if _serves(fit, plan)]
        if len(earlier) == len(plans) == len(self._solved):
            return earlier

        def solver(plan: Plan, preferences: Mapping[str, str]) -> Solution:
            target = plan.target
            python = self.search.interpreter(target) if engine.name == "pip" else None
            found = resolve_dependencies(plan, engine, preferences, python=python, via=via)
            packages = [own_files(package, target, plan.build) for package in found.packages]
            for package in packages:
                if not (package.files or package.source):
                    raise _no_wheel(package.name, target)
            return replace(found, packages=tuple(packages))

        platforms = dict.fromkeys(plan.target.platform for plan in plans)
        self.progress(f"Resolving for {', '.join(platforms)}")
        solutions = solve_together([*map(self._job, plans)], solver)
        self._solved = [*map(Fit, plans, solutions)]
        return solutions

    def _job(self, plan: Plan) -> TargetJob:
        return _job(self.action, self.previous, plan, self.installed)


def _serves(fit: Fit, plan: Plan) -> bool:
    """Whether the plan adds nothing to the fit's own but notes, and floors that it meets."""
    versions = fit.solution.versions
    floors = (floor for floor in plan.floors if versions.get(floor.name))
    same = replace(plan, floors=fit.plan.floors, findings=fit.plan.findings) == fit.plan
    return same and all(floor.specifier.contains(versions[floor.name], True) for floor in floors)


def _upgrades(action: WriteLock, name: str) -> bool:
    return action.upgrade or any(canonicalize_name(p.name) == name for p in action.upgrade_packages)


def _needs_resolving(action: WriteLock, previous: Lock) -> bool:
    asked: object = (
        action.upgrade or action.upgrade_packages or (action.force and not previous.checksum)
    )
    # An Intel Mac that was left out may be named now.
    asked = asked or set(action.spec.platforms) - {target.platform for target in previous.packages}
    new_cures = (rule for rule in action.spec.cures if rule not in previous.cures)
    asked = asked or any(rule.package in previous.names for rule in new_cures)
    return bool(asked or staleness(previous, action) or stored_values(previous, action.spec))


def _not_in_lock(action: WriteLock, lock: Lock) -> list[Finding]:
    unknown = {str(canonicalize_name(p.name)) for p in action.upgrade_packages} - lock.names
    summary = f"There is no {', '.join(sorted(unknown))} in the lock to upgrade."
    return [Finding("not-in-lock", "warning", summary)] if unknown else []


def _merged_findings(plans: Sequence[Plan], solutions: Sequence[Solution]) -> list[Finding]:
    """Merge the findings of all targets, naming the platforms where they differ."""
    platforms: dict[Finding, dict[str, None]] = {}
    for plan, solution in zip(plans, solutions):
        for finding in (*plan.unguarded_findings, *solution.findings):
            if finding.id != "cpu-twin":  # sync says that
                platforms.setdefault(finding, {})[plan.target.platform] = None
    everywhere = {plan.target.platform for plan in plans}
    return [
        finding
        if own.keys() == everywhere
        else replace(finding, summary=f"On {' and '.join(own)}: {finding.summary}")
        for finding, own in platforms.items()
    ]


def _stack_inputs(lock: Lock) -> list[object]:
    """The inputs that decide the pair."""
    lines = [*lock.inputs.get("requirements", ()), *lock.inputs.get("constraints", ())]
    own = [line for line in lines if re.split(r"[^\w-]", str(line))[0] in PAIR_NAMES]
    return [own, *map(lock.inputs.get, ("profile", "tensorflow", "metal", "matrix"))]


def _job(
    action: WriteLock, previous: Lock | None, plan: Plan, installed: Mapping[str, str]
) -> TargetJob:
    """Prefer the target's own pins, then those of the lock's other targets, then the matrix's."""
    locked = previous.versions(plan.target) if previous else {}
    preferred = {**installed, **plan.pins}
    if previous and not plan.pair.packages.items() <= locked.items():
        # Pins that were chosen for another TensorFlow would be old or untried beside this one.
        others = [previous.versions(target) for target in previous.packages]
        pins = {name: version for versions in others for name, version in versions.items()} | locked
        locked = {name: version for name, version in pins.items() if name not in plan.pins}
        pairs = ((Pair.of(versions), versions) for versions in others)
        preferred |= next((v for p, v in pairs if p and p.tensorflow == plan.pair.tensorflow), {})
    limits = [Requirement(f"{p.name}{p.specifier}") for p in action.upgrade_packages if p.specifier]

    def kept(versions: Mapping[str, str]) -> dict[str, str]:
        return {name: v for name, v in versions.items() if not _upgrades(action, name)}

    plan = replace(plan, constraints=(*plan.constraints, *limits))
    return TargetJob(plan, kept(preferred | locked), kept(locked))


def _explained(error: InstallerFailed, matrix: Matrix, spec: Spec) -> InstallError:
    """Diagnose the failure. For a conflict, name the target and do not offer create."""
    from tfmacenv.diagnose.installer_failure import explain_failure  # slow to import

    action = Create(spec=spec, has_flags=True)
    explained, target = explain_failure(error, matrix, action), error.target
    if not (target and error.failure.unsolvable):
        return explained
    if error.failure.without_wheel:
        raise _no_wheel(error.failure.without_wheel[0], target) from error
    cause, *notes = explained.findings
    cause = replace(cause, summary=f"On {describe_target(target)}: {cause.summary}", fix=())
    return InstallError.of(cause, *notes, result={**error.result, "target": target.to_json()})


def _no_wheel(name: str, target: Target) -> NoFitError:
    return NoFitError(
        f"{name} has no wheel for {target.platform} ({target}), so nothing was written.",
        id=NO_WHEEL,
        result={"package": name, "target": target.to_json()},
    )
