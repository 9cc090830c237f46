"""Resolving the user's packages on one stack and Python after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfmacenv.findings import Progress
from tfmacenv.fit.obstacles import Obstacle, explain, involves_stack, tensorflow_limits
from tfmacenv.fit.outcome import Blocked, Fit, Unsolved, moved
from tfmacenv.fit.outdated import standings
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import host_target
from tfmacenv.host.pythons import find_python
from tfmacenv.installers.engine import Engine, Package
from tfmacenv.installers.failure import InstallerFailed, InstallFailure
from tfmacenv.installers.solve import NOTHING_ASSUMED, Assumed, resolve_dependencies
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import PAIR_NAMES
from tfmacenv.parallel import in_parallel, meanwhile
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import pinned_version
from tfmacenv.resolver.resolve import make_plan, profile_for
from tfmacenv.resolver.select import Selection
from tfmacenv.target import Minor, Target, dotted

_MOST_OBSTACLES = 20
# Lists the stacks and Pythons that are open. That is slow, and mostly not needed.
Choices = Callable[[], Iterable[Selection]]


def default_preferences(plan: Plan) -> tuple[Plan, Mapping[str, str]]:
    return plan, plan.pins


@dataclass
class PackageSearch:
    matrix: Matrix
    engine: Engine
    progress: Progress
    base: Interpreter | None = None  # the Python to use for its own version
    # The plan to resolve in place of each, and the versions to prefer.
    prepare: Callable[[Plan], tuple[Plan, Mapping[str, str]]] = default_preferences
    only_base: bool = False  # no other Python counts as installed
    _pythons: dict[Minor, Interpreter | None] = field(default_factory=dict)
    _local_needs: dict[Target, list[Requirement]] = field(default_factory=dict)

    def interpreter(self, target: Target) -> Interpreter | None:
        """The target's own Python, if the target is this machine and has it installed."""
        assert target.python
        if self.base and self.base.minor == target.python:
            return self.base
        if self.only_base or target.platform != host_target().platform:
            return None
        if target.python not in self._pythons:
            self._pythons[target.python] = find_python([target.python], target.arch)
        return self._pythons[target.python]

    def attempt(self, plan: Plan, assumed: Assumed = NOTHING_ASSUMED) -> Fit | Blocked:
        prepared, preferences = self.prepare(plan.on_oldest_macos())
        python = self.interpreter(plan.target)
        try:
            found = resolve_dependencies(
                prepared, self.engine, preferences, python=python, assumed=assumed
            )
        except InstallerFailed as error:
            if not error.failure.unsolvable:
                raise
            return Blocked(plan, error, explain(error.failure, prepared, self.engine.releases))
        return Fit(plan, found)

    def reading_releases(self, plan: Plan) -> AbstractContextManager[None]:
        """During the block, read the index pages that `prefer_current` is going to need."""

        def read() -> None:
            prepared, preferred = self.prepare(plan)
            known = {
                *preferred,
                *(x.name for x in prepared.installed),
                *(x.name for x in plan.locked),
            }
            free = (x for x in plan.requirements if not (x.url or pinned_version(x.specifier)))
            in_parallel(self.engine.releases.of, {line.name for line in free} - known)

        return meanwhile(read)

    def local_needs(self, plan: Plan) -> list[Requirement]:
        """What the local projects require, each up to the release that they would get alone."""
        if not plan.local or self.engine.name == "pip":  # pip cannot leave TensorFlow out
            return []
        if plan.target not in self._local_needs:
            alone = replace(plan.on_oldest_macos(), requirements=(), constraints=(), floors=())
            python, assumed = self.interpreter(plan.target), Assumed(absent=frozenset(PAIR_NAMES))
            packages: Sequence[Package] = ()
            with suppress(InstallerFailed):
                packages = resolve_dependencies(
                    alone, self.engine, {}, python=python, via=True, assumed=assumed
                ).packages
            own = {package.name for package in packages if package.is_local}
            self._local_needs[plan.target] = [
                Requirement(f"{package.name}<={Version(package.version).public}")
                for package in packages
                if not (package.source or own.isdisjoint(package.via))
            ]
        return self._local_needs[plan.target]

    def find(self, plan: Plan, others: Iterable[Selection]) -> Fit:
        """Resolve on the plan, or else on the first of the others that works. Raises Unsolved."""
        first = self.attempt(plan)
        if isinstance(first, Fit):
            return first
        self.progress("Looking for a stack and a Python that your packages fit")
        plans = [plan, *self.plans(plan, others)]
        walk = _Walk(self, known=first)
        found = walk.first_fit(plans)
        if plan.locked and (not found or walk.permanent):
            walk = _Walk(self)
            plans = [replace(each, keep_locked=False) for each in plans]
            found = walk.first_fit(plans)
        if found and found.solution.unbuilt:
            walk, found = self._with_current_builds(walk, found)
        obstacles = walk.needed(found)
        if found and not obstacles:
            return moved(found, plan, first.obstacle.summary)
        if not found:
            obstacles += self._remaining(plans[0], walk.assumed)
        raise Unsolved(first, obstacles or [first.obstacle], found)

    def first_fit(self, plans: Sequence[Plan], floors: Sequence[Requirement] = ()) -> Fit | None:
        """The first of the plans that resolves with these floors, perhaps with source builds."""
        walk = _Walk(self)
        found = walk.first_fit([replace(plan, floors=tuple(floors)) for plan in plans])
        unbuilt = found.solution.unbuilt if found else ()
        return found if all(o.packages[0] in unbuilt for o in walk.needed(found)) else None

    def plans(self, first: Plan, others: Iterable[Selection]) -> list[Plan]:
        """Plans for those of the others that differ from the first, and that the engine can try."""
        plans = []
        for other in others:
            if (other.stack, other.target.python) == (first.stack, first.target.python):
                continue
            # pip needs the Python itself, and downloads a whole TensorFlow for each try.
            known = other.stack == first.stack or profile_for(self.matrix, other.stack)
            if self.engine.name != "pip" or (known and self.interpreter(other.target)):
                plan = make_plan(self.matrix, other)
                plans.append(replace(plan, keep_locked=first.keep_locked))
        return plans

    def _with_current_builds(self, walk: _Walk, found: Fit) -> tuple[_Walk, Fit]:
        """Build more packages if that avoids an old release, since the user is asked anyway."""
        each = standings(found.plan, found.solution, self.engine.releases, {})
        floors = tuple(standing.floor for standing in each if standing.is_old)
        more = _Walk(self, assumed=walk.assumed, permanent=[*walk.permanent])
        better = more.first_fit([replace(found.plan, floors=floors)]) if floors else None
        return (
            (more, better)
            if better and more.assumed.absent == walk.assumed.absent
            else (walk, found)
        )

    def _remaining(self, plan: Plan, assumed: Assumed) -> list[Obstacle]:
        """Every obstacle on one plan, found by leaving out the packages of each in turn."""
        found: list[Obstacle] = []
        while len(found) < _MOST_OBSTACLES:
            outcome = self.attempt(plan, assumed)
            if isinstance(outcome, Fit) or outcome.obstacle in found:
                break
            found.append(outcome.obstacle)
            names = set(outcome.obstacle.packages).difference(PAIR_NAMES)
            assumed = assumed._replace(absent=assumed.absent | names)
        return found


