"""Reconciling the TensorFlow lines of a user's requirements with the matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfmacenv.errors import InputError
from tfmacenv.findings import Finding
from tfmacenv.matrix.model import Stack
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.request import Request
from tfmacenv.target import Target

_MOST_LIMITS = 200
_CONDA_ONLY = "tensorflow-deps"
_OURS = (*DISTRIBUTIONS, PLUGIN, _CONDA_ONLY)


@dataclass(frozen=True)
class TargetRequirements:
    """A request's lines on one target, with their markers decided and removed."""

    requirements: tuple[Requirement, ...]
    constraints: tuple[Requirement, ...]
    lines: tuple[Requirement, ...]  # those that are about TensorFlow or its plugin

    @property
    def tensorflow(self) -> SpecifierSet:
        """What the lines allow together. If they disagree, the one for Apple's build is kept."""
        lines = [line for line in self.lines if line.name in DISTRIBUTIONS]
        lines.sort(key=lambda line: line.name != "tensorflow-macos")
        return reduce(_narrow, (line.specifier for line in lines), SpecifierSet())

    @property
    def metal(self) -> Version | None:
        pins = (pinned(line.specifier) for line in self.lines if line.name == PLUGIN)
        return next(filter(None, pins), None)

    def notes(self, stack: Stack, packages: dict[str, str]) -> list[Finding]:
        """What became of each line that is not installed as it was written."""
        return [note for line in self.lines if (note := _note(line, stack, packages))]


def requirements_for(request: Request, target: Target) -> TargetRequirements:
    requirements = _applying(request.requirements, target)
    constraints = _applying(request.constraints, target)
    lines = [line for line in (*requirements, *constraints) if line.name in _OURS]
    if not target.is_mac and not any(line.name in DISTRIBUTIONS for line in lines):
        mac = Target.of("macos-arm64", target.python)  # a twin follows what the Macs are given
        lines = [line for line in _applying(request.requirements, mac) if line.name in _OURS]
    if sum(len(line.specifier) + 1 for line in lines) > _MOST_LIMITS:  # they are combined in pairs
        raise InputError(f"There are more than {_MOST_LIMITS} limits on TensorFlow's version.")
    return TargetRequirements(
        tuple(line for line in requirements if line.name not in _OURS),
        tuple(line for line in constraints if line.name not in _OURS),
        tuple(lines),
    )


def pinned(specifier: SpecifierSet) -> Version | None:
    """The one version that a specifier names with == or ~=, if it does."""
    for part in specifier:
        if part.operator in ("==", "===", "~="):
            try:
                return Version(part.version.removesuffix(".*"))
            except InvalidVersion:
                continue
    return None


def _applying(requirements: Iterable[Requirement], target: Target) -> list[Requirement]:
    markers = {**replace(target, python=target.python or (3, 12)).markers(), "extra": ""}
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


def _note(line: Requirement, stack: Stack, packages: dict[str, str]) -> Finding | None:
    if line.name == _CONDA_ONLY:
        summary = f"{line} was dropped: it is a conda package, and wheels bring what it did."
        return Finding("requirement-dropped", "info", summary)
    if line.name == PLUGIN and PLUGIN not in packages:
        summary = f"{line} was dropped: this environment has no plugin."
        return Finding("requirement-dropped", "info" if stack.metal else "warning", summary)
    name = PLUGIN if line.name == PLUGIN else next(iter(packages))
    met = line.specifier.contains(packages[name], prereleases=True) and not line.url
    if met and name == line.name and not line.extras:
        return None
    summary = f"{line} became {name} {packages[name]}"
    if met:
        return Finding("requirement-changed", "info", f"{summary}, its name on this platform.")
    return Finding("requirement-changed", "warning", f"{summary}, because the stack is {stack}.")
