"""Reconciling the TensorFlow lines of a user's requirements with the matrix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfmacenv.errors import InputError
from tfmacenv.findings import Finding
from tfmacenv.matrix import inventory
from tfmacenv.matrix.load import usual_python
from tfmacenv.matrix.model import Companion, Matrix, Stack
from tfmacenv.matrix.packages import catalogue_rules
from tfmacenv.matrix.pair import (
    DISTRIBUTIONS,
    MAC_DISTRIBUTIONS,
    PAIR_NAMES,
    PLUGIN,
    Pair,
    parse_version,
)
from tfmacenv.project.spec import Spec
from tfmacenv.target import PYTHONS, Minor, Target

_MAX_LIMITS = 200
_CONDA_ONLY = "tensorflow-deps"
_MANAGED = (*PAIR_NAMES, _CONDA_ONLY)  # the matrix decides these, so no installer gets their lines


class TargetRequirements(NamedTuple):
    """The user's requirements on one target, with their markers decided and removed."""

    requirements: tuple[Requirement, ...]
    constraints: tuple[Requirement, ...]
    locked: tuple[Requirement, ...]  # the pins in another tool's lock
    pair_lines: tuple[Requirement, ...]  # those of any kind about TensorFlow or its plugin

    @property
    def tensorflow(self) -> SpecifierSet:
        """The versions that the lines allow. If they disagree, tensorflow-macos decides."""
        lines = [line for line in self.pair_lines if line.name in DISTRIBUTIONS]
        lines.sort(key=lambda line: line.name != "tensorflow-macos")
        return reduce(_narrow, (line.specifier for line in lines), SpecifierSet())

    @property
    def metal(self) -> Version | None:
        pins = (pinned_version(line.specifier) for line in self.pair_lines if line.name == PLUGIN)
        return next(filter(None, pins), None)

    def notes(self, stack: Stack, pair: Pair) -> list[Finding]:
        """A finding for each TensorFlow line that is not installed as it was written."""
        return [note for line in self.pair_lines if (note := _note(line, stack, pair))]


def requirements_for(spec: Spec, target: Target) -> TargetRequirements:
    requirements = applying(spec.parsed.requirements, target)
    constraints = applying(spec.parsed.constraints, target)
    locked = applying(spec.parsed.locked, target)
    lines = [line for line in (*requirements, *constraints, *locked) if line.name in _MANAGED]
    if not target.is_mac and not any(line.name in DISTRIBUTIONS for line in lines):
        mac = Target.of("macos-arm64", target.python)  # a twin follows what the Macs are given
        for_mac = applying((*spec.parsed.requirements, *spec.parsed.locked), mac)
        lines = [line for line in for_mac if line.name in _MANAGED]
    if sum(len(line.specifier) + 1 for line in lines) > _MAX_LIMITS:  # merging is quadratic
        raise InputError(f"There are more than {_MAX_LIMITS} limits on TensorFlow's version.")
    return TargetRequirements(
        tuple(line for line in requirements if line.name not in _MANAGED),
        tuple(line for line in constraints if line.name not in _MANAGED),
        tuple(line for line in locked if line.name not in _MANAGED),
        tuple(lines),
    )


def covered_pythons(spec: Spec, target: Target) -> list[Minor]:
    """The Pythons on which markers leave TensorFlow in, or else any line of a file.

    Empty if they do not tell Pythons apart.
    """
    lines = [*spec.parsed.requirements]
    own = [line for line in lines if canonicalize_name(line.name) in DISTRIBUTIONS]
    for group in (own, lines if spec.requirements_files else []):
        if group and all(line.marker for line in group):
            found = [py for py in PYTHONS if applying(group, replace(target, python=py))]
            if group is own and len(found) < len(PYTHONS):
                found = [py for py in found if _published(own, replace(target, python=py))]
            if found:
                return found if len(found) < len(PYTHONS) else []
    return []


