"""Choosing the interpreter that a venv is built on."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.environments.environment import Environment
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import NoFitError
from tfmacenv.findings import Fix, Reporter
from tfmacenv.host.pythons import find_python, python_at
from tfmacenv.operations.plan import InstallPlan


def keep_python(plan: InstallPlan, installed: Environment | None) -> InstallPlan | None:
    """The plan on the Python of the venv that is there, if it fits that one."""
    own = installed and installed.interpreter
    if not own or own.arch != plan.machine.arch or own.minor not in plan.pythons:
        return None
    plan = replace(plan, machine=replace(plan.machine, python=own.minor)).on_python(own.minor)
    if not plan.lock:
        return plan
    return replace(plan, lock_targets={plan.target: plan.resolution}, base=own)


def choose_python(plan: InstallPlan, venv: VenvTransaction, ui: Reporter | None) -> InstallPlan:
    """The plan with its interpreter: the one given, the venv's own, or the newest that fits.

    With no `ui`, no download is offered.
    """
    from tfmacenv.installers.python import pick_python  # slow to import

    action, path = plan.action, plan.action.machine.interpreter
    base = venv.outside(python_at(str(path)) if path else plan.base)
    if base and not base.standard:
        raise NoFitError(
            f"{base.path} is not a standard CPython, and TensorFlow has wheels for no other.",
            id="python-not-found",
            fix=[Fix(action.on_python(base.minor))],
        )
    if not base and (preferred := plan.spec.preferred_python) and preferred in plan.pythons:
        base = find_python([preferred], plan.machine.arch)
    base = base or pick_python(
        plan.machine, plan.pythons, action, lambda text: bool(ui and ui.confirm(text, action.yes))
    )
    return replace(plan.on_python(base.minor), base=base)
