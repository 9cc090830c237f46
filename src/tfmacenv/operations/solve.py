"""The step of create that asks the index: a stack and a Python that hold the user's packages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from packaging.requirements import Requirement

from tfmacenv.actions import Create, SpecAction
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.findings import Fix, Reporter
from tfmacenv.fit.changes import Changes, build_question
from tfmacenv.fit.current import prefer_current
from tfmacenv.fit.offers import Offers
from tfmacenv.fit.outcome import Fit, Unsolved
from tfmacenv.fit.search import PackageSearch
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import complete_target
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.matrix.load import load_matrix
from tfmacenv.operations.plan import InstallPlan, named_machine, plan_install
from tfmacenv.operations.python import choose_python
from tfmacenv.resolver.nearest import choices
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.select import Selection
from tfmacenv.target import Target


class Solver:
    """Resolves one create's packages, and the commands that it offers."""

    def __init__(
        self, action: Create, ui: Reporter, log: InstallLog, base: Interpreter | None = None
    ) -> None:
        self._action, self._ui = action, ui
        self.machine = named_machine(action.spec, complete_target(action.machine))
        engine, _ = open_engine(action.engine, read_settings(), log, ui.progress)
        matrix = load_matrix(action.spec.matrix)
        self.search = PackageSearch(matrix, engine, ui.progress, base)
        self.offers = Offers(self.search, action.native, self.machine, self._resolve_offer)

    def solve(self, plan: InstallPlan, venv: VenvTransaction, ask: bool) -> InstallPlan:
        """The plan with its exact packages, perhaps on another stack or Python.

        With `ask`, the user may allow source builds and the download of a Python.
        """
        assert plan.resolution
        self._ui.progress("Resolving the packages")
        try:
            with self.search.reading_releases(plan.resolution):
                fit = self.search.find(plan.resolution, self._choices(plan.resolution))
        except Unsolved as unsolved:
            names = unsolved.builds
            if not (ask and names and self._ui.confirm(build_question(names), plan.action.yes)):
                raise self.offers.error(unsolved) from None
            spec = Changes(names).to_spec(plan.resolution.spec)
            resolution = replace(plan.resolution, spec=spec, build=spec.build)
            return self.solve(replace(plan, resolution=resolution), venv, ask)
        fit = prefer_current(self.search, fit, partial(self._installed, fit.plan), self._for_newer)
        return self.adopt(plan, fit, venv, ask)

    def adopt(self, plan: InstallPlan, fit: Fit, venv: VenvTransaction, ask: bool) -> InstallPlan:
        """The plan that installs this fit."""
        target = fit.plan.target
        if plan.base and plan.base.minor != target.python:
            machine = replace(plan.machine, python=target.python)
            other = replace(plan, spec=fit.plan.spec, machine=machine, base=None)
            plan = choose_python(other, venv, self._ui if ask else None)
        return replace(
            plan, spec=fit.plan.spec, target=target, resolution=fit.plan, solution=fit.solution
        )

    def _installed(self, plan: Plan) -> Iterator[Selection]:
        return (each for each in self._choices(plan) if self._is_here(each.target))

    def _choices(self, plan: Plan) -> Iterator[Selection]:
        """All that the user has left open, with the Pythons that are installed first."""
        found = choices(self.search.matrix, self.machine, plan.spec)
        yield from sorted(found, key=lambda each: not self._is_here(each.target))

    def _resolve_offer(self, action: SpecAction) -> None:
        assert isinstance(action, Create)
        # An offer is for the Mac that the flags describe, and no longer has those flags.
        machine = action.machine
        if self._action.machine.describes_a_mac:
            machine = replace(machine, macos=self.machine.macos, hardware=self.machine.hardware)
        plan = plan_install(replace(action, spec=action.spec.flags(), machine=machine))
        if plan.resolution and not plan.lock:
            named = named_machine(plan.spec, complete_target(machine))
            self.search.find(plan.resolution, choices(plan.matrix, named, plan.spec))

    def _for_newer(self, floors: Sequence[Requirement]) -> list[Fix]:
        """Commands that get a newer release. They will find this run's venv in their way."""
        return [replacing(fix) for fix in self.offers.wider(floors)]

    def _is_here(self, target: Target) -> bool:
        """Whether the Python is installed. On another Mac, any may be."""
        return self.search.base is None or self.search.interpreter(target) is not None


def replacing(fix: Fix) -> Fix:
    """The fix, allowed to replace the venv."""
    assert isinstance(fix.action, Create)
    return replace(fix, action=replace(fix.action, force=True))
