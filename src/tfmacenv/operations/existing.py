"""Deciding what to do about a venv that is already there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfmacenv.environments.environment import find_environment
from tfmacenv.environments.record import Record
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.interpreter import Interpreter, inspect
from tfmacenv.installers.venv import damage
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.resolver.plan import Plan
from tfmacenv.variables import changed_selections, stored_by_first_release, without_old_values


def reusable(
    slot: VenvTransaction,
    record: Record | None,
    plan: Plan,
    inputs: Mapping[str, Any],
    again: Sequence[str],
) -> Interpreter | Finding:
    """The venv's Python if it is just what was asked for, or else why it may be built anew."""
    if record is None:
        raise _needs_force(slot, "was not built by tfmacenv", [], again)
    python = inspect(slot.path / "bin/python")
    differences = changed_selections(record.inputs.get("selections"), inputs.get("selections", {}))
    differences += [
        f"{key}: was {_words(without_old_values(old, value))}, now {_words(value)}"
        for key, value in inputs.items()
        if not _same(old := record.inputs.get(key), value)
        and key != "selections"
        and (python or key != "python")
    ]
    if differences:
        raise _needs_force(slot, "was built for another request", differences, again)

    environment = find_environment(slot.path)
    versions = environment.versions() if environment else {}
    # People upgrade their own packages. Only the pair and its bounds must stay as they were.
    fixed = {*plan.packages, *DISTRIBUTIONS}
    expected = [
        (name, version if name in fixed else "") for name, version in record.installed.items()
    ]
    problems = damage(environment, expected) if environment else ["its packages are gone"]
    problems += [f"{name} was added" for name in fixed & versions.keys() - record.installed.keys()]
    problems += [
        f"{limit.name} {versions[limit.name]} breaks the bound {limit}"
        for limit in (bound.requirement for bound in plan.bounds)
        if limit.name in versions and not limit.specifier.contains(versions[limit.name], True)
    ]
    if python is None:
        problems.append("its Python no longer runs: the one that it was built on may be gone")
    elif (python.minor, python.arch) != (plan.target.python, plan.target.arch):
        problems.append(f"its Python has become {python.release} for {python.arch}")
    if python and not problems:
        return python
    if versions.items() <= record.installed.items():
        summary = f"{slot.shown} was damaged, so it was built anew."
        return Finding("venv-rebuilt", "warning", summary, tuple(problems))
    state = "is damaged or changed, and has packages that you installed"
    raise _needs_force(slot, state, problems, again)


def _same(stored: object, value: object) -> bool:
    if isinstance(stored, list) and isinstance(value, list) and len(stored) == len(value):
        return all(
            line in stored or any(stored_by_first_release(old, line) for old in stored)
            for line in value
        )
    return stored == value


def _needs_force(
    slot: VenvTransaction, state: str, evidence: list[str], again: Sequence[str]
) -> InputError:
    return InputError(
        f"The venv {slot.shown} {state}, so it is replaced only with --force.",
        id="venv-exists",
        evidence=evidence,
        fix=[
            Fix.of(*again, "--force", label="Replace it"),
            Fix.of("tfmacenv", "doctor", slot.shown, label="Examine it"),
        ],
    )


def _words(value: object) -> str:
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "none"
