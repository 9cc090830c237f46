"""`create`: from a request to a validated venv."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tfmacenv.environments.record import Record, read_record
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InstallerFailed
from tfmacenv.findings import Finding, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine, Package
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.solve import Solution, pinned_solution, solve
from tfmacenv.matrix.model import Matrix
from tfmacenv.operations.build import FILES_OK, Finished, build_venv, finish, not_validated
from tfmacenv.operations.existing import reusable
from tfmacenv.operations.rescue import rescues
from tfmacenv.project.entries import LocalProject
from tfmacenv.redact import without_credentials
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.request import Request
from tfmacenv.variables import selections

if TYPE_CHECKING:
    from tfmacenv.actions import ValidationOptions


@dataclass(frozen=True)
class Job:
    slot: VenvTransaction
    request: Request
    plan: Plan
    base: Interpreter
    projects: Sequence[LocalProject]
    engine: str
    force: bool
    validation: ValidationOptions | None  # None for --no-verify
    again: Sequence[str]  # the command that was run, for fixes

    @property
    def local(self) -> list[str]:
        """The local projects, as an installer takes them."""
        return [project.line for project in self.projects]

    @property
    def inputs(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "stack": [f"{name}=={version}" for name, version in plan.packages.items()],
            "platform": plan.target.platform,
            "python": plan.target.to_json()["python"],
            "extras": sorted(
                without_credentials(str(line)) for line in (*plan.requirements, *self.local)
            ),
            "constraints": sorted(without_credentials(str(line)) for line in plan.user_constraints),
            "selections": selections(plan.requirements),
        }


@dataclass(frozen=True)
class Created:
    python: Interpreter
    changed: bool
    finished: Finished
    findings: tuple[Finding, ...]


def create(job: Job, matrix: Matrix, log: InstallLog, progress: Progress) -> Created:
    slot, findings = job.slot, list[Finding]()
    with slot.held(progress):
        found = examine(job)
        changed = not isinstance(found, Interpreter)
        findings += [found] if isinstance(found, Finding) else []
        python = (
            found
            if isinstance(found, Interpreter)
            else _build(job, matrix, log, progress, findings)
        )
        record = read_record(slot.path)
        if not changed and record and record.validated and not _stricter(job.validation):
            reason = "It passed when it was built. `tfmacenv verify` runs it again."
            finished = Finished((FILES_OK, *not_validated(reason)))
        else:
            finished = finish(slot, python, matrix, job.validation, progress)
    return Created(python, changed, finished, tuple(findings))


def examine(job: Job) -> Interpreter | Finding | None:
    """The Python of a venv that needs no building, or why it does. Raises if one is in the way."""
    if job.slot.vacant:
        return None
    record = None if job.force else read_record(job.slot.path)
    if record is None:
        job.slot.check_replaceable()
    return None if job.force else reusable(job.slot, record, job.plan, job.inputs, job.again)


def _stricter(options: ValidationOptions | None) -> bool:
    return bool(options and options.require_gpu)


def _build(
    job: Job, matrix: Matrix, log: InstallLog, progress: Progress, findings: list[Finding]
) -> Interpreter:
    plan = job.plan
    job.slot.check_replaceable(project.path for project in job.projects)
    engine, fallback = open_engine(job.engine, read_settings(), log, progress)
    findings += fallback

    def install(python: Interpreter) -> Sequence[Package]:
        try:
            solution = install_plan(plan, job.local, engine, python, progress)
        except InstallerFailed as failure:
            if failure.unsolvable and (plan.requirements or plan.user_constraints or job.local):
                progress("Looking for a stack that your extras fit")
                fixes = rescues(failure, matrix, plan, job.request, job.local, engine, python)
                failure.findings[0] = replace(failure.findings[0], fix=tuple(fixes))
            raise
        findings.extend(solution.findings)
        return solution.packages

    described = plan.to_json()
    why = {key: described[key] for key in ("profile", "target", "twin_of", "evidence", "bounds")}
    why["known_issues"] = [known.issue.id for known in plan.known_issues]
    return build_venv(job.slot, job.base, install, Record("create", job.inputs, why), log, progress)


def install_plan(
    plan: Plan, local: Sequence[str], engine: Engine, python: Interpreter, progress: Progress
) -> Solution:
    """The shipped pins as they are, unless extras or the user's index call for resolving."""
    plan = replace(plan, target=replace(plan.target, macos=plan.target.macos or plan.stack.macos))

    def install(solution: Solution) -> Solution:
        progress(f"Installing {plan} ({len(solution.packages)} packages)")
        engine.install(python, plan.target, solution.packages, build=plan.build)
        return solution

    plain = plan.pinned and not (plan.requirements or local or plan.user_constraints)
    if plain:
        try:
            return install(pinned_solution(plan))
        except InstallerFailed as failure:
            if not failure.unsolvable:
                raise
    progress("Resolving the packages")
    solution = install(solve(plan, engine, local=local, python=python))
    moved = tuple(
        f"{p.name} {p.version}, not {plan.pins[p.name]}"
        for p in solution.packages
        if plan.pins.get(p.name, p.version) != p.version
    )
    if not moved:
        return solution
    cause = "Your index lacks some of our pins" if plain else "Your extras moved some of our pins"
    note = Finding("pins-moved", "warning" if plain else "info", f"{cause}.", moved)
    return replace(solution, findings=(*solution.findings, note))
