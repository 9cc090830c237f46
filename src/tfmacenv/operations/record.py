"""Writing a venv's record, and the protection that follows from it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tfmacenv.environments.environment import Environment
from tfmacenv.environments.protection import protect
from tfmacenv.environments.record import Record, write_record
from tfmacenv.errors import TfmacenvError
from tfmacenv.files import relative
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import requested_names
from tfmacenv.installers.solve import Solution
from tfmacenv.matrix.model import Matrix
from tfmacenv.operations.diff import recorded_inputs
from tfmacenv.operations.plan import KERNEL_PACKAGE, InstallPlan
from tfmacenv.project.table import spec_table


def make_record(
    plan: InstallPlan, base: Interpreter, environment: Environment, solution: Solution
) -> Record:
    """The record of a venv in which the plan has just been installed."""
    why: dict[str, Any] = {"target": plan.target.to_json()}
    if plan.resolution:
        described = plan.resolution.to_json()
        why |= {key: described[key] for key in ("profile", "twin_of", "evidence", "bounds")}
        why["known_issues"] = [issue.id for issue in plan.resolution.known_issues]
    elif not plan.target.is_mac:
        why["twin_of"] = _twin_of(plan)
    if plan.lock:
        why["lock"] = os.path.abspath(plan.lock.path)
    spec = replace(plan.spec, platforms=(), pythons=(), macos=None)
    if plan.action.kernel:
        spec = replace(spec, requirements=(*spec.requirements, KERNEL_PACKAGE))
    config = spec.project_file
    lines = (
        plan.lock.inputs.get("requirements", ())
        if plan.lock
        else plan.resolution and plan.resolution.requirements
    )
    return Record(
        command="sync" if plan.lock else "create",
        inputs=recorded_inputs(plan),
        why=why,
        python=base.release,
        arch=base.arch,
        installed=environment.versions(),
        spec=spec_table(spec, environment.path.parent),
        flags=spec_table(replace(spec.flags(), pythons=()), environment.path.parent),
        config=relative(config, environment.path.parent) if config else None,
        requested=requested_names(map(str, lines or ()), solution.packages),
        chosen=spec.chosen_tensorflow,
        cures=[rule.to_table() for rule in spec.cures],
        validate=plan.action.validation is not None,
    )


def _twin_of(plan: InstallPlan) -> dict[str, str] | None:
    """The stack that a lock's Linux target stands for."""
    from tfmacenv.lockfile.targets import locked_plan  # slow to import

    assert plan.lock
    with suppress(TfmacenvError):  # a lock may be copied without the matrix that has its stack
        return locked_plan(plan.matrix, plan.lock, plan.target, plan.spec).stack.packages
    return None


def store(python: Interpreter, record: Record, matrix: Matrix) -> None:
    """Write the record of the venv, and turn its protection on or off as the record says."""
    protect(Environment(python.site_packages, python.prefix), record, matrix, python.arch)
    write_record(python.prefix, record)
