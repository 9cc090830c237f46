"""Every stack and Python that is open to a spec, nearest to the default first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from tfmacenv.matrix.model import Matrix, Stack, VersionQuery, matches_prefix
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import NoCompatibleStack, best_first, mac_arch
from tfmacenv.resolver.requirements import failing_rule, requirements_for
from tfmacenv.resolver.select import Selection, fits, open_pythons, profile_of, select
from tfmacenv.target import Minor, Target


def select_nearest(matrix: Matrix, target: Target, spec: Spec) -> Selection:
    """Like `select`, but a project that does not fit the default stack gets the nearest other."""
    try:
        found = select(matrix, target, spec)
    except NoCompatibleStack as refusal:
        other = next(choices(matrix, target, spec), None) if spec.describes_project else None
        if other is None:
            raise
        return replace(other, reason=refusal.summary)
    preferred = spec.preferred_python
    if target.python or spec.named_pythons or preferred in (None, found.target.python):
        return found
    other = next(choices(matrix, replace(target, python=preferred), spec), None)
    if other is None or other.stack == found.stack:
        return other or found
    return replace(other, reason=f"{found.stack} is not for the Python in .python-version.")


def fits_nearest(matrix: Matrix, target: Target, spec: Spec) -> Selection | None:
    try:
        return select_nearest(matrix, target, spec)
    except NoCompatibleStack:
        return None


def choices(matrix: Matrix, target: Target, spec: Spec) -> Iterator[Selection]:
    """Yield all that fits, without changing what the spec or the target names."""
    spec = replace(spec, chosen_tensorflow=None)
    pythons = [target.python] if target.python else [*reversed(open_pythons(spec, target))]
    preferred = [python for python in pythons if python == spec.preferred_python]
    for group in (preferred, [python for python in pythons if python not in preferred]):
        yield from _on_pythons(matrix, target, spec, group)


def _on_pythons(
    matrix: Matrix, target: Target, spec: Spec, pythons: list[Minor]
) -> Iterator[Selection]:
    targets = [replace(target, python=python) for python in pythons]
    usual = {each: fits(matrix, each, spec) for each in targets}
    users = {each: requirements_for(spec, each) for each in targets}
    versions = _versions(matrix, target, spec) if targets else []
    for version in versions:
        chosen = replace(spec, chosen_tensorflow=str(version))
        for each in targets:
            found, allowed = usual[each], spec.tensorflow or version in users[each].tensorflow
            if found and found.stack.tensorflow == version:
                yield found
            elif allowed and (other := fits(matrix, each, chosen)):
                yield other
    yield from (s for s in usual.values() if s and s.stack.tensorflow not in versions)


def _versions(matrix: Matrix, target: Target, spec: Spec) -> list[Version]:
    """The releases that the spec leaves open: the nearest minor first, and its best patch."""
    profile, arch = profile_of(matrix, spec), mac_arch(target)
    usual = profile.choices.get(arch, VersionQuery())
    rows = best_first(matrix.usable(arch, profile.cpu))
    rows = [row for row in rows if matches_prefix(spec.tensorflow, row.tensorflow)]
    start = next((row for row in rows if usual.matches(row.tensorflow)), rows[0] if rows else None)
    if start is None or (spec.profile and not spec.tensorflow):
        return []
    rule = failing_rule(matrix, start, spec, requirements_for(spec, target))
    if rule and not spec.tensorflow:
        if not rule.works_on:
            return []
        # The stacks between the two were not tried, and most likely fail in the same way.
        works = next((row for row in rows if row.minor == rule.works_on), start)
        if works.tensorflow < start.tensorflow:
            rows = [
                row for row in rows if row.tensorflow.release[:2] <= works.tensorflow.release[:2]
            ]
        start = works
    best: dict[str, Stack] = {row.minor: row for row in reversed(rows)}

    def distance(row: Stack) -> tuple[int, int, bool]:
        gap = row.tensorflow.minor - start.tensorflow.minor
        return abs(gap), -gap, row.tensorflow != best[row.minor].tensorflow

    return list(dict.fromkeys(row.tensorflow for row in sorted(rows, key=distance)))
