"""The step of create that imports the user's packages, and finds a cure if they fail."""

from __future__ import annotations

from tfmacenv.actions import Create
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.findings import CheckResult, Reporter
from tfmacenv.fit.outcome import Fit
from tfmacenv.healing.trial import check_packages, open_trial
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.log import InstallLog
from tfmacenv.operations.cure import cure_or_offer
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.operations.solve import Solver, replacing
from tfmacenv.resolver.plan import Plan
from tfmacenv.verify.imports import import_packages


def prove_packages(
    plan: InstallPlan, python: Interpreter, venv: VenvTransaction, log: InstallLog, ui: Reporter
) -> tuple[InstallPlan | None, CheckResult | None]:
    """Return the result of the imports, or else a plan to install in place of this one."""
    environment, resolution = Environment.of(python), plan.resolution
    assert resolution and environment.record and isinstance(plan.action, Create)
    imports = check_packages(python, resolution, environment.record.requested, ui.progress)
    if not imports.failures or _stack_is_broken(python, environment, resolution):
        return None, imports.result()
    solver = Solver(plan.action, ui, log, plan.base)
    plan = plan if plan.solution else solver.solve(plan, venv, ask=False)
    assert plan.resolution and plan.solution
    fit = Fit(plan.resolution, plan.solution)
    with open_trial(solver.search) as trial:
        cured, fixes = cure_or_offer(trial, solver.offers, fit, imports.failures)
    if cured:
        return solver.adopt(plan, cured, venv, ask=False), None
    return None, imports.result([*map(replacing, fixes)])


def _stack_is_broken(python: Interpreter, environment: Environment, plan: Plan) -> bool:
    """Whether TensorFlow fails with our own pins, which no change to other packages would cure."""
    dist = environment.tensorflow_dist
    if dist is None or plan.moved_pins(environment.versions()):
        return False
    return bool(import_packages(python, [dist.name], lambda _: None).failures)
