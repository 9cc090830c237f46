"""From a Spec to a stack: which of its versions, profile and requirements decides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from tfmacenv.errors import UsageError
from tfmacenv.matrix import inventory
from tfmacenv.matrix.judge import BOUND_BROKEN, CANNOT_INSTALL
from tfmacenv.matrix.model import Matrix, Profile, Stack, VersionQuery
from tfmacenv.project.spec import DEFAULT_PROFILE, Spec
from tfmacenv.resolver.choose import NoCompatibleStack, best_first, choose, mac_arch
from tfmacenv.resolver.requirements import (
    TargetRequirements,
    covered_pythons,
    failing_rule,
    pinned_version,
    requirements_for,
)
from tfmacenv.tables import did_you_mean
from tfmacenv.target import PYTHONS, Arch, Minor, Target, dotted, mac_kind


@dataclass(frozen=True)
class Selection:
    """A stack that fits a spec on a target."""

    stack: Stack
    target: Target  # with its Python
    spec: Spec
    query: VersionQuery
    user: TargetRequirements
    reason: str = ""  # why the default stack was not taken


def select(matrix: Matrix, target: Target, spec: Spec) -> Selection:
    """Choose the stack, and the Python if the target has none. Raises NoCompatibleStack."""
    if target.python and not spec.allows_python(target.python):
        raise _python_not_allowed(spec, f"Python {dotted(target.python)}")
    covered = target.python is None and covered_pythons(spec, target)
    if target.python is None and (spec.named_pythons or spec.python_limit or covered):
        return _on_allowed_python(matrix, target, spec)
    user = requirements_for(spec, target)
    refusal = None
    for query in _queries(matrix, target, spec, user):
        try:
            stack, python = choose(matrix, target, query)
        except NoCompatibleStack as cause:
            refusal = cause
            continue
        if target.python is None:
            # Select again with a Python, since it decides which requirement markers hold.
            return _on_newest_python(matrix, target, spec, stack, python)
        _check_needs(matrix, stack, target, spec, user)
        return Selection(stack, target, spec, query, user)
    assert refusal
    raise refusal


def fitting_pythons(matrix: Matrix, target: Target, spec: Spec) -> list[Minor]:
    """The Pythons on which the spec can be met, oldest first."""
    return [
        python
        for python in open_pythons(spec, target)
        if fits(matrix, replace(target, python=python), spec)
    ]


def open_pythons(spec: Spec, target: Target) -> Sequence[Minor]:
    """The Pythons to choose from, oldest first: those named, or those that markers cover."""
    return spec.named_pythons or covered_pythons(spec, target) or PYTHONS


def fits(matrix: Matrix, target: Target, spec: Spec) -> Selection | None:
    """Like `select`, but None if nothing fits."""
    try:
        return select(matrix, target, spec)
    except NoCompatibleStack:
        return None


def profile_of(matrix: Matrix, spec: Spec) -> Profile:
    name = spec.profile or DEFAULT_PROFILE
    profile = matrix.profile(name)
    if profile is None:
        hint = did_you_mean(name, [profile.name for profile in matrix.profiles])
        raise UsageError(f"There is no profile {name!r}. {hint}")
    if profile.cpu and spec.metal:
        raise UsageError(f"The {name} profile has no plugin, so it takes no --metal.")
    return profile


def _on_newest_python(
    matrix: Matrix, target: Target, spec: Spec, stack: Stack, newest: Minor
) -> Selection:
    for python in reversed(stack.pythons):
        if python <= newest and (found := fits(matrix, replace(target, python=python), spec)):
            return found
    return select(matrix, replace(target, python=newest), spec)  # raises, with the reason


def _on_allowed_python(matrix: Matrix, target: Target, spec: Spec) -> Selection:
    pythons = fitting_pythons(matrix, target, spec) or spec.named_pythons
    if pythons:
        return select(matrix, replace(target, python=pythons[-1]), spec)
    allowed = [python for python in open_pythons(spec, target) if spec.allows_python(python)]
    if allowed and not spec.python_limit:  # markers alone limit them
        return select(matrix, replace(target, python=allowed[-1]), spec)  # raises, with the reason
    parsed = spec.parsed._replace(requires_python=())
    stack = select(
        matrix, target, replace(spec, requires_python=SpecifierSet(), parsed=parsed)
    ).stack
    raise _python_not_allowed(spec, f"any Python that {stack} has wheels for")


def _python_not_allowed(spec: Spec, what: str) -> NoCompatibleStack:
    summary = f"The project's requires-python, {spec.python_limit}, does not allow {what}."
    return NoCompatibleStack("python-not-allowed", summary)


def _queries(
    matrix: Matrix, target: Target, spec: Spec, user: TargetRequirements
) -> Iterator[VersionQuery]:
    """The versions to try, in order. If none fits, the user is told why the last one failed."""
    profile, arch = profile_of(matrix, spec), mac_arch(target)
    if version := spec.chosen_tensorflow or spec.tensorflow:
        yield VersionQuery(version, spec.metal, cpu=profile.cpu)
        return
    if arch not in profile.choices:
        summary = f"The {profile.name} profile has no stack for {mac_kind(arch)}."
        raise NoCompatibleStack("no-stack", summary)
    own = replace(profile.choices[arch], metal=spec.metal or profile.choices[arch].metal)
    if spec.profile or not user.tensorflow:
        yield own
        return
    if user.metal and not spec.metal and not profile.cpu:
        yield VersionQuery(None, str(user.metal), user.tensorflow)
    yield replace(own, within=user.tensorflow)
    yield _nearest_query(matrix, arch, VersionQuery(None, spec.metal, cpu=profile.cpu), user)


def _nearest_query(
    matrix: Matrix, arch: Arch, query: VersionQuery, user: TargetRequirements
) -> VersionQuery:
    """Narrow the query to the user's TensorFlow lines, or to another patch of what they pin."""
    within, pin = user.tensorflow, pinned_version(user.tensorflow)
    usable = [stack.tensorflow for stack in matrix.usable(arch, query.cpu)]
    if any(version in within for version in usable):
        return replace(query, within=within)
    if pin and any(version.release[:2] == pin.release[:2] for version in usable):
        return replace(query, tensorflow=f"{pin.major}.{pin.minor}")
    if known := best_first([stack for stack in matrix.stacks if stack.tensorflow in within]):
        return replace(query, tensorflow=str(known[0].tensorflow))
    return replace(query, within=within)


