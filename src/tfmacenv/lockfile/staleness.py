"""Checking a lock: against its inputs, its checksum and the matrix."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from tfmacenv.actions import WriteLock
from tfmacenv.errors import InputError
from tfmacenv.findings import Finding, Fix
from tfmacenv.installers.engine import Package
from tfmacenv.lockfile.inputs import lock_inputs
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.wheelhouse import release_of
from tfmacenv.matrix.judge import judge
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import parse_version
from tfmacenv.project.spec import Spec
from tfmacenv.project_urls import project_urls
from tfmacenv.redact import VARIABLE
from tfmacenv.resolver.requirements import requirements_for
from tfmacenv.target import Target, dotted
from tfmacenv.variables import changed_selections, migrated_requirements


def staleness(lock: Lock, action: WriteLock) -> list[Finding]:
    """An error if the action's Spec is not what the lock was made from."""
    spec = action.spec
    inputs = lock_inputs(spec, action.path.parent)
    changes = tuple(_changed_inputs(lock, inputs)) or tuple(dict.fromkeys(_unmet(lock, spec)))
    if not changes:
        return []
    if replace(action, spec=spec.flags()) == WriteLock(lock.path, lock.flags):
        action = WriteLock(lock.path)  # the lock remembers its flags
    summary = f"{lock.path} is out of date with its inputs."
    return [Finding("lock-stale", "error", summary, changes, (Fix(action, "Update it"),))]


def stored_values(lock: Lock, spec: Spec) -> list[Finding]:
    """A warning if the lock holds a URL expanded, as release 0.1.0 wrote it."""
    if lock.checksum:
        return []
    remote = [p for group in lock.packages.values() for p in group if p.source and not p.is_local]
    expanded = {p.name for p in remote} - {p.name for p in remote if "${" in str(p.source)}
    mentioned = (line for project in spec.parsed.local for line in project_urls(project.path))
    lines = tuple(
        f"{line.name} @ {line.url}"
        for line in (*spec.parsed.requirements, *mentioned)
        if VARIABLE.search(line.url or "") and canonicalize_name(line.name) in expanded
    )
    summary = (
        f"{lock.path} has these URLs without their variables. If it holds a secret, revoke it."
    )
    fix = (Fix(WriteLock(lock.path), "Store the variables instead"),)
    return [Finding("lock-holds-values", "warning", summary, lines, fix)] if lines else []


def _changed_inputs(lock: Lock, inputs: dict[str, Any]) -> Iterator[str]:
    old, inputs = dict(lock.inputs), dict(inputs)
    yield from changed_selections(old.pop("selections", None), inputs.pop("selections", {}))
    if not lock.checksum and "requirements" in old:
        lines = inputs.get("requirements", [])
        old["requirements"] = migrated_requirements(old["requirements"], lines)
    # Asking for the Python that was chosen changes nothing.
    locked = sorted({target.python for target in lock.packages if target.python})
    if inputs.get("pythons") == [dotted(python) for python in locked]:
        old["pythons"] = inputs["pythons"]
    for key in dict.fromkeys([*inputs, *old]):
        was, now = old.get(key) or [], inputs.get(key) or []
        if isinstance(was, list) and isinstance(now, list):
            yield from (f"{key}: {item} was added" for item in now if item not in was)
            yield from (f"{key}: {item} was removed" for item in was if item not in now)
        elif was != now:
            yield f"{key}: was {was or 'not set'}, and is now {now or 'not set'}"


def _unmet(lock: Lock, spec: Spec) -> Iterator[str]:
    """The requirements that the pins do not meet, as after an edit or a merge."""
    if lock.chosen and spec.profile:  # the inputs cannot tell `stable` from no profile
        yield f"profile: was not set, and is now {spec.profile}"
    for target in lock.packages:
        if target.python and not spec.allows_python(target.python):
            yield f"Python {dotted(target.python)} does not meet {spec.python_limit}"
        versions, user = lock.versions(target), requirements_for(spec, target)
        names = [line.name for line in user.requirements if line.name not in versions]
        yield from (f"{name} is missing for {describe_target(target)}" for name in names)
        for line in (*user.requirements, *user.constraints):
            if (version := versions.get(line.name)) and not line.specifier.contains(version, True):
                yield f"{line.name} {version} does not meet {line} for {describe_target(target)}"


def faults(lock: Lock, matrix: Matrix) -> list[Finding]:
    """What is wrong with the lock itself, whatever its inputs are."""
    bad = [finding for target in lock.packages for finding in known_bad(lock, target, matrix)]
    return bad or _edits(lock)


def _edits(lock: Lock) -> list[Finding]:
    """An error if the checksum is wrong, or in a lock that has none, the count of packages."""
    added = any(len(lock.packages[target]) > count for target, count in lock.counts.items())
    if not added and lock.checksum in (None, lock.actual_checksum):
        return []
    advice = ("To keep a change, put it in your requirements first.",)
    return [replace(_fault(lock, "was edited or merged after tfmacenv wrote it."), advice=advice)]


def known_bad(lock: Lock, target: Target, matrix: Matrix) -> list[Finding]:
    """The first fault of the target's packages, which a newer matrix or an edit may bring."""
    pair, versions, where = lock.pair(target), lock.versions(target), describe_target(target)
    if pair is None or len(versions) < lock.counts.get(target, 0):
        return [_fault(lock, f"has lost packages for {where}: it was cut short or edited.")]
    if problem := next(iter(judge(matrix, pair, target, versions)), None):
        finding = _fault(lock, f"is known not to work for {where}: {problem.summary}")
        return [replace(finding, id=problem.id, evidence=problem.evidence)]
    if package := next(filter(_has_other_files, lock.packages[target]), None):
        return [_fault(lock, f"has {package.name} {package.version} with another version's files.")]
    return []


def _fault(lock: Lock, problem: str) -> Finding:
    fix = Fix(WriteLock(lock.path), "Fix the lock")
    return Finding("lock-inconsistent", "error", f"{lock.path} {problem}", fix=(fix,))


def _has_other_files(package: Package) -> bool:
    releases = (release_of(wheel.filename) for wheel in package.wheels if wheel.url)
    own = parse_version(package.version)
    return any(release and own and release[1] != own for release in releases)


def stale_warnings(lock: Lock, action: WriteLock | None) -> list[Finding]:
    """What `lock --check` would say of edits and inputs, as warnings."""
    found = _edits(lock)
    with suppress(InputError):
        found += [*staleness(lock, action), *stored_values(lock, action.spec)] if action else []
    return [replace(finding, severity="warning") for finding in found]
