"""`lock`: from what is wanted to a lock, keeping the pins of the one before."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError, InstallerFailed, InstallError, NoFitError
from tfmacenv.findings import Finding, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.solve import Solution, solve
from tfmacenv.lockfile.align import Start, solve_together
from tfmacenv.lockfile.artifacts import make_portable, own_files
from tfmacenv.lockfile.compare import differences
from tfmacenv.lockfile.model import Format, Lock, label
from tfmacenv.lockfile.staleness import faults, staleness, stored_values
from tfmacenv.lockfile.store import with_checksum
from tfmacenv.lockfile.targets import Planner
from tfmacenv.lockfile.wanted import Wanted
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import Target

_PAIR = {*DISTRIBUTIONS, PLUGIN}
# How uv says that a package, or the releases of it that would do, has no wheel for the target.
_NO_WHEEL = re.compile(r"(\w[\w.-]*)(?:[\[{<>=!~]\S*)?\s+ha(?:s|ve) no (?:usable )?wheels")


@dataclass(frozen=True)
class Upgrade:
    everything: bool = False
    packages: tuple[Requirement, ...] = ()  # a version limit on one holds for this run

    @property
    def names(self) -> set[str]:
        return {canonicalize_name(package.name) for package in self.packages}

    def frees(self, name: str) -> bool:
        return self.everything or name in self.names


@dataclass(frozen=True)
class Job:
    wanted: Wanted
    previous: Lock | None
    format: Format
    upgrade: Upgrade
    engine: str
    force: bool


def make_lock(job: Job, matrix: Matrix, progress: Progress) -> tuple[Lock, list[Finding]]:
    """Returns `job.previous` itself if that needs no change."""
    wanted, previous = job.wanted, job.previous
    config = wanted.config.path if wanted.config else None
    lock = Lock(wanted.path, job.format, {}, wanted.inputs(), wanted.flags, config)
    sound = previous and not faults(previous, matrix)
    if previous and sound and _needs_no_resolving(job, previous):
        lock = replace(lock, packages=previous.packages)
        if lock == previous:
            return previous, []
        # A checksum would vouch for pins that nothing has checked.
        return (with_checksum(lock) if previous.checksum else lock), []

    same_stack = previous and sound and _stack_inputs(previous) == _stack_inputs(lock)
    keep = same_stack and not any(map(job.upgrade.frees, _PAIR))
    planner = Planner(matrix, wanted, previous if keep else None)
    plans, findings = planner.plans()
    settings = read_settings()
    engine, fallback = open_engine(job.engine, settings, InstallLog("lock"), progress)
    solutions = _solve(job, plans, engine, progress)
    packages = {plan.target: found.packages for plan, found in zip(plans, solutions)}
    portable, notes = make_portable(packages, wanted.path, previous, settings)
    lock = with_checksum(replace(lock, packages=portable))

    findings += [*fallback, *notes, *differences(lock, planner)]
    if unknown := job.upgrade.names - {p.name for group in packages.values() for p in group}:
        summary = f"There is no {', '.join(sorted(unknown))} in the lock to upgrade."
        findings.append(Finding("not-in-lock", "warning", summary))
    return lock, [*findings, *_notes(lock, plans, solutions)]


def _needs_no_resolving(job: Job, previous: Lock) -> bool:
    asked = job.upgrade != Upgrade() or job.format != previous.format
    asked = asked or (job.force and not previous.checksum)
    return not (asked or staleness(previous, job.wanted) or stored_values(previous, job.wanted))


def _notes(lock: Lock, plans: Sequence[Plan], solutions: Sequence[Solution]) -> list[Finding]:
    """Each once, with its platforms unless it is about them all."""
    platforms: dict[Finding, dict[str, None]] = {}
    for plan, solution in zip(plans, solutions):
        guarded = {known.issue.summary for known in plan.known_issues if known.issue.guarded}
        for finding in (*plan.findings, *solution.findings):
            if finding.id != "cpu-twin" and finding.summary not in guarded:  # sync sees to those
                platforms.setdefault(finding, {})[plan.target.platform] = None
    everywhere = {target.platform for target in lock.packages}
    return [
        finding
        if own.keys() == everywhere
        else replace(finding, summary=f"On {' and '.join(own)}: {finding.summary}")
        for finding, own in platforms.items()
    ]


def _stack_inputs(lock: Lock) -> list[object]:
    lines = [*lock.inputs.get("requirements", ()), *lock.inputs.get("constraints", ())]
    own = [line for line in lines if re.split(r"[^\w-]", str(line))[0] in _PAIR]
    return [own, *map(lock.inputs.get, ("profile", "tensorflow", "metal", "matrix"))]


def _solve(job: Job, plans: Sequence[Plan], engine: Engine, progress: Progress) -> list[Solution]:
    pythons = _own_pythons(job, plans) if engine.name == "pip" else {}
    local = [project.line for project in job.wanted.extras.local]
    via = job.format == "requirements"

    def solver(plan: Plan, preferences: Mapping[str, str]) -> Solution:
        target = plan.target
        try:
            found = solve(
                plan, engine, preferences, local=local, python=pythons.get(target), via=via
            )
        except InstallerFailed as failure:
            if not failure.unsolvable:
                raise
            if names := _NO_WHEEL.findall(failure.output):
                raise _no_wheel(job, names[0], target, failure.output) from failure
            raise _conflict(failure, target) from failure
        packages = [own_files(package, target, plan.build) for package in found.packages]
        for package in packages:
            if not (package.wheels or package.sdist or package.source):
                raise _no_wheel(job, package.name, target)
        return replace(found, packages=tuple(packages))

    progress(f"Resolving for {', '.join(dict.fromkeys(plan.target.platform for plan in plans))}")
    return solve_together([_start(job, plan) for plan in plans], solver)


def _start(job: Job, plan: Plan) -> Start:
    """The target's own pins come first, then those of the lock's other targets, then ours."""
    previous, free = job.previous, job.upgrade.frees
    locked = previous.versions(plan.target) if previous else {}
    if previous and not plan.packages.items() <= locked.items():
        # Pins that were chosen for another TensorFlow would be old or untried beside this one.
        alike = [t for t in previous.packages if str(plan.tensorflow) in previous.stack(t).values()]
        pins = {n: v for t in previous.packages for n, v in previous.versions(t).items()} | locked
        locked = {name: version for name, version in pins.items() if name not in plan.pins}
        preferred = {**plan.pins, **(previous.versions(alike[0]) if alike else {}), **locked}
    else:
        preferred = {**plan.pins, **locked}
    limits = [Requirement(f"{p.name}{p.specifier}") for p in job.upgrade.packages if p.specifier]
    return Start(
        replace(plan, constraints=(*plan.constraints, *limits)),
        {name: version for name, version in preferred.items() if not free(name)},
        {name: version for name, version in locked.items() if not free(name)},
    )


def _own_pythons(job: Job, plans: Sequence[Plan]) -> dict[Target, Interpreter]:
    """pip-compile is right only on the target itself."""
    from tfmacenv.host.machine import host_target
    from tfmacenv.operations.python import pick_python

    here = host_target().platform
    if others := sorted({plan.target.platform for plan in plans} - {here}):
        raise InputError(
            f"The pip engine can lock only for this machine, {here}, not for {', '.join(others)}.",
            id="engine-cannot-resolve",
            evidence=["pip-compile reads the markers and wheels of the Python that runs it."],
            advice=["uv locks for every platform from any machine, and pip can sync its lock."],
            fix=[job.wanted.command(platforms=(here,), label="This one")],
        )
    return {
        plan.target: pick_python(plan.target, [plan.target.python], None, lambda _: False, ())
        for plan in plans
        if plan.target.python
    }


def _conflict(failure: InstallerFailed, target: Target) -> InstallError:
    """The diagnosis, with the target that it is about, and without its advice to run create."""
    from tfmacenv.operations.failure import diagnosed

    cause, *notes = diagnosed(failure).findings
    cause = replace(cause, summary=f"On {label(target)}: {cause.summary}", fix=())
    return InstallError.of([cause, *notes], {**failure.result, "target": target.to_json()})


def _no_wheel(job: Job, name: str, target: Target, output: str = "") -> NoFitError:
    facts = target.markers()
    elsewhere = (
        f"sys_platform != '{facts['sys_platform']}' or platform_machine != '{target.machine}'"
    )
    advice = [f'To leave it out there, ask for "{name}; {elsewhere}".']
    advice += ["Wheels for a newer macOS count if you raise --macos."] if target.is_mac else []
    build = (*job.wanted.flags.build, name)
    error = NoFitError(
        f"{name} has no wheel for {target.platform} ({target}), so nothing was written.",
        id="no-wheel-for-target",
        evidence=re.findall(r"hint: (Wheels are available .*|You require .*)", output),
        advice=advice,
        fix=[job.wanted.command(build=build, label="Build it from source")],
    )
    error.result = {"package": name, "target": target.to_json()}
    return error
