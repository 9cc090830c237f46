"""constraints: the limits of a working pair, for a project that stays on its own installer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tfmacenv.actions import ConstraintFormat, Constraints, ValidationOptions, Verify
from tfmacenv.errors import InputError, NoFitError
from tfmacenv.files import parse_toml, read_toml, write_atomic
from tfmacenv.findings import Finding, Fix
from tfmacenv.matrix import inventory
from tfmacenv.matrix.limits import merged, pair_limits, published_limits, tied_limits
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import (
    DISTRIBUTIONS,
    MAC_DISTRIBUTIONS,
    PAIR_NAMES,
    PLUGIN,
    Pair,
    parse_version,
)
from tfmacenv.outputs import require_unprotected
from tfmacenv.project.constraint_files import (
    FILES,
    PYPROJECT,
    REQUIREMENTS,
    lists_dependencies,
    project_tool,
)
from tfmacenv.project.load import load_spec
from tfmacenv.project.loosen import loosen
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import NoCompatibleStack
from tfmacenv.resolver.nearest import choices, select_nearest
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import applying, pinned_version, requirements_for
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.select import fits
from tfmacenv.target import PartialTarget, Target, dotted
from tfmacenv.units import join_names


class ConstraintsResult(NamedTuple):
    plan: Plan
    format: ConstraintFormat
    limits: Sequence[Requirement]
    findings: Sequence[Finding]
    files: Sequence[Path] = ()  # those that were changed

    @property
    def text(self) -> str:
        return FILES[self.format].text(self.limits)

    def to_json(self) -> dict[str, Any]:
        return {
            "constraints": [*map(str, self.limits)],
            "format": self.format,
            "text": self.text,
            "packages": self.plan.pair.packages,
            "target": self.plan.target.to_json(),
            "changed": bool(self.files),
            "files": [os.path.abspath(path) for path in self.files],
        }


def constraints(action: Constraints) -> ConstraintsResult:
    """Choose a pair for the project in the working directory. Offline."""
    format = action.format or (project_tool() if action.write else "pip")
    if action.write and format != "pip":
        _require_project_root(format)
    earlier = FILES[format].written()
    spec = _project_spec(action.spec, FILES[format].source, earlier)
    matrix = load_matrix(spec.matrix)
    plan = _choose(matrix, _mac(action.machine), spec, earlier, format)
    limits = _limits(matrix, plan, format)
    result = ConstraintsResult(plan, format, limits, [*_notes(plan, format)])
    if not action.write:
        return result
    edits = [(file, text) for file, text in FILES[format].edits(limits) if text != file.text]
    for file, text in edits:
        require_unprotected(file.path)
        if file.path == PYPROJECT:
            parse_toml(text, f"With the constraints, {PYPROJECT}")
    for file, text in edits:
        write_atomic(file.path, file.encode(text))
    return result._replace(files=[file.path for file, _ in edits])


def _require_project_root(format: ConstraintFormat) -> None:
    if not PYPROJECT.is_file():
        raise InputError(f"There is no {PYPROJECT} here to write {format}'s constraints in.")
    if format != "uv" or Path("uv.lock").exists():
        return
    for folder in Path.cwd().parents:
        with suppress(InputError, LookupError, TypeError):
            members = read_toml(folder / PYPROJECT, "project file")["tool"]["uv"]["workspace"][
                "members"
            ]
            if any(Path.cwd() in folder.glob(pattern) for pattern in members):
                break
    else:
        return
    summary = f"uv reads constraints only at the top of a workspace. Run this in {folder}."
    raise InputError(summary)


def _mac(flags: PartialTarget) -> Target:
    """The Mac that the flags describe, or else any with Apple silicon, on whatever machine."""
    arch = flags.arch if flags.arch and not flags.interpreter else flags.hardware or "arm64"
    target = replace(
        Target.of(f"macos-{arch}", flags.python, flags.macos), hardware=flags.hardware or arch
    )
    target.require_possible()
    return target


def _project_spec(flags: Spec, source: Path, earlier: Sequence[Requirement]) -> Spec:
    """The flags and the project's own dependencies, without the limits that we wrote."""
    files = [path for path in (source, PYPROJECT, REQUIREMENTS) if lists_dependencies(path)]
    spec = load_spec(flags, fetching=False)
    if files and not (spec.requirements_files or spec.project_file == PYPROJECT):
        spec = load_spec(replace(flags, requirements_files=(files[0],)), fetching=False)
    ours = [*earlier, *(line for file in FILES.values() for line in file.written())]
    limits = tuple(line for line in spec.parsed.constraints if line not in ours)
    return replace(spec, parsed=spec.parsed._replace(constraints=limits))


def _choose(
    matrix: Matrix,
    target: Target,
    spec: Spec,
    earlier: Sequence[Requirement],
    format: ConstraintFormat,
) -> Plan:
    """The pair that was written before, or else the nearest one that the project's lines allow."""
    lines = requirements_for(spec, target).pair_lines
    specs = [spec]
    pins = {line.name: str(pinned_version(line.specifier) or "") for line in earlier}
    if not (spec.profile or spec.tensorflow):
        own = Pair.of(pins)
        exact = pinned_version(requirements_for(spec, target).tensorflow)
        specs[:0] = [_on(spec, own.tensorflow, own.metal)] if own else []
        specs += [_on(spec, exact, None)] if exact else []
    found = [*filter(None, (fits(matrix, target, each) for each in specs))]
    for selection in chain(found, choices(matrix, target, spec)):
        if not _in_the_way(lines, selection.stack):
            return make_plan(matrix, selection)
    raise _refusal(matrix, target, spec, lines, format)


