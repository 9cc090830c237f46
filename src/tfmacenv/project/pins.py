"""From the packages of another tool's lock to pins, direct references and requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from tfmacenv.matrix.pair import PAIR_NAMES, parse_version
from tfmacenv.project.declared import Declared, Dependency, LockedPackage
from tfmacenv.project.document import Document
from tfmacenv.project.markers import Selection, all_of, any_of, decide
from tfmacenv.project.platform_packages import platform_marker
from tfmacenv.project.target_markers import marker_for, parse_marker, targets_of
from tfmacenv.target import Target

_MAX_VERSIONS = 50  # of one package
_LONG_MARKER = 300  # characters


def top_level(packages: Sequence[LockedPackage]) -> list[Dependency]:
    """Requirements on the packages that no other of them needs, with no limit on the version."""
    needs: dict[str, set[str]] = {}
    for package in packages:
        needs.setdefault(package.name, set()).update(need.name for need in package.needs)
    needed = set[str]().union(*needs.values())
    roots, covered = set(), set()
    # Those left over after the first round need each other in a circle.
    for name in sorted(needs, key=lambda name: name in needed):
        queue = [] if name in covered else [name]
        roots.update(queue)
        while queue:
            covered.add(other := queue.pop())
            queue += needs.get(other, set()) - covered
    return [
        Dependency(p.name, (), "", p.place, p.editable, all_of(p.marker, platform_marker(p.name)))
        for p in packages
        if p.name in roots
    ]


def apply_lock(
    declared: Declared, direct: list[Dependency], taken: Selection
) -> tuple[list[Dependency], list[Requirement]]:
    """Return the dependencies with the lock's own URLs and paths, and the lock's pins."""
    by_name, selection = packages_by_name(declared.packages), in_markers(declared, taken)
    whole = any(package.optional for package in by_name.get(declared.name, ()))
    start = [Dependency(declared.name, (*taken.extras, *map(group_key, taken.groups)))]
    reached = _reached(by_name, start if whole else direct, selection)
    extras = {line.name: line.extras for line in direct if line.extras}
    pins, references = [], []
    for name, packages in by_name.items():
        found = _applying(packages, reached, selection)
        if whole and id(found[0][0]) not in reached and _overlap(found):
            continue  # each belongs to another of the extras or groups that were not taken
        for package, marker in _told_apart(found):
            if not package.place:
                pins += _pin(package, marker)
            elif id(package) in reached and name != declared.name:
                line = Dependency(name, extras.get(name, ()), marker=marker)
                references.append(line._replace(place=package.place, editable=package.editable))
    return [*_not_replaced(direct, references, pins), *references], pins


def _not_replaced(
    direct: list[Dependency], references: list[Dependency], pins: list[Requirement]
) -> list[Dependency]:
    placed, indexed = {line.name for line in references}, {pin.name for pin in pins}
    return [d for d in direct if d.name not in placed or (d.name in indexed and not d.place)]


def packages_by_name(packages: Sequence[LockedPackage]) -> dict[str, list[LockedPackage]]:
    by_name: dict[str, list[LockedPackage]] = {}
    for package in (package for package in packages if package.name):
        by_name.setdefault(package.name, []).append(package)
        if len(by_name[package.name]) > _MAX_VERSIONS:
            raise ValueError(f"{package.name} has more than the limit of {_MAX_VERSIONS} versions")
    return by_name


def wheel_names(name: str, tables: Callable[[], Iterable[Document]]) -> list[str]:
    """The file names in a locked package's tables of files, if it is one of the pair."""
    keys = ("name", "file", "filename", "url", "path")
    places = (
        (next(filter(None, (t.text(key, "") for key in keys)), "") for t in tables())
        if name in PAIR_NAMES
        else ()
    )
    return [unquote(place.partition("#")[0].rpartition("/")[2]) for place in places]


def group_key(name: str) -> str:
    """A group's key among the extras of the project's own LockedPackage."""
    return f"group {name}"


def in_markers(declared: Declared, taken: Selection) -> Selection:
    """The selection with the names by which uv's markers tell conflicting parts apart."""
    project = f"{len(declared.name)}-{declared.name}"
    names = [f"extra-{project}-{name}" for name in taken.extras]
    names += [f"group-{project}-{name}" for name in taken.groups]
    extras = (*taken.extras, *names, f"project-{project}")
    return Selection(extras, (*taken.groups, *declared.default_groups))


def _reached(
    by_name: dict[str, list[LockedPackage]], start: Iterable[Dependency], selection: Selection
) -> dict[int, list[str]]:
    """For each package that is needed, by its id, the markers of the lines that need it."""
    markers: dict[int, list[str]] = {}
    seen, queue = set(), list(start)
    decided = cache(lambda marker: decide(marker, selection))
    while queue:
        line = queue.pop()
        if (marker := decided(line.marker)) is None:
            continue
        candidates = by_name.get(line.name, [])
        for package in (p for p in candidates if len(candidates) == 1 or meets(p, line)):
            markers.setdefault(id(package), []).append(marker)
            for extra in ("", *line.extras):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    queue += package.optional.get(extra, ()) if extra else package.needs
    return markers


def meets(package: LockedPackage, line: Dependency) -> bool:
    if line.place and not package.place:
        return False
    with suppress(InvalidSpecifier):
        limit = SpecifierSet(line.version.strip("() "))
        return not package.version or limit.contains(package.version, prereleases=True)
    return True


def _applying(
    packages: list[LockedPackage], reached: dict[int, list[str]], selection: Selection
) -> list[tuple[LockedPackage, str]]:
    """The versions of one package, newest first, each with the marker of where it is needed."""
    chosen = [p for p in packages if decide(p.marker, selection) is not None] or packages
    chosen = [package for package in chosen if id(package) in reached] or chosen
    found = []
    for package in sorted(chosen, key=newness, reverse=True):
        own = decide(package.marker, selection)
        own = decide(package.marker, None) or "" if own is None else own
        needed = any_of(sorted(reached.get(id(package), ())))
        if len(packages) > 1 or package.name in PAIR_NAMES:
            own = all_of(own, needed)
        elif package.place:
            own = needed
        found.append((package, own))
    return found


def newness(package: LockedPackage) -> Version:
    return parse_version(package.version) or Version("0")


def _overlap(found: list[tuple[LockedPackage, str]]) -> bool:
    if len(found) == 1:
        return False
    holds = [targets_of(marker) for _, marker in found]
    return sum(map(len, holds)) > len(frozenset[Target]().union(*holds))


def _told_apart(found: list[tuple[LockedPackage, str]]) -> list[tuple[LockedPackage, str]]:
    """Give a target for which several markers hold to the first. Long markers are shortened."""
    if len(found) == 1 and len(found[0][1]) < _LONG_MARKER:
        return found
    result, given = [], set[Target]()
    for package, marker in found:
        holds = targets_of(marker)
        if not (holds & given or len(marker) >= _LONG_MARKER):
            result.append((package, marker))
        elif holds - given:
            result.append((package, marker_for(holds - given)))
        given |= holds
    return result


def _pin(package: LockedPackage, marker: str) -> list[Requirement]:
    if not (version := parse_version(package.version)):
        return []  # none, or one from before versions had rules, which no installer takes
    # A local version, such as 2.1.0+cpu, names a build on another index.
    pin = Requirement(f"{package.name}=={version.public}")
    pin.marker = parse_marker(marker)
    return [pin]
