"""Whether a lock still answers its inputs, and holds nothing that the matrix knows to be bad."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from tfmacenv.errors import InputError
from tfmacenv.findings import Finding
from tfmacenv.lockfile.model import Lock, label, lock_command
from tfmacenv.lockfile.wanted import Wanted, gather
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix, Stack
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.project.settings import Settings
from tfmacenv.project_urls import project_urls
from tfmacenv.redact import VARIABLE
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.requirements import requirements_for
from tfmacenv.target import Target, dotted
from tfmacenv.variables import changed_selections, stored_by_first_release, without_old_values


def staleness(lock: Lock, wanted: Wanted) -> list[Finding]:
    changes = list(_changed_inputs(lock, wanted.inputs())) or list(_unmet(lock, wanted))
    if not changes:
        return []
    summary = f"{lock.path} is out of date with its inputs."
    as_remembered = wanted.flags == lock.flags and not wanted.switches
    text = "Update it"
    fix = lock_command(lock.path, label=text) if as_remembered else wanted.command(label=text)
    return [Finding("lock-stale", "error", summary, tuple(changes), (fix,))]


def stored_values(lock: Lock, wanted: Wanted) -> list[Finding]:
    """A warning if the lock holds a URL expanded, as release 0.1.0 wrote it."""
    if lock.checksum:
        return []
    remote = [p for group in lock.packages.values() for p in group if p.source and not p.is_local]
    expanded = {p.name for p in remote} - {p.name for p in remote if "${" in str(p.source)}
    mentioned = (line for project in wanted.extras.local for line in project_urls(project.path))
    lines = tuple(
        f"{line.name} @ {line.url}"
        for line in (*wanted.extras.requirements, *mentioned)
        if VARIABLE.search(line.url or "") and canonicalize_name(line.name) in expanded
    )
    summary = (
        f"{lock.path} has these URLs without their variables. If it holds a secret, revoke it."
    )
    fix = (lock_command(lock.path, label="Store the variables instead"),)
    return [Finding("lock-holds-values", "warning", summary, lines, fix)] if lines else []


def _without_values(stored: list[str], lines: list[str]) -> object:
    """The requirements that release 0.1.0 stored, each value replaced by its variable or masked."""
    restored = {
        old: line
        for line in lines
        if VARIABLE.search(line) and line not in stored
        for old in stored
        if stored_by_first_release(old, line)
    }
    if restored:
        stored = sorted(restored.get(old, old) for old in stored)
    return without_old_values(stored, lines)


def _changed_inputs(lock: Lock, inputs: dict[str, Any]) -> Iterator[str]:
    old, inputs = dict(lock.inputs), dict(inputs)
    yield from changed_selections(old.pop("selections", None), inputs.pop("selections", {}))
    if not lock.checksum and "requirements" in old:
        old["requirements"] = _without_values(old["requirements"], inputs.get("requirements", []))
    # To ask outright for the Python that was chosen changes nothing.
    locked = sorted({target.python for target in lock.packages if target.python})
    if inputs.get("pythons") == [dotted(python) for python in locked]:
        old["pythons"] = inputs["pythons"]
    for key in dict.fromkeys([*inputs, *old]):
        was, now = old.get(key), inputs.get(key)
        if was == now:
            continue
        if isinstance(was or [], list) and isinstance(now or [], list):
            yield from (f"{key}: {item} was added" for item in now or () if item not in (was or ()))
            yield from (
                f"{key}: {item} was removed" for item in was or () if item not in (now or ())
            )
        else:
            yield f"{key}: was {was or 'not set'}, and is now {now or 'not set'}"


def _unmet(lock: Lock, wanted: Wanted) -> Iterator[str]:
    """What an edit or a merge has taken out of the lock."""
    request = Request(
        requirements=wanted.extras.requirements, constraints=wanted.extras.constraints
    )
    for target in lock.packages:
        versions, wishes = lock.versions(target), requirements_for(request, target)
        names = [line.name for line in wishes.requirements if line.name not in versions]
        yield from (f"{name} is missing for {label(target)}" for name in names)
        for line in (*wishes.requirements, *wishes.constraints):
            if (version := versions.get(line.name)) and not line.specifier.contains(version, True):
                yield f"{line.name} {version} does not meet {line} for {label(target)}"


def faults(lock: Lock, matrix: Matrix) -> list[Finding]:
    """What is wrong with the lock itself, whatever its inputs are."""
    bad = [finding for target in lock.packages for finding in known_bad(lock, target, matrix)]
    return bad or _edits(lock)


def _edits(lock: Lock) -> list[Finding]:
    """By the checksum. A lock from release 0.1.0 has none, but does count its packages."""
    added = any(len(lock.packages[target]) > count for target, count in lock.counts.items())
    if not added and lock.checksum in (None, lock.actual_checksum):
        return []
    summary = f"{lock.path} was edited or merged after tfmacenv wrote it."
    advice = ("To keep a change, put it in your requirements first.",)
    fix = (lock_command(lock.path, label="Mend it"),)
    return [Finding("lock-inconsistent", "error", summary, (), fix, advice)]


def known_bad(lock: Lock, target: Target, matrix: Matrix) -> list[Finding]:
    """Judged by the packages themselves, so a newer matrix or an edited lock is noticed."""
    releases, versions = lock.stack(target), lock.versions(target)
    metal = Version(releases.pop(PLUGIN)) if releases.get(PLUGIN) else None
    fix = (lock_command(lock.path, label="Mend it"),)
    if len(versions) < lock.counts.get(target, 0) or not (releases and all(releases.values())):
        summary = f"{lock.path} has lost packages for {label(target)}: it was cut short or edited."
        return [Finding("lock-inconsistent", "error", summary, fix=fix)]
    for name, version in releases.items():
        stack = Stack(name, Version(version), metal, target.arch, (), (0, 0))
        if fault := _fault(stack, target, matrix) if target.is_mac else None:
            summary = f"{lock.path} holds {stack} for {label(target)}, which is known not to work."
            return [Finding(fault[0], "error", summary, (fault[1],), fix)]
        for bound in matrix.bounds_for(stack, target.arch):
            limit = bound.requirement
            if (have := versions.get(limit.name)) and not limit.specifier.contains(have, True):
                summary = (
                    f"{lock.path} holds {limit.name} {have} for {label(target)}, "
                    f"and {stack} needs {limit}."
                )
                return [Finding("dependency-conflict", "error", summary, (bound.why,), fix)]
    for package in lock.packages[target]:
        # The version stands second in a wheel's name, there as the index spells it.
        spelled = {"".join(w.filename.split("-")[1:2]) for w in package.wheels if w.url}
        others = {v for v in spelled if v and package.version not in (v, "") and "${" not in v}
        if any(canonicalize_version(v) != canonicalize_version(package.version) for v in others):
            summary = f"{lock.path} has {package.name} {package.version} with another's files."
            return [Finding("lock-inconsistent", "error", summary, fix=fix)]
    return []


def _fault(stack: Stack, target: Target, matrix: Matrix) -> tuple[str, str] | None:
    if problem := link_problem(matrix, stack, stack.arch):
        return "plugin-abi-mismatch", f"The plugin fails because {problem}."
    for row in matrix.rows(stack, stack.arch):
        if row.broken and row.distribution == stack.distribution and target.python in row.pythons:
            return row.broken, row.note
    return None


def team_matrix(lock: Lock) -> Matrix:
    """With the team's rows, if they came along with the lock."""
    try:
        return load_matrix(gather(lock.path, Settings(), lock, offline=True).settings.matrix)
    except InputError:
        return load_matrix()


def stale_warnings(lock: Lock) -> list[Finding]:
    """What `lock --check` would say of edits and inputs, for a command that goes ahead."""
    found = _edits(lock)
    with suppress(InputError):  # a lock may travel without its inputs
        wanted = gather(lock.path, Settings(), lock, offline=True)
        found += [*staleness(lock, wanted), *stored_values(lock, wanted)]
    return [replace(finding, severity="warning") for finding in found]
