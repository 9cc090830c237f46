"""Solving every target, and keeping their versions equal wherever they can be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.errors import InstallerFailed, TfmacenvError
from tfmacenv.installers.solve import Solution
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.plan import Plan

Solver = Callable[[Plan, Mapping[str, str]], Solution]
_PAIR = (*DISTRIBUTIONS, PLUGIN)
# Their versions follow from TensorFlow's, whose generated code needs the last two.
_OF_THE_STACK = (
    *("keras", "tf-keras", "tensorboard", "tensorboard-data-server", "tensorflow-estimator"),
    *("protobuf", "flatbuffers"),
)


@dataclass(frozen=True)
class Start:
    plan: Plan
    preferences: Mapping[str, str]
    locked: Mapping[str, str]  # pins that are not given up for the sake of equality


@dataclass
class _Member:
    start: Start
    solution: Solution
    tried: set[tuple[str, Version]] = field(default_factory=set)

    @property
    def versions(self) -> dict[str, Version]:
        packages = (p for p in self.solution.packages if not p.source and p.name not in _PAIR)
        return {package.name: Version(package.version) for package in packages}


def solve_together(starts: Sequence[Start], solver: Solver) -> list[Solution]:
    """Each target alone first. Then each tries the older versions that the others needed."""
    team = _first_round(starts, solver)
    while moving := [(member, moves) for member in team if (moves := _moves(member, team))]:
        jobs = [_narrowed(member, moves, team) for member, moves in moving]
        for (member, moves), solution in zip(moving, in_parallel(lambda job: solver(*job), jobs)):
            # The first solution's notes stand: the limits of this round are not the user's affair.
            member.solution = replace(solution, findings=member.solution.findings)
            member.tried |= moves.items()
    return [member.solution for member in team]


def _first_round(starts: Sequence[Start], solver: Solver) -> list[_Member]:
    """The preferred pins foretell most moves, and making those at once saves a round."""

    def preferred(start: Start) -> dict[str, Version]:
        return {n: Version(v) for n, v in start.preferences.items() if v and n not in _PAIR}

    def plain(start: Start) -> _Member:
        return _Member(start, solver(start.plan, start.preferences))

    def foreseeing(start: Start) -> _Member:
        moves = _older(start, preferred(start), [(other, preferred(other)) for other in starts])
        if not moves:
            return plain(start)
        limits = [Requirement(f"{name}=={version}") for name, version in moves.items()]
        plan = replace(start.plan, constraints=(*start.plan.constraints, *limits))
        try:
            rest = {name: v for name, v in start.preferences.items() if name not in moves}
            return _Member(start, solver(plan, rest), set(moves.items()))
        except InstallerFailed:
            raise  # the index is at fault, and not the versions
        except TfmacenvError:
            return plain(start)

    team = in_parallel(foreseeing, starts)
    needed = {pin for member in team for pin in member.versions.items() - member.tried}

    def confirmed(member: _Member) -> _Member:
        in_vain = (member.tried & member.versions.items()) - needed
        return plain(member.start) if in_vain else member

    return in_parallel(confirmed, team)


def _moves(member: _Member, team: Sequence[_Member]) -> dict[str, Version]:
    others = [(other.start, other.versions) for other in team]
    return _older(member.start, member.versions, others, member.tried)


def _older(
    start: Start,
    own: Mapping[str, Version],
    others: Sequence[tuple[Start, Mapping[str, Version]]],
    tried: Collection[tuple[str, Version]] = (),
) -> dict[str, Version]:
    """For each package, the oldest of the others' versions that has not been tried."""
    moves: dict[str, Version] = {}
    for other, versions in others:
        alike = other.plan.tensorflow == start.plan.tensorflow
        for name, version in versions.items():
            if name not in own or start.locked.get(name) == str(own[name]):
                continue
            open_ = (alike or name not in _OF_THE_STACK) and (name, version) not in tried
            if open_ and version < moves.get(name, own[name]):
                moves[name] = version
    return moves


def _narrowed(
    member: _Member, moves: Mapping[str, Version], team: Sequence[_Member]
) -> tuple[Plan, dict[str, str]]:
    """What is agreed or locked stays, and the rest may only go down: the solution we have remains.

    The movers are asked for by name, so that they are decided before what depends on them.
    """
    plan, own = member.start.plan, member.versions
    # A package that only the moving targets have may give way, as it costs no equality.
    still = {name for other in team if not _moves(other, team) for name in other.versions}
    limits, preferences = [], {name: str(version) for name, version in moves.items()}
    for name, version in own.items():
        if name in moves:
            limits.append(f"{name}>={moves[name].public},<={version.public}")
        elif name in (*still, *member.start.locked, *_OF_THE_STACK):
            limits.append(f"{name}=={version}")
        else:
            limits.append(f"{name}<={version.public}")
    narrowed = replace(
        plan,
        requirements=(*map(Requirement, moves), *plan.requirements),
        constraints=(*plan.constraints, *map(Requirement, limits)),
    )
    return narrowed, preferences
