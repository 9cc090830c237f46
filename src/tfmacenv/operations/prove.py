"""The step of create that imports the user's packages, and finds a cure if they fail."""

from __future__ import annotations

from tfmacenv.actions import Create
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.findings import CheckResult, Reporter
from tfmacenv.fit.search import Fit
from tfmacenv.healing.trial import check_packages, keras_fails, open_trial
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.log import InstallLog
from tfmacenv.operations.heal import heal
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.operations.solve import Solver, replacing


def prove_packages(
    plan: InstallPlan, python: Interpreter, venv: VenvTransaction, log: InstallLog, ui: Reporter
) -> tuple[InstallPlan | None, CheckResult | None]:
    """Return the result of the imports, or else a plan to install in place of this one."""
    environment, resolution = Environment.of(python), plan.resolution
    assert resolution and environment.record and isinstance(plan.action, Create)
    imports = check_packages(python, resolution, environment.record.requested, ui.progress)
    # If the stack is as pinned and does not work, validation will say why.
    as_pinned = not resolution.moved_pins(environment.versions())
    if not imports.failures or (as_pinned and keras_fails(python)):
        return None, imports.result()
    solver = Solver(plan.action, ui, log, plan.base)
    plan = plan if plan.solution else solver.solve(plan, venv, ask=False)
    assert plan.resolution and plan.solution
    fit = Fit(plan.resolution, plan.solution)
    with open_trial(solver.search) as trial:
        cured, fixes = heal(trial, solver.offers, fit, imports.failures)
    if cured:
        return solver.adopt(plan, cured, venv, ask=False), None
    return None, imports.result([*map(replacing, fixes)])