def _published(lines: Iterable[Requirement], target: Target) -> bool:
    """Whether the TensorFlow that these lines ask for on the target has a wheel for it."""
    names = MAC_DISTRIBUTIONS if target.is_mac else ("tensorflow",)
    versions = [version for name in names for version in inventory.versions(name, target)]
    return any(any(line.specifier.filter(versions)) for line in applying(lines, target))


def rules_for(matrix: Matrix, stack: Stack, spec: Spec) -> tuple[Companion, ...]:
    """The companion rules for a stack: the matrix's, the catalogue's and the spec's cures."""
    more = (*catalogue_rules(), *spec.cures) if spec.has_packages or spec.has_installed else ()
    own = (rule for rule in more if rule.scope.covers(stack, stack.arch))
    return (*matrix.companions_for(stack, stack.arch), *own)


def failing_rule(
    matrix: Matrix, stack: Stack, spec: Spec, user: TargetRequirements
) -> Companion | None:
    """A rule that rules the stack out for one of the user's packages."""
    is_free = not (spec.profile or spec.tensorflow or pinned_version(user.tensorflow))
    rules = failing_rules(matrix, stack, spec, user)
    return next((rule for rule in rules if not rule.imports or (is_free and rule.works_on)), None)


def failing_rules(
    matrix: Matrix, stack: Stack, spec: Spec, user: TargetRequirements
) -> Iterator[Companion]:
    """The rules which say that one of the user's packages does not work with the stack."""
    limits: dict[str, SpecifierSet] = {}
    for line in (*user.requirements, *user.constraints, *user.locked):
        limits[line.name] = limits.get(line.name, SpecifierSet()) & line.specifier
    asked = {line.name for line in user.requirements if not line.url}
    # A folder has no name yet, and its code may have changed, so it is tried on any named stack.
    if not (spec.profile or spec.tensorflow):
        direct = spec.parsed.local or any(line.url for line in user.requirements)
        asked |= {rule.package for rule in spec.cures if direct and rule.version is None}
    for rule in rules_for(matrix, stack, spec):
        if rule.fails and rule.package in asked:
            both = limits.get(rule.package, SpecifierSet()) & (rule.version or "")
            if not both.is_unsatisfiable():
                yield rule


def pinned_version(specifier: SpecifierSet) -> Version | None:
    """The one version that a specifier names with == or ~=, if it does."""
    for part in specifier:
        version = parse_version(part.version.removesuffix(".*"))
        if version and part.operator in ("==", "===", "~="):
            return version
    return None


def applying(requirements: Iterable[Requirement], target: Target, **more: str) -> list[Requirement]:
    """The requirements whose markers hold on the target, normalised and without their markers."""
    target = replace(target, python=target.python or usual_python())
    markers = {**target.markers(), "extra": "", **more}
    kept = []
    for requirement in requirements:
        try:
            if requirement.marker and not requirement.marker.evaluate(markers):
                continue
        except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion) as error:
            raise InputError(f"The marker of {requirement} cannot be decided: {error}") from None
        plain = Requirement(str(requirement))
        plain.name, plain.marker = canonicalize_name(plain.name), None
        kept.append(plain)
    return kept


def _narrow(kept: SpecifierSet, other: SpecifierSet) -> SpecifierSet:
    both = kept & other
    return kept if both.is_unsatisfiable() else both


def _note(line: Requirement, stack: Stack, pair: Pair) -> Finding | None:
    if line.name == _CONDA_ONLY:
        summary = f"{line} was dropped: it is a conda package, and wheels bring what it did."
        return Finding("requirement-dropped", "info", summary)
    if line.name == PLUGIN and not pair.metal:
        summary = f"{line} was dropped: this environment has no plugin."
        return Finding("requirement-dropped", "info" if stack.metal else "warning", summary)
    name = PLUGIN if line.name == PLUGIN else pair.distribution
    met = line.specifier.contains(pair.packages[name], prereleases=True) and not line.url
    if met and name == line.name and not line.extras:
        return None
    summary = f"{line} became {name} {pair.packages[name]}"
    if met:
        return Finding("requirement-changed", "info", f"{summary}, its name on this platform.")
    return Finding("requirement-changed", "warning", f"{summary}, because the stack is {stack}.")
