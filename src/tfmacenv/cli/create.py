from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from packaging.requirements import Requirement

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.building import (
    DEFAULT_PATH,
    building_options,
    building_words,
    conclude,
    recover,
    validation_choice,
)
from tfmacenv.cli.flags import (
    FILE,
    MachineFlags,
    StackFlags,
    engine_option,
    machine_options,
    stack_options,
)
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.plan import show_choice, show_plan
from tfmacenv.environments.record import read_record
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.log import InstallLog
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix
from tfmacenv.operations.job import Job, create, examine
from tfmacenv.operations.kernel import KERNEL_PACKAGE, register_kernel
from tfmacenv.operations.python import pick_python
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import fitting_pythons
from tfmacenv.target import Minor, Target, dotted


@click.command(
    "create",
    epilog=examples(
        "tfmacenv create",
        "tfmacenv create --profile keras2 --with pandas --kernel",
        "tfmacenv create ~/envs/old --tensorflow 2.9 -r requirements.txt",
    ),
)
@click.argument("path", type=FILE, default=DEFAULT_PATH)
@stack_options
@machine_options
@engine_option
@click.option("--lock", "lock_file", type=FILE, metavar="FILE", help="Install exactly this lock.")
@click.option("--force", is_flag=True, help="Replace the venv that is there.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--kernel", is_flag=True, help="Register it as a Jupyter kernel.")
@building_options
@reporting
def command(
    out: Output,
    path: Path,
    stack: StackFlags,
    machine: MachineFlags,
    engine: str,
    lock_file: Path | None,
    force: bool,
    dry_run: bool,
    no_verify: bool,
    kernel: bool,
    require_gpu: bool | None,
    leak_seconds: float,
    yes: bool,
) -> CommandResult:
    """Build a venv (default .venv) and validate it."""
    path = Path(os.path.expanduser(path))
    validation = validation_choice(no_verify, require_gpu, leak_seconds)
    if not dry_run:
        recover(out, path)
    if lock_file:
        from tfmacenv.cli.from_lock import SyncFlags, create_from_lock

        flags = SyncFlags(path, lock_file, machine, engine, validation, yes)
        return create_from_lock(out, replace(flags, force=force, dry_run=dry_run), stack, kernel)
    request, extras = stack.read("create", *([] if path == DEFAULT_PATH else [str(path)]))
    switches = [flag for flag, on in (("--force", force), ("--kernel", kernel)) if on]
    given = [*switches, *building_words(engine, validation, yes)]
    request = replace(
        request,
        requirements=(*request.requirements, *([Requirement(KERNEL_PACKAGE)] if kernel else ())),
        carry=(*request.carry, *given),
    )
    matrix, slot = load_matrix(stack.matrix_file), VenvTransaction(path, out.notify)
    target = machine.target()
    target = replace(target, python=target.python or extras.python)
    plan = resolve(matrix, target, request)
    again = request.argv(*machine.words())

    if machine.another_mac and not _is_this_machine(target):
        if not dry_run:
            raise InputError(
                f"create builds for this machine, and the flags describe another: {target}.",
                id="bad-usage",
                advice=["resolve shows what that Mac would get, and lock pins it from here."],
                fix=[Fix.of(*request.argv(), label="Build for this machine")],
            )
        show_plan(out, plan)
        return CommandResult(
            {**plan.to_json(), "dry_run": True, "checks": []}, (*plan.findings, *extras.notes)
        )

    minors = _pythons(matrix, target, request, None if force else slot)
    base = pick_python(
        target,
        minors,
        slot.outside(machine.interpreter),
        lambda question: not dry_run and out.confirm(question, yes),
        request.argv(),
    )
    plan = resolve(matrix, replace(target, python=base.minor), request)
    job = Job(slot, request, plan, base, extras.local, engine, force, validation, again)
    result = {
        **plan.to_json(),
        "path": str(slot.path),
        "interpreter": str(base.path),
        "dry_run": dry_run,
    }
    if dry_run:
        return _dry_run(out, job, result, (*plan.findings, *extras.notes))

    log = InstallLog("create")
    created = create(job, matrix, log, out.progress)
    python = created.python
    name = register_kernel(python, str(plan.tensorflow), log) if kernel else None
    show_choice(out, plan)
    findings = (*created.findings, *_still_relevant(plan), *extras.notes)
    built = log.path if created.changed else None
    return conclude(out, path, python, created.finished, result, findings, log=built, kernel=name)


def _is_this_machine(target: Target) -> bool:
    host = MachineFlags().target()
    same_macos = not (target.macos and host.macos) or target.macos[0] == host.macos[0]
    return host.is_mac and host.hardware == target.hardware and same_macos


def _pythons(
    matrix: Matrix, target: Target, request: Request, slot: VenvTransaction | None
) -> list[Minor]:
    """The Pythons to look for. A venv that is there keeps its own, whatever was installed since."""
    if target.python:
        return [target.python]
    fitting = fitting_pythons(matrix, target, request)
    record = slot and (slot.path / "bin/python").exists() and read_record(slot.path)
    kept = [minor for minor in fitting if record and record.inputs.get("python") == dotted(minor)]
    return kept or fitting


def _still_relevant(plan: Plan) -> list[Finding]:
    """Validation, or the warning that it was skipped, has the last word on what a guard cures."""
    settled = {known.issue.summary for known in plan.known_issues if known.issue.guarded}
    return [finding for finding in plan.findings if finding.summary not in settled]


def _dry_run(
    out: Output, job: Job, result: dict[str, Any], findings: tuple[Finding, ...]
) -> CommandResult:
    job.slot.check_replaceable(project.path for project in job.projects)
    action = (
        "keep"
        if isinstance(examine(job), Interpreter)
        else "create"
        if job.slot.vacant
        else "replace"
    )
    show_plan(out, job.plan)
    closing = [f"Dry run: would {action} {job.slot.shown}, with {job.base.path}."]
    return CommandResult({**result, "action": action, "checks": []}, findings, closing=closing)
