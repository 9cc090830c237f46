"""Choosing the pair, and its limits, that another installer can meet beside a project's lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tfmacenv.actions import ConstraintFormat
from tfmacenv.errors import NoFitError
from tfmacenv.findings import Fix
from tfmacenv.matrix import inventory
from tfmacenv.matrix.limits import merged, pair_limits, published_limits, tied_limits
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import (
    DISTRIBUTIONS,
    MAC_DISTRIBUTIONS,
    PAIR_NAMES,
    PLUGIN,
    Pair,
    parse_version,
)
from tfmacenv.project.constraint_files import GROUP, PYPROJECT
from tfmacenv.project.locked import locked_versions, try_read_lock
from tfmacenv.project.loosen import loosen
from tfmacenv.project.spec import Spec
from tfmacenv.project.take import every_requirement
from tfmacenv.resolver.choose import NoCompatibleStack
from tfmacenv.resolver.nearest import choices, select_nearest
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import applying, pinned_version
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.select import fits
from tfmacenv.target import PYTHONS, Arch, Minor, Target, dotted
from tfmacenv.units import join_names


@dataclass(frozen=True)
class ConstraintChoice:
    matrix: Matrix
    target: Target
    spec: Spec
    format: ConstraintFormat

    def choose(self, earlier: Sequence[Requirement]) -> tuple[Plan, list[Requirement]]:
        """The pair that was written or locked before, or else the nearest that the lines allow."""
        matrix, target = self.matrix, self.target
        found = filter(None, (fits(matrix, target, spec) for spec in self._first(earlier)))
        for selection in chain(found, choices(matrix, target, self.spec)):
            plan = make_plan(matrix, selection)
            if not self._in_the_way(plan):
                return plan, self._with_markers(plan)
        raise self._refusal()

    def on_other_pythons(self, plan: Plan) -> list[Requirement]:
        """The lines that rule the plan out on the same Mac with another Python."""
        by_python = _by_python(_against(self._lines, self._limits(plan)), plan.target)
        return [*dict.fromkeys(chain.from_iterable(by_python.values()))]

    @cached_property
    def _lines(self) -> list[Requirement]:
        """uv and Poetry lock every platform, extra and group together."""
        own = [*self.spec.parsed.requirements, *self.spec.parsed.constraints]
        is_universal = self.format != "pip" and PYPROJECT.is_file()
        return [*own, *(every_requirement(PYPROJECT, GROUP) if is_universal else ())]

    def _first(self, earlier: Sequence[Requirement]) -> Iterator[Spec]:
        spec, target = self.spec, self.target
        if spec.profile or spec.tensorflow:
            yield spec
            return
        pins = {line.name: str(pinned_version(line.specifier) or "") for line in earlier}
        if written := Pair.of(pins):
            yield _on(spec, written.tensorflow, written.metal)
        path = Path(f"{self.format}.lock")
        if path.is_file() and (lock := try_read_lock(path)):
            pythons = [target.python] if target.python else filter(spec.allows_python, PYTHONS)
            for python in pythons:
                pair = Pair.of(locked_versions(lock, replace(target, python=python)))
                yield from [_on(spec, pair.tensorflow, pair.metal)] if pair and pair.metal else []
        yield spec
        for line in applying(self._lines, target):
            if line.name in MAC_DISTRIBUTIONS and (exact := pinned_version(line.specifier)):
                yield _on(spec, exact, None)

    def _in_the_way(self, plan: Plan) -> list[Requirement]:
        """The project's lines that the plan cannot meet, as another installer reads them."""
        lines = applying(self._lines, plan.target)
        absent = (x for x in lines if x.name in MAC_DISTRIBUTIONS and not _has(x.name, plan.pair))
        limits = merged([*self._limits(plan), *published_limits(plan.pair)])
        return [*dict.fromkeys((*absent, *_against(lines, limits)))]

    def _limits(self, plan: Plan) -> list[Requirement]:
        matrix, pair, arch = self.matrix, plan.pair, plan.stack.arch
        asked = {canonicalize_name(line.name) for line in self._lines}
        names = [name for name in DISTRIBUTIONS if name in (*MAC_DISTRIBUTIONS, *asked)]
        names = [name for name in names if name not in MAC_DISTRIBUTIONS or _has(name, pair)]
        tied = tied_limits(matrix, pair, arch)
        if self.format == "poetry":  # it would lock whatever the group names
            names = [name for name in names if name in asked]
            tied = [limit for limit in tied if limit.name in asked]
        limits = [*pair_limits(matrix, pair, arch, names), *tied]
        # pip does not hold to what TensorFlow needs when it upgrades something else.
        return merged([*limits, *(published_limits(pair) if self.format == "pip" else ())])

    def _with_markers(self, plan: Plan) -> list[Requirement]:
        """The limits, narrowed to the machines on which the project can meet them."""
        limits, spec, own = self._limits(plan), self.spec, plan.target.python
        assert own
        elsewhere = _against(self._lines, limits)
        ruled_out = _by_python(elsewhere, plan.target)
        too_old = [python for python in ruled_out if python < own]
        before = (3, min(plan.stack.pythons)[1] - 1)
        if self.format != "pip" and spec.python_limit and spec.allows_python(before):
            too_old.append(before)  # a lock is for every Python that the project allows
        parts = [mac_marker(plan.stack.arch)] if elsewhere else []
        if too_old:
            parts.append(f'python_version >= "3.{max(too_old)[1] + 1}"')
        if too_new := [python for python in ruled_out if python > own]:
            parts.append(f'python_version < "{dotted(min(too_new))}"')
        for limit in limits if parts else ():
            limit.marker = Marker(" and ".join(parts))
        return limits

    def _refusal(self) -> NoFitError:
        matrix, target = self.matrix, self.target
        free = replace(self.spec, parsed=loosen(self.spec.parsed, (), PAIR_NAMES))
        try:
            others = [select_nearest(matrix, target, free), *choices(matrix, target, free)]
        except NoCompatibleStack as refusal:
            return NoFitError(refusal.summary, id=refusal.id, evidence=refusal.evidence)
        lines = (line for line in applying(self._lines, target) if line.name in MAC_DISTRIBUTIONS)
        named = (
            parse_version(part.version.removesuffix(".*")) for x in lines for part in x.specifier
        )
        minors = [version.minor for version in named if version and version.major == 2]
        minor = min(minors, default=others[0].stack.tensorflow.minor)
        nearest = min(others, key=lambda each: abs(each.stack.tensorflow.minor - minor))
        plan = make_plan(matrix, nearest)
        return _asking_for(plan.pair, self._in_the_way(plan), self.format)


