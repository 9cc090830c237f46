"""constraints: the limits of a working pair, for a project that stays on its own installer."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from tfmacenv.actions import ConstraintFormat, Constraints, Doctor, ValidationOptions, Verify
from tfmacenv.errors import InputError
from tfmacenv.files import parse_toml, read_toml, write_atomic
from tfmacenv.findings import Finding, Fix
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.operations.constraint_choice import ConstraintChoice, mac_marker
from tfmacenv.outputs import require_unprotected
from tfmacenv.project.constraint_files import (
    FILES,
    PYPROJECT,
    REQUIREMENTS,
    lists_dependencies,
    project_tool,
)
from tfmacenv.project.load import load_spec
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import applying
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
    choice = ConstraintChoice(matrix, _mac(action.machine), spec, format)
    plan, limits = choice.choose(earlier)
    notes = [*_notes(plan, format)]
    if format != "pip" and (others := [*map(str, choice.on_other_pythons(plan))]):
        summary = (
            f"On other Pythons you ask for {join_names(others)}, so the limits leave those out."
        )
        fix = (Fix(Doctor(Path(f"{format}.lock")), "Once it is locked, judge those too"),)
        notes.insert(0, Finding("dependency-conflict", "warning", summary, fix=fix))
    result = ConstraintsResult(plan, format, limits, notes)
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


def _notes(plan: Plan, format: ConstraintFormat) -> Iterator[Finding]:
    """What constraints cannot do: add a package, or guard a wrong result."""
    asked = {line.name for line in applying(plan.spec.parsed.requirements, plan.target)}
    missing = [name for name in plan.pair.packages if name not in asked and name != "tensorflow"]
    if missing and not asked.isdisjoint(DISTRIBUTIONS):
        lines = [f"{name}; {mac_marker(plan.stack.arch)}" for name in missing]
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
