"""What comes of resolving the user's packages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tfmacenv.fit.obstacles import Obstacle
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.solve import Solution
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import chosen_note
from tfmacenv.target import dotted


class Fit(NamedTuple):
    plan: Plan
    solution: Solution


class Blocked(NamedTuple):
    """A failed resolution."""

    plan: Plan
    error: InstallerFailed
    obstacle: Obstacle


class Unsolved(Exception):
    """The packages do not resolve. `nearest` does, with the obstacles built or left out."""

    def __init__(self, first: Blocked, obstacles: Sequence[Obstacle], nearest: Fit | None) -> None:
        super().__init__(obstacles[0].summary)
        self.first, self.obstacles, self.nearest = first, [*dict.fromkeys(obstacles)], nearest
        self._unbuilt = nearest.solution.unbuilt if nearest else ()

    def including(self, others: Iterable[Unsolved]) -> Unsolved:
        """This failure, with the obstacles and builds of other targets' too."""
        for other in others:
            known = {each.packages for each in self.obstacles}
            self.obstacles += [each for each in other.obstacles if each.packages not in known]
            self._unbuilt = tuple(dict.fromkeys((*self._unbuilt, *other._unbuilt)))
        return self

    @property
    def builds(self) -> tuple[str, ...]:
        """The packages to build from source, if that alone would do."""
        only = all(each.permanent and each.packages[0] in self._unbuilt for each in self.obstacles)
        return self._unbuilt if only else ()


def moved(found: Fit, first: Plan, reason: str) -> Fit:
    """The fit with a note on why it is not on the first plan's stack and Python."""
    plan = found.plan
    if (plan.stack, plan.target.python) == (first.stack, first.target.python):
        return found
    assert plan.target.python
    choice = f"TensorFlow {plan.stack.tensorflow} with Python {dotted(plan.target.python)}"
    note = chosen_note(choice, reason)
    others = (finding for finding in plan.findings if finding.id != note.id)
    return found._replace(plan=replace(plan, findings=(note, *others)))
