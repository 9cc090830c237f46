"""Carrying over what the build of the venv that is there found out about the packages."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from tfmacenv.actions import Create
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import readable_record, recorded_cures
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import NoFitError
from tfmacenv.operations.diff import compare
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.resolver.nearest import choices
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan, resolve


def recall(plan: InstallPlan, venv: VenvTransaction, installed: Environment | None) -> InstallPlan:
    """The plan with the venv's cures. If the venv can stay, also on the stack chosen for it."""
    record = readable_record(venv.path) if plan.needs_solving else None
    if record is None:
        return plan
    assert isinstance(plan.action, Create)
    cures = recorded_cures(record, plan.spec)
    if plan.action.force:  # the user's own code may have been mended since, so it is tried again
        cures = tuple(rule for rule in cures if rule.version or not rule.fails)
    spec = replace(plan.action.spec, cures=cures)
    if spec.cures:
        with suppress(NoFitError):  # the user now names a stack that they failed on
            plan = _on(plan, resolve(plan.matrix, plan.machine, replace(plan.action, spec=spec)))
    python = installed and installed.interpreter
    if record.chosen and python and plan.machine.python in (None, python.minor):
        for found in choices(plan.matrix, replace(plan.machine, python=python.minor), plan.spec):
            if str(found.stack.tensorflow) == record.chosen:
                chosen = _on(plan, make_plan(plan.matrix, found))
                return plan if compare(installed, chosen).other_request else chosen
    return plan


def _on(plan: InstallPlan, resolution: Plan) -> InstallPlan:
    return replace(plan, spec=resolution.spec, target=resolution.target, resolution=resolution)