@dataclass
class _Walk:
    """One pass over some plans, which skips those that an earlier failure rules out."""

    search: PackageSearch
    known: Blocked | None = None  # the first plan's outcome
    assumed: Assumed = NOTHING_ASSUMED
    permanent: list[Obstacle] = field(default_factory=list)
    _pythons: set[Minor | None] = field(default_factory=set)  # those on which no stack works
    _minors: set[tuple[str, Minor | None]] = field(default_factory=set)  # those that were tried
    _limits: dict[Minor | None, list[SpecifierSet]] = field(default_factory=dict)

    def first_fit(self, plans: Sequence[Plan]) -> Fit | None:
        rest = (list(group) for _, group in groupby(plans[1:], key=lambda plan: plan.stack))
        for group in chain([plans[:1]], rest):
            while worth := [plan for plan in group if self._worth_trying(plan)]:
                for outcome in self._attempts(worth):
                    if isinstance(outcome, Fit):
                        return outcome
                    if self._assume_away(outcome.obstacle):
                        break  # the same plans again
                    self._learn(outcome.plan, outcome.error.failure)
                    group = [plan for plan in group if plan is not outcome.plan]
        return None

    def needed(self, found: Fit | None) -> list[Obstacle]:
        """The permanent obstacles, without those that the solution has no need to build."""
        built, unbuilt = self.assumed.built - self.assumed.absent, found and found.solution.unbuilt
        return [
            obstacle
            for obstacle in self.permanent
            if unbuilt is None or obstacle.packages[0] not in built - set(unbuilt)
        ]

    def _attempts(self, plans: Sequence[Plan]) -> list[Fit | Blocked]:
        known, self.known = self.known, None
        if known:
            return [known]
        pythons = ", ".join(dotted(plan.target.python or (0, 0)) for plan in plans)
        self.search.progress(f"Trying TensorFlow {plans[0].stack.tensorflow}, Python {pythons}")
        return in_parallel(lambda plan: self.search.attempt(plan, self.assumed), plans)

    def _assume_away(self, obstacle: Obstacle) -> bool:
        """Go on as if a permanent obstacle were gone. Returns whether that changes anything."""
        if not obstacle.permanent or len(self.permanent) >= _MOST_OBSTACLES:
            return False
        name, before = obstacle.packages[0], self.assumed
        if obstacle.has_source and name not in before.built:
            self.assumed = before._replace(built=before.built | {name})
        else:
            self.assumed = before._replace(absent=before.absent | {name})
        if obstacle not in self.permanent:
            self.permanent.append(obstacle)
        return self.assumed != before

    def _learn(self, plan: Plan, failure: InstallFailure) -> None:
        python, limits = plan.target.python, tensorflow_limits(failure)
        self._minors.add((plan.stack.minor, python))
        if not involves_stack(failure, plan):
            self._pythons.add(python)
        elif limits and not _admits(limits, plan):
            self._limits.setdefault(python, limits)

    def _worth_trying(self, plan: Plan) -> bool:
        python = plan.target.python
        if python in self._pythons:
            return False
        if python in self._limits:
            return _admits(self._limits[python], plan)
        return (plan.stack.minor, python) not in self._minors  # its patches need the same


def _admits(limits: Iterable[SpecifierSet], plan: Plan) -> bool:
    return any(plan.stack.tensorflow in limit for limit in limits)
