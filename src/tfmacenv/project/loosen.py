"""--unpin and --without, which change the user's requirements without editing their files."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from copy import copy

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.findings import Finding
from tfmacenv.project.spec import UserRequirements
from tfmacenv.units import join_names


def loosen(
    parsed: UserRequirements, unpin: Collection[str], without: Collection[str]
) -> UserRequirements:
    """Drop the limits on the packages in `unpin`, and every line about those in `without`."""
    if not (unpin or without):
        return parsed

    def others(lines: Iterable[Requirement], *names: str) -> tuple[Requirement, ...]:
        return tuple(line for line in lines if canonicalize_name(line.name) not in names)

    def unpinned(line: Requirement) -> Requirement:
        if canonicalize_name(line.name) in unpin:
            line = copy(line)
            line.specifier = SpecifierSet()
        return line

    lines = (*parsed.requirements, *parsed.constraints, *parsed.locked)
    present = {canonicalize_name(line.name) for line in lines}
    notes = []
    for names, summary in (
        (unpin, "Your limits on {} are not applied."),
        (without, "Your lines about {} are left out. Another package may still need it."),
    ):
        if found := [name for name in names if name in present]:
            notes.append(Finding("input-changed", "info", summary.format(join_names(found))))
    if absent := [name for name in (*unpin, *without) if name not in present]:
        summary = f"Your requirements have no line about {join_names(absent)} to change."
        notes.append(Finding("input-changed", "warning", summary))
    return parsed._replace(
        requirements=tuple(dict.fromkeys(map(unpinned, others(parsed.requirements, *without)))),
        constraints=others(parsed.constraints, *unpin, *without),
        locked=others(parsed.locked, *unpin, *without),
        notes=(*parsed.notes, *notes),
    )
