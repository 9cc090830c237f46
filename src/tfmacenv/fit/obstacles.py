"""Why packages do not resolve, as one sentence for each cause."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfmacenv.installers.failure import InstallFailure
from tfmacenv.matrix.packages import trusted_sources
from tfmacenv.matrix.pair import DISTRIBUTIONS, PAIR_NAMES, PLUGIN
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import NEWEST_MACOS, PYTHONS, Minor, Target, dotted, span
from tfmacenv.units import join_names

if TYPE_CHECKING:  # slow to import
    from tfmacenv.installers.releases import Release, Releases

CONFLICT = "dependency-conflict"
NO_WHEEL = "no-wheel-for-target"
_YOU, _STACK = "you", "the stack"


class Obstacle(NamedTuple):
    id: str
    summary: str
    packages: tuple[str, ...]  # without these, it would be gone
    permanent: bool = False  # no other stack or Python avoids it
    has_source: bool = False  # the package could be built
    advice: tuple[str, ...] = ()
    macos: Minor | None = None  # the oldest that has a wheel, if the target's is too old
    other_versions: bool = True  # whether a version outside the limits could be installed
    through: tuple[str, ...] = ()  # the user's own packages that need it

    @property
    def blamed(self) -> tuple[str, ...]:
        """The packages whose lines lead to it."""
        return (*self.packages, *self.through)


class _Limit(NamedTuple):
    owner: str  # a package's name, _YOU or _STACK
    specifier: SpecifierSet
    words: str


def explain(failure: InstallFailure, plan: Plan, releases: Releases) -> Obstacle:
    """The first cause of a failed resolution."""
    found = next(_conflicts(failure, plan), None) or _unavailable(failure, plan, releases)
    own = [line.name for line in plan.requirements if line.name in failure.named]
    if found:
        return found if set(found.packages) & set(own) else found._replace(through=tuple(own))
    subject = join_names(own) if own else "Your packages"
    return Obstacle(CONFLICT, f"{subject} cannot be installed with {plan.pair}.", tuple(own))


def tensorflow_limits(failure: InstallFailure) -> list[SpecifierSet]:
    """What the releases of the user's packages ask of TensorFlow."""
    own = (need for need in failure.needs if need.package not in PAIR_NAMES)
    return [need.specifier for need in own if need.name in DISTRIBUTIONS]


def involves_stack(failure: InstallFailure, plan: Plan) -> bool:
    """Whether another stack on the same Python could do better."""
    ours = {line.name for line in plan.constraints if line not in plan.user_constraints}
    added = {name for rule in plan.companions for name in rule.adds}
    return not failure.named.isdisjoint({*PAIR_NAMES, *ours, *added})


def _conflicts(failure: InstallFailure, plan: Plan) -> Iterator[Obstacle]:
    asked = [line.name for line in plan.requirements if line.name in failure.named]
    names = dict.fromkeys([*(need.name for need in failure.needs), *sorted(failure.limited)])
    for name in names:
        for one, other in combinations(_limits(name, failure, plan), 2):
            owners = {one.owner, other.owner}
            same = len(owners) == 1 and owners != {_YOU}
            if not same and (one.specifier & other.specifier).is_unsatisfiable():
                blamed = [name] if _YOU in owners else [n for n in asked if n != name]
                blamed = blamed or [n for n in owners if n not in (_STACK, *PAIR_NAMES)]
                first = one.words.replace("you ", "You ", 1) if one.owner == _YOU else one.words
                summary = f"{first}, and {other.words}."
                yield Obstacle(CONFLICT, summary, tuple(blamed), permanent=owners == {_YOU})


def _limits(name: str, failure: InstallFailure, plan: Plan) -> Iterator[_Limit]:
    """Every known limit on one package: the user's, other packages' and then the stack's."""
    for line in plan.user_lines:
        if line.name == name and line.specifier:
            yield _Limit(_YOU, line.specifier, f"you ask for {name}{line.specifier}")
    needs = [need for need in failure.needs if need.name == name]
    for need in sorted(needs, key=lambda need: need.package in PAIR_NAMES):
        if not (name in PAIR_NAMES and need.package in PAIR_NAMES):
            yield _Limit(need.package, need.specifier, str(need))
    version = plan.stack.metal if name == PLUGIN else plan.pair.tensorflow
    if name in PAIR_NAMES and version:
        yield _Limit(_STACK, SpecifierSet(f"=={version}"), f"so cannot go with {version}")
    for line in plan.constraints:
        if line.name == name and line not in plan.user_constraints:
            words = f"TensorFlow {plan.stack.minor} works only with {line}"
            yield _Limit(_STACK, line.specifier, words)