def _on(spec: Spec, tensorflow: Version, plugin: Version | None) -> Spec:
    return spec.with_stack(None, str(tensorflow), spec.metal or (str(plugin) if plugin else None))


def _in_the_way(lines: Iterable[Requirement], pair: Pair) -> list[Requirement]:
    """The project's lines that the pair cannot meet. Another installer takes them as written."""

    def is_met(line: Requirement) -> bool:
        if line.name == PLUGIN:
            return pair.metal is None or pair.metal in line.specifier
        return pair.tensorflow in line.specifier and _is_published(line.name, pair)

    return [
        line for line in lines if line.name in (*MAC_DISTRIBUTIONS, PLUGIN) and not is_met(line)
    ]


def _is_published(name: str, pair: Pair) -> bool:
    return name == pair.distribution or bool(inventory.release_wheels(name, pair.tensorflow))


def _refusal(
    matrix: Matrix,
    target: Target,
    spec: Spec,
    lines: Sequence[Requirement],
    format: ConstraintFormat,
) -> NoFitError:
    free = replace(spec, parsed=loosen(spec.parsed, (), PAIR_NAMES))
    try:
        others = [select_nearest(matrix, target, free), *choices(matrix, target, free)]
    except NoCompatibleStack as refusal:
        return NoFitError(refusal.summary, id=refusal.id, evidence=refusal.evidence)
    within = requirements_for(spec, target).tensorflow
    named = filter(None, (parse_version(part.version.removesuffix(".*")) for part in within))
    minor = next((version.minor for version in named), others[0].stack.tensorflow.minor)
    stack = min((each.stack for each in others), key=lambda s: abs(s.tensorflow.minor - minor))
    return _asking_for(stack, _in_the_way(lines, stack), format)


def _asking_for(pair: Pair, wrong: Sequence[Requirement], format: ConstraintFormat) -> NoFitError:
    summary = f"No pair that loads allows {join_names([*map(str, wrong)] or ['your packages'])}."
    pins = [f"{pair.distribution}=={pair.tensorflow}"]
    if pair.metal and any(line.name == PLUGIN for line in wrong):
        pins.append(f"{PLUGIN}=={pair.metal}; sys_platform == 'darwin'")
    if format == "pip":
        return NoFitError(summary, id="no-stack", advice=[f"Ask for {join_names(pins)} instead."])
    old = [line.name for line in wrong if line.name not in pair.packages]
    fixes = [Fix.of(format, "remove", *old, label="First")] if old else []
    fixes.append(Fix.of(format, "add", *pins, label="Ask for the nearest that does, and try again"))
    return NoFitError(summary, id="no-stack", fix=fixes)


def _limits(matrix: Matrix, plan: Plan, format: ConstraintFormat) -> list[Requirement]:
    pair, arch, spec = plan.pair, plan.stack.arch, plan.spec
    asked = {canonicalize_name(line.name) for line in spec.parsed.requirements}
    names = [name for name in DISTRIBUTIONS if name in (*MAC_DISTRIBUTIONS, *asked)]
    names = [name for name in names if name not in MAC_DISTRIBUTIONS or _is_published(name, pair)]
    tied = tied_limits(matrix, pair, arch)
    if format == "poetry":  # it would lock whatever the group names
        names = [name for name in names if name in asked]
        tied = [limit for limit in tied if limit.name in asked]
    limits = [*pair_limits(matrix, pair, arch, names), *tied]
    # pip does not hold to what TensorFlow needs when it upgrades something else.
    limits = merged([*limits, *(published_limits(pair) if format == "pip" else ())])
    oldest = min(plan.stack.pythons)
    if format != "pip" and spec.python_limit and spec.allows_python((3, oldest[1] - 1)):
        for limit in limits:  # a lock is for every Python that the project allows
            limit.marker = Marker(f"python_version >= '{dotted(oldest)}'")
    return limits


def _notes(plan: Plan, format: ConstraintFormat) -> Iterator[Finding]:
    """What constraints cannot do: add a package, or guard a wrong result."""
    asked = {line.name for line in applying(plan.spec.parsed.requirements, plan.target)}
    missing = [name for name in plan.pair.packages if name not in asked and name != "tensorflow"]
    if missing and not asked.isdisjoint(DISTRIBUTIONS):
        lines = [
            f"{name}; sys_platform == 'darwin' and platform_machine == '{plan.stack.arch}'"
            for name in missing
        ]
        fix = (Fix.of(format, "add", *lines, label="Add it"),) if format != "pip" else ()
        summary = f"A Mac also needs {join_names(missing)}, which your project does not ask for."
        yield Finding("missing-dependency", "warning", summary, fix=fix)
    newest = max(plan.stack.pythons)
    if plan.spec.python_limit and plan.spec.allows_python((3, newest[1] + 1)):
        summary = f"{plan.pair} has no wheels for a Python after {dotted(newest)}."
        advice = ("Your project allows one. Narrow its requires-python, or pin a Python.",)
        yield Finding("python-too-new", "info", summary, advice=advice)
    test = (
        Fix(Verify(options=ValidationOptions(fix=True)), "Once it is installed, test and guard it"),
    )
    for issue in plan.known_issues:
        if not issue.minor:
            yield (
                replace(issue.warning(), fix=test, advice=()) if issue.guarded else issue.warning()
            )
