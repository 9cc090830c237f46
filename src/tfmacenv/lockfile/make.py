"""Resolving a Spec to a lock, keeping the pins of the one before."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.actions import Create, LockFormat, WriteLock
from tfmacenv.errors import InputError, InstallError, NoFitError
from tfmacenv.findings import Finding, Fix, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import host_target
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.python import pick_python
from tfmacenv.installers.solve import Solution, resolve_dependencies
from tfmacenv.lockfile.align import TargetJob, solve_together
from tfmacenv.lockfile.artifacts import make_portable, own_files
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


def make_lock(
    action: WriteLock, format: LockFormat, previous: Lock | None, matrix: Matrix, progress: Progress
) -> tuple[Lock, list[Finding]]:
    """Make the lock, without writing it. Returns `previous` itself if that needs no change."""
    spec, path = action.spec, action.path
    lock = Lock(path, format, {}, lock_inputs(spec, path.parent), spec.flags(), spec.project_file)
    valid = previous if previous and not faults(previous, matrix) else None
    if valid and format == valid.format and not _needs_resolving(action, valid):
        lock = replace(lock, packages=valid.packages)
        if lock == valid:
            return valid, []
        # A checksum would vouch for pins that nothing has checked.
        return (with_checksum(lock) if valid.checksum else lock), []

    same_stack = valid and _stack_inputs(valid) == _stack_inputs(lock)
    keep_pair = same_stack and not any(_upgrades(action, name) for name in PAIR_NAMES)
    planner = Planner(matrix, action, valid if keep_pair else None)
    plans, findings = planner.plans()
    settings = read_settings()
    engine, fallback = open_engine(action.engine, settings, InstallLog("lock"), progress)
    jobs = [_job(action, previous, plan) for plan in plans]
    try:
        solutions = _solve(action, jobs, engine, format == "requirements", progress)
    except InstallerFailed as error:
        raise _explained(error, matrix, action.spec) from error
    packages = {plan.target: found.packages for plan, found in zip(plans, solutions)}
    portable, notes = make_portable(packages, path, previous, settings)
    lock = with_checksum(replace(lock, packages=portable))
    findings += [*fallback, *notes, *planner.version_differences(lock)]
    return lock, [*findings, *_not_in_lock(action, lock), *_merged_findings(plans, solutions)]


def _upgrades(action: WriteLock, name: str) -> bool:
    return action.upgrade or any(canonicalize_name(p.name) == name for p in action.upgrade_packages)


def _needs_resolving(action: WriteLock, previous: Lock) -> bool:
    asked = action.upgrade or action.upgrade_packages or (action.force and not previous.checksum)
    return bool(asked or staleness(previous, action) or stored_values(previous, action.spec))


def _not_in_lock(action: WriteLock, lock: Lock) -> list[Finding]:
    locked = {name for target in lock.packages for name in lock.versions(target)}
    unknown = {str(canonicalize_name(p.name)) for p in action.upgrade_packages} - locked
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


def _solve(
    action: WriteLock, jobs: Sequence[TargetJob], engine: Engine, via: bool, progress: Progress
) -> list[Solution]:
    targets = [job.plan.target for job in jobs]
    pythons = _own_pythons(action, targets) if engine.name == "pip" else {}

    def solver(plan: Plan, preferences: Mapping[str, str]) -> Solution:
        target, python = plan.target, pythons.get(plan.target)
        try:
            found = resolve_dependencies(plan, engine, preferences, python=python, via=via)
        except InstallerFailed as error:
            if name := error.failure.without_wheel:
                raise _no_wheel(action, name, target, error.failure.hints) from error
            raise
        packages = [own_files(package, target, plan.build) for package in found.packages]
        for package in packages:
            if not (package.files or package.source):
                raise _no_wheel(action, package.name, target)
        return replace(found, packages=tuple(packages))

    progress(f"Resolving for {', '.join(dict.fromkeys(target.platform for target in targets))}")
    return solve_together(jobs, solver)


def _job(action: WriteLock, previous: Lock | None, plan: Plan) -> TargetJob:
    """Prefer the target's own pins, then those of the lock's other targets, then the matrix's."""
    locked = previous.versions(plan.target) if previous else {}
    preferred = dict(plan.pins)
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


def _own_pythons(action: WriteLock, targets: Sequence[Target]) -> dict[Target, Interpreter]:
    """The interpreter of each target, since pip-compile resolves only for the one that runs it."""
    here = host_target().platform
    if others := sorted({target.platform for target in targets} - {here}):
        only_here = replace(action.spec, platforms=(here,))
        raise InputError(
            f"The pip engine can lock only for this machine, {here}, not for {', '.join(others)}.",
            id="engine-cannot-resolve",
            evidence=["pip-compile reads the markers and wheels of the Python that runs it."],
            advice=["uv locks for every platform from any machine, and pip can sync its lock."],
            fix=[Fix(replace(action, spec=only_here), "Only this platform")],
        )
    return {t: pick_python(t, [t.python], None, lambda _: False) for t in targets if t.python}


def _explained(error: InstallerFailed, matrix: Matrix, spec: Spec) -> InstallError:
    """Diagnose the failure. For a conflict, name the target and do not offer create."""
    from tfmacenv.diagnose.installer_failure import explain_failure  # slow to import

    action = Create(spec=spec, has_flags=True)
    explained, target = explain_failure(error, matrix, action), error.target
    if not (target and error.failure.unsolvable):
        return explained
    cause, *notes = explained.findings
    cause = replace(cause, summary=f"On {describe_target(target)}: {cause.summary}", fix=())
    return InstallError.of(cause, *notes, result={**error.result, "target": target.to_json()})


def _no_wheel(
    action: WriteLock, name: str, target: Target, hints: Sequence[str] = ()
) -> NoFitError:
    system = target.markers()["sys_platform"]
    elsewhere = f"sys_platform != '{system}' or platform_machine != '{target.machine}'"
    advice = [f'To leave it out there, ask for "{name}; {elsewhere}".']
    advice += ["Wheels for a newer macOS count if you raise --macos."] if target.is_mac else []
    spec = replace(action.spec, build=(*action.spec.build, name))
    return NoFitError(
        f"{name} has no wheel for {target.platform} ({target}), so nothing was written.",
        id="no-wheel-for-target",
        evidence=hints,
        advice=advice,
        fix=[Fix(replace(action, spec=spec), "Build it from source")],
        result={"package": name, "target": target.to_json()},
    )