def _unavailable(failure: InstallFailure, plan: Plan, releases: Releases) -> Obstacle | None:
    """A package of which the index has nothing that is allowed and that the target can install."""
    needed = [need.name for need in failure.needs if need.name != "python"]
    asked = [line.name for line in plan.requirements if line.name in failure.named]
    direct = [line.name for line in plan.requirements if line.url]
    names = [
        name for name in dict.fromkeys([*needed, *asked]) if name not in (*PAIR_NAMES, *direct)
    ]
    found = filter(None, in_parallel(lambda name: _lacking(name, failure, plan, releases), names))
    return max(found, key=lambda obstacle: obstacle.has_source, default=None)


def _lacking(name: str, failure: InstallFailure, plan: Plan, releases: Releases) -> Obstacle | None:
    own = plan.limit_on(name, *plan.constraints, *plan.floors)
    wanted = [need for need in failure.needs if need.name == name]
    limits = [own & need.specifier for need in wanted] or [own]
    allowed = {each.version: each for limit in limits for each in releases.of(name, limit)}
    ordered = [allowed[version] for version in sorted(allowed)]
    if any(_installable(name, release, plan) for release in ordered):
        return None
    needed_by = f" {wanted[-1].package} needs it." if wanted else ""
    limit, published = _simplified(limits[-1]), releases.of(name)
    if ordered:
        found = _no_wheel(name, limit, needed_by, ordered, plan.target)
    else:
        found = _not_published(name, limit, needed_by, published)
        if wanted and published and failure.kind == "conflict":
            found = found._replace(id=CONFLICT)
        if wanted and published and limit.is_unsatisfiable():  # no index could have one
            found = found._replace(summary=f"{wanted[-1]}.")
    if any(release.has_wheel(plan.target) for release in published):
        return found._replace(advice=())
    return found._replace(other_versions=False)


def _installable(name: str, release: Release, plan: Plan) -> bool:
    trusted = (each.sha256 for each in trusted_sources() if each.name == name)
    built = release.sdist and (name in plan.build or release.sdist.sha256 in trusted)
    return bool(built) or release.has_wheel(plan.target)


def _simplified(limit: SpecifierSet) -> SpecifierSet:
    """The limit with only the highest of its lower bounds."""
    lower = sorted(
        (part for part in limit if part.operator == ">="), key=lambda p: Version(p.version)
    )
    return SpecifierSet([part for part in limit if part not in lower[:-1]])


def _not_published(name: str, limit: SpecifierSet, needed_by: str, all: list[Release]) -> Obstacle:
    absent = f"No package index that pip is set to use has {name}{limit if all else ''}"
    summary = f"{absent}.{needed_by}"
    if all:
        summary += f" The newest is {all[-1].version}."
        return Obstacle("version-not-published", summary, (name,), permanent=True)
    advice = ("Check its spelling, and the indexes that `pip config list` shows.",)
    return Obstacle("package-not-found", summary, (name,), permanent=True, advice=advice)


def _no_wheel(
    name: str, limit: SpecifierSet, needed_by: str, releases: list[Release], target: Target
) -> Obstacle:
    assert target.python
    subject, python = f"{name}{limit}", target.python
    pythons = [
        each
        for each in PYTHONS
        if any(release.has_wheel(replace(target, python=each)) for release in releases)
    ]
    has_source = any(release.sdist and release.allows(python) for release in releases)
    if pythons:
        id = "python-too-new" if python > min(pythons) else "python-too-old"
        summary = f"{subject} has no wheel for Python {dotted(python)}, only for {span(pythons)}."
        return Obstacle(id, summary + needed_by, (name,), has_source=has_source)
    if not any(release.wheels for release in releases):
        return Obstacle(
            NO_WHEEL, f"{subject} ships only as source.{needed_by}", (name,), True, has_source
        )
    summary = f"{subject} has no wheel for {target.platform}"
    for macos in ((major, 0) for major in range(11, NEWEST_MACOS[0] + 1) if target.macos):
        if any(
            release.has_wheel(replace(target, macos=macos, python=None)) for release in releases
        ):
            summary += f" before macOS {dotted(macos)}.{needed_by}"
            return Obstacle(NO_WHEEL, summary, (name,), permanent=True, macos=macos)
    elsewhere = "sys_platform != '{sys_platform}' or platform_machine != '{platform_machine}'"
    advice = f'To leave it out there, ask for "{name}; {elsewhere.format_map(target.markers())}".'
    own = () if needed_by else (advice,)
    return Obstacle(NO_WHEEL, f"{summary}.{needed_by}", (name,), True, has_source, own)
