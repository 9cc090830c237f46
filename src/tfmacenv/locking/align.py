"""Solving every target, and keeping their versions equal wherever they can be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.install.solve import Solution
from tfmacenv.locking.parallel import in_parallel
from tfmacenv.matrix.model import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.plan import Plan

Solver = Callable[[Plan, Mapping[str, str]], Solution]
# Their versions follow from the stack.
_FIXED = (*DISTRIBUTIONS, PLUGIN, "tensorboard", "tensorflow-estimator", "tf-keras")


@dataclass(frozen=True)
class Start:
    plan: Plan
    preferences: Mapping[str, str]
    locked: Mapping[str, str]  # pins that are not given up for the sake of equality


def solve_together(starts: Sequence[Start], solver: Solver) -> list[Solution]:
    """Each target alone first. Then each tries the older versions that the others needed."""
    solutions = in_parallel(lambda start: solver(start.plan, start.preferences), starts)
    tried: list[set[tuple[str, Version]]] = [set() for _ in starts]
    while True:
        versions = [_versions(solution) for solution in solutions]
        moves = [
            _moves(own, versions, start.locked, done)
            for own, start, done in zip(versions, starts, tried)
        ]
        moving = [index for index, move in enumerate(moves) if move]
        if not moving:
            return solutions
        jobs = [_narrowed(starts[i].plan, versions[i], moves[i]) for i in moving]
        for index, solution in zip(moving, in_parallel(lambda job: solver(*job), jobs)):
            # The first solution's notes stand: the limits of this round are not the user's affair.
            solutions[index] = replace(solution, findings=solutions[index].findings)
            tried[index] |= moves[index].items()


def _versions(solution: Solution) -> dict[str, Version]:
    return {p.name: Version(p.version) for p in solution.packages if not p.source}


def _moves(
    own: Mapping[str, Version],
    everyone: Sequence[Mapping[str, Version]],
    locked: Mapping[str, str],
    tried: Collection[tuple[str, Version]],
) -> dict[str, Version]:
    moves = {}
    for name, version in own.items():
        older = [
            other[name]
            for other in everyone
            if other.get(name, version) < version and (name, other[name]) not in tried
        ]
        if older and name not in _FIXED and locked.get(name) != str(version):
            moves[name] = min(older)
    return moves


def _narrowed(
    plan: Plan, own: Mapping[str, Version], moves: Mapping[str, Version]
) -> tuple[Plan, dict[str, str]]:
    """Only the movers may move, and only down, so the solution that we have always remains."""
    limits = [
        Requirement(
            f"{name}>={moves[name].public},<={version.public}"
            if name in moves
            else f"{name}=={version}"
        )
        for name, version in own.items()
        if name not in DISTRIBUTIONS
    ]
    preferences = {name: str(version) for name, version in moves.items()}
    return replace(plan, constraints=(*plan.constraints, *limits)), preferences
