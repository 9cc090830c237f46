"""Which of the packages in another tool's lock are installed on one machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.project.declared import Declared, Dependency, LockedPackage
from tfmacenv.project.dependency_files import LOCK_LIMIT
from tfmacenv.project.formats import format_of
from tfmacenv.project.markers import Selection, decide
from tfmacenv.project.pins import group_key, in_markers, meets, newness, packages_by_name
from tfmacenv.project.projects import read_other_lock
from tfmacenv.project.target_markers import targets_of
from tfmacenv.target import Target


class Install(NamedTuple):
    """One way to install a lock: as it is, or with one extra or group."""

    label: str  # empty for the default
    start: Sequence[Dependency]
    selection: Selection


def installs(declared: Declared) -> Iterator[Install]:
    """The default first."""
    projects = [package for package in declared.packages if package.place and package.optional]
    own = [package for package in projects if package.name == declared.name]
    start = [Dependency(declared.name)] if own else declared.main
    yield Install("", start, in_markers(declared, Selection()))
    for kind, parts in (("extra", declared.extras), ("group", declared.groups)):
        for name, readers in parts.items():
            taken = Selection((name,)) if kind == "extra" else Selection(groups=(name,))
            if own:
                more = [Dependency(declared.name, (name if kind == "extra" else group_key(name),))]
            else:
                more = [line for read in readers for line in read() if isinstance(line, Dependency)]
            yield Install(f"the {kind} {name}", [*start, *more], in_markers(declared, taken))
    for member in (package for package in projects if package.editable and package not in own):
        yield Install(member.name, [Dependency(member.name)], in_markers(declared, Selection()))


def installed_on(declared: Declared, install: Install, target: Target) -> dict[str, LockedPackage]:
    """Raises ValueError for a marker that cannot be decided."""

    @cache
    def holds(marker: str) -> bool:
        decided = decide(marker, install.selection)
        return decided is not None and target in targets_of(decided)

    by_name = packages_by_name(declared.packages)
    found: dict[str, LockedPackage] = {}
    seen, queue = set(), [*install.start] if holds(declared.environments) else []
    while queue:
        line = queue.pop()
        versions = by_name.get(line.name, []) if holds(line.marker) else []
        fitting = (
            p for p in versions if (len(versions) == 1 or meets(p, line)) and holds(p.marker)
        )
        if package := found.get(line.name) or max(fitting, key=newness, default=None):
            for extra in ("", *line.extras) if versions else ():
                if (line.name, extra) not in seen:
                    seen.add((line.name, extra))
                    queue += package.optional.get(extra, ()) if extra else package.needs
            found[line.name] = package
    return found


def try_read_lock(path: Path) -> Declared | None:
    """Another tool's lock. None if it is damaged, or is not one."""
    with suppress(InputError, ValueError):
        text = read_text(path, "lock", LOCK_LIMIT)
        if format := format_of(path, text):
            return read_other_lock(path, format, text)
    return None


def locked_versions(declared: Declared, target: Target) -> dict[str, str]:
    """What a lock installs on the target, by default or else with an extra, up to any damage."""
    versions: dict[str, str] = {}
    with suppress(InputError, ValueError):
        for install in installs(declared):
            for name, package in installed_on(declared, install, target).items():
                versions.setdefault(name, package.version)
    return versions