def _check_needs(
    matrix: Matrix, stack: Stack, target: Target, spec: Spec, user: TargetRequirements
) -> None:
    """Refuse a stack that needs a source build, or that the user's packages cannot go with."""
    unbuilt = [name for name in stack.build if name not in spec.build]
    if unbuilt:
        raise NoCompatibleStack(
            "source-build-needed",
            f"{stack} needs releases of {', '.join(unbuilt)} that have no wheels.",
            "tfmacenv builds from source only what you name with --build.",
            stack=stack,
        )
    for bound in matrix.bounds_for(stack, stack.arch):
        for line in user.requirements:
            if bound.excludes(line):
                summary = f"You ask for {line}, but {stack} needs {bound.requirement}."
                raise NoCompatibleStack(BOUND_BROKEN, summary, bound.why, stack=stack)
    if broken := failing_rule(matrix, stack, spec, user):
        summary = f"{broken.package} does not work with TensorFlow {stack.minor}."
        raise NoCompatibleStack("package-broken", summary, broken.why, stack=stack)
    # A companion that is compiled for one TensorFlow minor needs a wheel of that minor.
    asked = {line.name for line in user.requirements if not line.url} - set(spec.build)
    for rule in matrix.companions:
        if rule.package in asked and rule.is_tied:
            same = rule.limit_for(stack.minor).specifier
            published = any(same.filter(inventory.versions(rule.package)))
            if published and not any(same.filter(inventory.versions(rule.package, target))):
                summary = f"{rule.package} {stack.minor} has no wheel for {target}."
                raise NoCompatibleStack(CANNOT_INSTALL, summary, rule.why, stack=stack)
