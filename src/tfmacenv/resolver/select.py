"""From a request to a stack: which of its flags, profile and lines decides the version."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfmacenv.errors import InputError
from tfmacenv.matrix.inventory import load_inventory
from tfmacenv.matrix.model import Matrix, Profile, Stack
from tfmacenv.resolver.choose import NoCompatibleStack, Want, best_first, choose, mac_arch
from tfmacenv.resolver.request import DEFAULT_PROFILE, Request
from tfmacenv.resolver.requirements import TargetRequirements, pinned, requirements_for
from tfmacenv.tables import did_you_mean
from tfmacenv.target import PYTHONS, Minor, Target, mac_kind


@dataclass(frozen=True)
class Selection:
    stack: Stack
    target: Target  # with its Python
    want: Want
    wishes: TargetRequirements


def select(matrix: Matrix, target: Target, request: Request) -> Selection:
    """Raises Refusal when nothing fits."""
    wishes = requirements_for(request, target)
    refusal = None
    for want in _wants(matrix, target, request, wishes):
        try:
            stack, python = choose(matrix, target, want)
        except NoCompatibleStack as cause:
            refusal = cause
            continue
        if target.python is None:
            # Markers may read otherwise on the Python that was chosen.
            return _on_newest_python(matrix, target, request, stack, python)
        _check_needs(matrix, stack, target, request, wishes)
        return Selection(stack, target, want, wishes)
    assert refusal
    raise refusal


def fitting_pythons(matrix: Matrix, target: Target, request: Request) -> list[Minor]:
    """The Pythons on which the request can be met, oldest first."""
    return [python for python in PYTHONS if fits(matrix, replace(target, python=python), request)]


def fits(matrix: Matrix, target: Target, request: Request) -> Selection | None:
    try:
        return select(matrix, target, request)
    except NoCompatibleStack:
        return None


def profile_of(matrix: Matrix, request: Request) -> Profile:
    name = request.profile or DEFAULT_PROFILE
    profile = matrix.profile(name)
    if profile is None:
        hint = did_you_mean(name, [profile.name for profile in matrix.profiles])
        raise InputError(f"There is no profile {name!r}. {hint}", id="bad-usage")
    if profile.cpu and request.metal:
        raise InputError(
            f"The {name} profile has no plugin, so it takes no --metal.", id="bad-usage"
        )
    return profile


def _on_newest_python(
    matrix: Matrix, target: Target, request: Request, stack: Stack, newest: Minor
) -> Selection:
    for python in reversed([python for python in stack.pythons if python <= newest]):
        if found := fits(matrix, replace(target, python=python), request):
            return found
    return select(matrix, replace(target, python=newest), request)


def _wants(
    matrix: Matrix, target: Target, request: Request, wishes: TargetRequirements
) -> Iterator[Want]:
    """What to try, in order. If all fail, the last one's cause is given."""
    profile, arch = profile_of(matrix, request), mac_arch(target)
    if request.tensorflow:
        yield Want(profile.cpu, request.tensorflow, request.metal)
        return
    if arch not in profile.choices:
        raise NoCompatibleStack(
            "no-stack", f"The {profile.name} profile has no stack for {mac_kind(arch)}."
        )
    choice, within = profile.choices[arch], wishes.tensorflow
    own = Want(profile.cpu, choice.tensorflow, request.metal or choice.metal)
    if request.profile or not within:
        yield own
        return
    if wishes.metal and not request.metal and not profile.cpu:
        yield Want(False, None, str(wishes.metal), within)
    yield replace(own, within=within)
    rows = [s for s in matrix.stacks if s.arch == arch and (s.metal is None) == profile.cpu]
    usable = [stack for stack in rows if not stack.broken]
    nearest = pinned(within)
    if any(stack.tensorflow in within for stack in usable):
        yield Want(profile.cpu, None, request.metal, within)
    elif nearest and any(s.tensorflow.release[:2] == nearest.release[:2] for s in usable):
        yield Want(profile.cpu, f"{nearest.major}.{nearest.minor}", request.metal)  # another patch
    else:
        known = best_first([stack for stack in matrix.stacks if stack.tensorflow in within])
        version = str(known[0].tensorflow) if known else None
        yield Want(profile.cpu, version, request.metal, None if known else within)


def _check_needs(
    matrix: Matrix, stack: Stack, target: Target, request: Request, wishes: TargetRequirements
) -> None:
    unbuilt = [name for name in stack.build if name not in request.build]
    if unbuilt:
        raise NoCompatibleStack(
            "source-build-needed",
            f"{stack} needs releases of {', '.join(unbuilt)} that have no wheels.",
            "tfmacenv builds from source only what you name with --build.",
            stack=stack,
        )
    for bound in matrix.bounds_for(stack, stack.arch):
        for line in wishes.requirements:
            if bound.excludes(line):
                summary = f"You ask for {line}, but {stack} needs {bound.requirement}."
                raise NoCompatibleStack("dependency-conflict", summary, bound.why, stack=stack)
    # The inventory also knows a companion that is compiled against one TensorFlow minor.
    asked = {line.name for line in wishes.requirements if not line.url} - set(request.build)
    for rule in matrix.companions:
        if rule.package in asked and "{minor}" in rule.limit:
            inventory, same = load_inventory(), rule.limit_for(stack.minor).specifier
            published = any(same.filter(inventory.versions(rule.package)))
            if published and not any(same.filter(inventory.versions(rule.package, target))):
                summary = f"{rule.package} {stack.minor} has no wheel for {target}."
                raise NoCompatibleStack(
                    "no-wheel-for-python-on-arch", summary, rule.why, stack=stack
                )