def mac_marker(arch: Arch) -> str:
    return f'sys_platform == "darwin" and platform_machine == "{arch}"'


def _on(spec: Spec, tensorflow: Version, plugin: Version | None) -> Spec:
    return spec.with_stack(None, str(tensorflow), spec.metal or (str(plugin) if plugin else None))


def _has(name: str, pair: Pair) -> bool:
    """Whether the pair's TensorFlow is published under this name."""
    return name == pair.distribution or bool(inventory.release_wheels(name, pair.tensorflow))


def _against(lines: Iterable[Requirement], limits: Iterable[Requirement]) -> list[Requirement]:
    """The lines that no version within the limits can meet."""
    own = {limit.name: limit.specifier for limit in limits}
    limited = ((line, own.get(canonicalize_name(line.name))) for line in lines)
    return [
        line for line, limit in limited if limit and (line.specifier & limit).is_unsatisfiable()
    ]


def _by_python(lines: Sequence[Requirement], mac: Target) -> dict[Minor, list[Requirement]]:
    """Each Python with which some of the lines apply on that Mac, and those lines."""
    found = {python: applying(lines, replace(mac, python=python)) for python in PYTHONS}
    return {python: own for python, own in found.items() if own}


def _asking_for(pair: Pair, wrong: Sequence[Requirement], format: ConstraintFormat) -> NoFitError:
    summary = f"No pair that loads allows {join_names([*map(str, wrong)] or ['your packages'])}."
    if wrong and all(line.name not in PAIR_NAMES for line in wrong):
        advice = f"The nearest is {pair}. Loosen your line to fit it."
        return NoFitError(summary, id="no-stack", advice=[advice])
    pins = [f"{pair.distribution}=={pair.tensorflow}"]
    if pair.metal and any(line.name == PLUGIN for line in wrong):
        pins.append(f'{PLUGIN}=={pair.metal}; sys_platform == "darwin"')
    if format == "pip":
        return NoFitError(summary, id="no-stack", advice=[f"Ask for {join_names(pins)} instead."])
    old = [
        line.name for line in wrong if line.name in PAIR_NAMES and line.name not in pair.packages
    ]
    fixes = [Fix.of(format, "remove", *dict.fromkeys(old), label="First")] if old else []
    fixes.append(Fix.of(format, "add", *pins, label="Ask for the nearest that does, and try again"))
    return NoFitError(summary, id="no-stack", fix=fixes)
