"""Solving every target, and keeping their versions equal wherever they can be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.errors import TfmacenvError
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.solve import Solution
from tfmacenv.matrix.pair import PAIR_NAMES
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.plan import Plan

Solver = Callable[[Plan, Mapping[str, str]], Solution]
# Their versions follow from TensorFlow's, whose generated code needs the last two.
_TIED_TO_TENSORFLOW = (
    "keras",
    "tf-keras",
    "tensorboard",
    "tensorboard-data-server",
    "tensorflow-estimator",
    "protobuf",
    "flatbuffers",
)


class TargetJob(NamedTuple):
    plan: Plan
    preferences: Mapping[str, str]
    locked: Mapping[str, str]  # pins that are not given up for the sake of equality


@dataclass
class _Solved:
    job: TargetJob
    solution: Solution
    tried: set[tuple[str, Version]] = field(default_factory=set)

    @property
    def versions(self) -> dict[str, Version]:
        packages = (p for p in self.solution.packages if not p.source and p.name not in PAIR_NAMES)
        return {package.name: Version(package.version) for package in packages}


def solve_together(jobs: Sequence[TargetJob], solver: Solver) -> list[Solution]:
    """Solve each target alone, then retry each with the older versions that the others needed."""
    targets = _first_round(jobs, solver)
    while moving := [(solved, moves) for solved in targets if (moves := _moves(solved, targets))]:
        retries = [_narrowed(solved, moves, targets) for solved, moves in moving]
        for (solved, moves), solution in zip(
            moving, in_parallel(lambda job: solver(*job), retries)
        ):
            # Keep the first notes: this round's limits are ours, and not the user's.
            solved.solution = replace(solution, findings=solved.solution.findings)
            solved.tried |= moves.items()
    return [solved.solution for solved in targets]


def _first_round(jobs: Sequence[TargetJob], solver: Solver) -> list[_Solved]:
    """Solve with the downgrades that the preferred pins predict, to save a round."""

    def preferred(job: TargetJob) -> dict[str, Version]:
        return {n: Version(v) for n, v in job.preferences.items() if v and n not in PAIR_NAMES}

    def plain(job: TargetJob) -> _Solved:
        return _Solved(job, solver(job.plan, job.preferences))

    def with_predictions(job: TargetJob) -> _Solved:
        moves = _older(job, preferred(job), [(other, preferred(other)) for other in jobs])
        if not moves:
            return plain(job)
        limits = [Requirement(f"{name}=={version}") for name, version in moves.items()]
        plan = replace(job.plan, constraints=(*job.plan.constraints, *limits))
        try:
            rest = {name: v for name, v in job.preferences.items() if name not in moves}
            return _Solved(job, solver(plan, rest), set(moves.items()))
        except TfmacenvError as error:
            if isinstance(error, InstallerFailed) and not error.failure.unsolvable:
                raise  # the index is at fault, and not the versions
            return plain(job)

    targets = in_parallel(with_predictions, jobs)
    needed = {pin for solved in targets for pin in solved.versions.items() - solved.tried}

    def confirmed(solved: _Solved) -> _Solved:
        unneeded = (solved.tried & solved.versions.items()) - needed
        return plain(solved.job) if unneeded else solved

    return in_parallel(confirmed, targets)


def _moves(solved: _Solved, targets: Sequence[_Solved]) -> dict[str, Version]:
    """The downgrades that this target should still try."""
    others = [(other.job, other.versions) for other in targets]
    return _older(solved.job, solved.versions, others, solved.tried)


def _older(
    job: TargetJob,
    own: Mapping[str, Version],
    others: Sequence[tuple[TargetJob, Mapping[str, Version]]],
    tried: Collection[tuple[str, Version]] = (),
) -> dict[str, Version]:
    """For each package, the oldest of the others' versions that has not been tried."""
    moves: dict[str, Version] = {}
    for other, versions in others:
        alike = other.plan.pair.tensorflow == job.plan.pair.tensorflow
        for name, version in versions.items():
            if name not in own or job.locked.get(name) == str(own[name]):
                continue
            may_try = (alike or name not in _TIED_TO_TENSORFLOW) and (name, version) not in tried
            if may_try and version < moves.get(name, own[name]):
                moves[name] = version
    return moves


def _narrowed(
    solved: _Solved, moves: Mapping[str, Version], targets: Sequence[_Solved]
) -> tuple[Plan, dict[str, str]]:
    """The plan and preferences for a retry, in which versions may only go down.

    The current solution meets these limits, so the retry cannot fail. The packages to move are
    required by name, so that they are decided before what depends on them.
    """
    plan, own = solved.job.plan, solved.versions
    # A package that only the moving targets have may give way, as it costs no equality.
    unmoved = {name for other in targets if not _moves(other, targets) for name in other.versions}
    limits, preferences = [], {name: str(version) for name, version in moves.items()}
    for name, version in own.items():
        if name in moves:
            limits.append(f"{name}>={moves[name].public},<={version.public}")
        elif name in (*unmoved, *solved.job.locked, *_TIED_TO_TENSORFLOW):
            limits.append(f"{name}=={version}")
        else:
            limits.append(f"{name}<={version.public}")
    narrowed = replace(
        plan,
        requirements=(*map(Requirement, moves), *plan.requirements),
        constraints=(*plan.constraints, *map(Requirement, limits)),
    )
    return narrowed, preferences
