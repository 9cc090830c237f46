"""The fourth step of create and sync: build the venv, inside a transaction."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement

from tfmacenv.actions import Create, WriteLock
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import Record, write_record
from tfmacenv.environments.scripts import requote_launchers
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InstallError
from tfmacenv.findings import Finding, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine, Package
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.solve import Solution, pinned_solution, resolve_dependencies
from tfmacenv.installers.sources import conceal_origins
from tfmacenv.installers.venv import make_venv
from tfmacenv.lockfile.wheelhouse import packages_from
from tfmacenv.operations.conflict import suggest_after_conflict
from tfmacenv.operations.diff import recorded_inputs
from tfmacenv.operations.plan import KERNEL_PACKAGE, InstallPlan
from tfmacenv.project.table import spec_table
from tfmacenv.resolver.plan import Plan
from tfmacenv.variables import expand


def install(
    plan: InstallPlan, venv: VenvTransaction, log: InstallLog, progress: Progress
) -> tuple[Interpreter, list[Finding]]:
    """Build a new venv, and return its Python. After a failure, the old venv is back."""
    base = plan.base
    assert base
    locked = _locked_packages(plan, progress)
    engine, findings = open_engine(plan.action.engine, read_settings(), log, progress)
    with venv.replacing():
        progress(f"Creating {venv.shown} with Python {base.release} ({base.path})")
        python = make_venv(venv.path, base, log)
        if plan.lock:
            solution = _install_locked(plan, locked, engine, python, progress)
        else:
            solution = _install_resolved(plan, engine, python, progress)
        requote_launchers(venv.path)
        environment = Environment(python.site_packages, venv.path)
        expected = {package.name: package.version for package in solution.packages}
        if problems := environment.check_installed_files(expected):
            raise InstallError(
                "The installer reported success, but files are missing.",
                id="install-incomplete",
                evidence=problems,
                advice=[
                    f"Its cache may be damaged: retry with UV_NO_CACHE=1. Full log: {log.path}"
                ],
            )
        conceal_origins(environment)
        write_record(venv.path, _record(plan, base, environment))
    return python, [*findings, *solution.findings]


def _record(plan: InstallPlan, base: Interpreter, environment: Environment) -> Record:
    why: dict[str, Any] = {"target": plan.target.to_json()}
    if plan.resolution:
        described = plan.resolution.to_json()
        why |= {key: described[key] for key in ("profile", "twin_of", "evidence", "bounds")}
        why["known_issues"] = [issue.id for issue in plan.resolution.known_issues]
    if plan.lock:
        why["lock"] = os.path.abspath(plan.lock.path)
    spec = replace(plan.spec, platforms=(), pythons=(), macos=None)
    if plan.action.kernel:
        spec = replace(spec, requirements=(*spec.requirements, KERNEL_PACKAGE))
    return Record(
        command="sync" if plan.lock else "create",
        inputs=recorded_inputs(plan),
        why=why,
        python=base.release,
        arch=base.arch,
        installed=environment.versions(),
        spec=spec_table(spec, environment.path.parent),
        validate=plan.action.validation is not None,
    )


def _locked_packages(plan: InstallPlan, progress: Progress) -> tuple[Package, ...]:
    """The lock's packages, checked as far as they can be before the old venv is moved."""
    if plan.lock is None:
        return ()
    packages = plan.lock.packages[plan.target]
    if folder := plan.action.wheelhouse:
        progress(f"Checking the wheels in {folder}")
        packages = packages_from(folder, plan.lock, plan.target)
    for package in packages:
        expand(package.line())  # raises for a variable that is not set
    return packages


def _install_locked(
    plan: InstallPlan,
    packages: tuple[Package, ...],
    engine: Engine,
    python: Interpreter,
    progress: Progress,
) -> Solution:
    lock, wheelhouse = plan.lock, plan.action.wheelhouse
    assert lock
    progress(f"Installing {len(packages)} packages from {lock.path}")
    build = lock.inputs.get("build", ())
    try:
        engine.install(
            python, plan.target, packages, build=build, hashes=True, wheelhouse=wheelhouse
        )
    except InstallerFailed as error:
        name = error.failure.package
        if error.failure.kind != "hash-mismatch" or not name:
            raise
        relock = WriteLock(lock.path, upgrade_packages=(Requirement(name),)).command
        advice = f"If you changed a variable in its URL to get another file, run `{relock}`."
        raise error.amended(advice=(advice, *error.cause.advice)) from None
    return Solution(packages)


def _install_resolved(
    plan: InstallPlan, engine: Engine, python: Interpreter, progress: Progress
) -> Solution:
    resolution, action = plan.resolution, plan.action
    assert resolution and isinstance(action, Create)
    try:
        return _install_plan(resolution, engine, python, progress)
    except InstallerFailed as error:
        if not (error.failure.unsolvable and resolution.has_user_requirements):
            raise
        progress("Looking for a stack that your packages fit")
        fixes = suggest_after_conflict(
            error.failure, plan.matrix, resolution, action, engine, python
        )
        raise error.amended(fix=tuple(fixes)) from None


def _install_plan(plan: Plan, engine: Engine, python: Interpreter, progress: Progress) -> Solution:
    """Install the matrix's pins, or resolve if the user's packages or index call for it."""
    plan = replace(plan, target=replace(plan.target, macos=plan.target.macos or plan.stack.macos))

    def installed(solution: Solution) -> Solution:
        progress(f"Installing {plan.pair} ({len(solution.packages)} packages)")
        engine.install(python, plan.target, solution.packages, build=plan.build)
        return solution

    plain = plan.pins_complete and not plan.has_user_requirements
    if plain:
        try:
            return installed(pinned_solution(plan))
        except InstallerFailed as error:
            if not error.failure.unsolvable:
                raise
    progress("Resolving the packages")
    solution = installed(resolve_dependencies(plan, engine, python=python))
    moved = tuple(
        f"{p.name} {p.version}, not {plan.pins[p.name]}"
        for p in solution.packages
        if plan.pins.get(p.name, p.version) != p.version
    )
    if not moved:
        return solution
    cause = "Your index lacks" if plain else "Your packages rule out"
    summary = f"{cause} some of the versions that tfmacenv pins."
    note = Finding("pins-moved", "warning" if plain else "info", summary, moved)
    return replace(solution, findings=(*solution.findings, note))
