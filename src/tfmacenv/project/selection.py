"""Taking a project's dependencies with the extras and groups that --extra and --group name."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.project.declared import Declared, Dependency, Include, Part
from tfmacenv.project.entries import MAX_LINES, Entries, bad_requirement
from tfmacenv.project.markers import Selection, decide
from tfmacenv.redact import shortened

_MOST_NAMES = 30  # in one message
_MOST_SEARCHED = 100  # extras, and groups, in which TensorFlow is looked for


def selected(
    declared: Declared, asked: Selection, entries: Entries
) -> tuple[list[Dependency], Selection]:
    """Return the dependencies, and the extras and groups that they came from."""
    groups = _with_included(declared, [name for name in asked.groups if name in declared.groups])
    extras = [name for name in asked.extras if name in declared.extras]
    deciding = Selection(asked.extras, (*groups, *declared.default_groups))
    queue = deque(declared.main)
    for parts in (*map(declared.extras.get, extras), *map(declared.groups.get, groups)):
        queue += _dependencies(parts or ())
    # Extras may refer to each other in a circle. Each is read once for each set of markers.
    seen = {(name, frozenset[str]()) for name in extras}
    pending = deque((dependency, frozenset[str]()) for dependency in queue)
    found, count = [], len(pending)
    while pending:
        dependency, conditions = pending.popleft()
        if not _is_itself(declared, dependency, entries):
            found += _from_sources(declared, dependency.only_if(*sorted(conditions)))
            continue
        conditions |= {dependency.marker} - {""}
        for name in (name for name in dependency.extras if (name, conditions) not in seen):
            seen.add((name, conditions))
            more = _dependencies(declared.extras.get(name, ()))
            pending += ((each, conditions) for each in more)
            if (count := count + len(more)) > MAX_LINES:
                raise InputError(f"{declared.path} has more than the limit of {MAX_LINES:,} lines.")
    taken = Selection(tuple(sorted({name for name, _ in seen})), tuple(groups))
    return list(_decided(declared, found, deciding)), taken


def _is_itself(declared: Declared, dependency: Dependency, entries: Entries) -> bool:
    """Whether it names the project, and so stands for its dependencies and extras."""
    if not declared.name or dependency.name != declared.name:
        return False
    if not dependency.extras and dependency in declared.main:
        return False  # an application that is named after a package that it uses
    if not (dependency.extras and declared.extras.keys() >= set(dependency.extras)):
        summary = "These name the project itself, which is not installed with its dependencies."
        entries.changed(summary, f"{declared.path}: {shortened(dependency.line)}")
    return True


def _dependencies(parts: Sequence[Part]) -> list[Dependency]:
    return [item for part in parts for item in part() if isinstance(item, Dependency)]


def _with_included(declared: Declared, names: list[str]) -> list[str]:
    """These groups, and those that they include."""
    includes: dict[str, list[str]] = {}
    queue = deque(names)
    while queue:
        if (name := queue.popleft()) in includes:
            continue
        items = (item for part in declared.groups[name] for item in part())
        includes[name] = [canonicalize_name(i.group) for i in items if isinstance(i, Include)]
        if missing := [other for other in includes[name] if other not in declared.groups]:
            raise InputError(
                f"{declared.path}: the group {name} includes {shortened(missing[0])}, "
                "which does not exist."
            )
        queue += includes[name]
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        circle = shortened(" -> ".join(reversed(error.args[1])))
        raise InputError(f"{declared.path}: groups include each other: {circle}.") from None
    return list(includes)


def _from_sources(declared: Declared, dependency: Dependency) -> list[Dependency]:
    sources = declared.sources(dependency.name) if dependency.name else ()
    placed = [
        dependency.changed(place=source.place, editable=source.editable).only_if(source.marker)
        for source in sources
    ]
    # Where no source's marker holds, the package comes from the index.
    return [*placed, dependency] if all(source.marker for source in sources) else placed


def _decided(
    declared: Declared, dependencies: list[Dependency], selection: Selection
) -> Iterator[Dependency]:
    for dependency in dependencies:
        try:
            marker = decide(dependency.marker, selection)
        except ValueError as error:
            raise bad_requirement(f"{declared.path}, {dependency.name}", error) from error
        if marker is not None:
            yield dependency.changed(marker=marker)


def note_untaken(
    declared: Declared, taken: Selection, found: Sequence[Dependency], entries: Entries
) -> None:
    """Name the extras and groups that were left out, and those that alone have TensorFlow."""
    kinds = (("extra", declared.extras, taken.extras), ("group", declared.groups, taken.groups))
    left = [(kind, [name for name in parts if name not in used]) for kind, parts, used in kinds]
    lists = [
        f"the {kind}{'s' * (len(names) > 1)} {_listed(names)} (--{kind} NAME)"
        for kind, names in left
        if names
    ]
    if lists:
        entries.tell("optional-not-read", f"Not taken from {declared.path}: {'; '.join(lists)}.")
    if declared.needs_backend or _has_tensorflow(found):
        return
    flags = []
    for (kind, names), (_, parts, _) in zip(left, kinds):
        for name in names[:_MOST_SEARCHED]:
            with suppress(InputError, ValueError):
                if _has_tensorflow(_dependencies(parts[name])):
                    flags.append(f"--{kind} {name}")
    if flags:
        summary = f"{declared.path} asks for TensorFlow only with {_listed(flags, ' or ')}."
        advice = "Add that flag to get the version and the packages that the project expects."
        entries.tell("optional-tensorflow", summary, "warning", advice)


def _has_tensorflow(dependencies: Sequence[Dependency]) -> bool:
    return any(dependency.name in DISTRIBUTIONS for dependency in dependencies)


def check_names(asked: Selection, read: Sequence[Declared]) -> None:
    """Refuse an extra or a group that none of the files has."""
    extras = {name for declared in read for name in declared.extras}
    groups = {name for declared in read for name in declared.groups}
    hidden = any(declared.hidden_extras for declared in read)
    files = ", ".join(dict.fromkeys(str(declared.path) for declared in read))
    for kind, names, known, other, others in (
        ("extra", () if hidden else asked.extras, extras, "group", groups),
        ("group", asked.groups, groups, "extra", extras),
    ):
        for name in (name for name in names if name not in known):
            if not read:
                raise InputError(
                    f"--{kind} {name} needs a file that has {kind}s, and none was read.",
                    id="unknown-part",
                    advice=["Name the project's file with -r, as in -r pyproject.toml."],
                )
            choices = f"Choose from: {_listed(sorted(known))}." if known else "There are none."
            raise InputError(
                f"There is no {kind} {name} in {files}. {choices}",
                id="unknown-part",
                advice=[f"Use --{other} {name}."] if name in others else [],
            )


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    shown = separator.join(re.sub(r"\s+", " ", shortened(n, 60)) for n in names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else shown
