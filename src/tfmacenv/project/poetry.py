"""The [tool.poetry] table of a pyproject.toml."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.project.declared import Declared, Dependency, Include, in_subdirectory, vcs_url
from tfmacenv.project.document import Document
from tfmacenv.project.entries import Entries, quoted
from tfmacenv.project.markers import all_of
from tfmacenv.tables import parse_name

if TYPE_CHECKING:
    from poetry.core.constraints.version import VersionConstraint, VersionRangeConstraint

_MAX_CONSTRAINT = 500  # characters; Poetry's parser is quadratic
_MAX_GAP = 20  # minor versions


def read_poetry(poetry: Document, project: Document, declared: Declared, entries: Entries) -> None:
    """Add Poetry's declarations. Where [project] has the same ones, those count, as in Poetry."""
    table = poetry.table("dependencies")
    declared.name = declared.name or canonicalize_name(poetry.text("name", ""))
    for entry in table.entries("python", "version"):
        declared.requires_python.append(SpecifierSet(_version(entry, "python", entries)))
    keys = {str(canonicalize_name(key)): key for key in table}

    def named(name: str) -> list[Dependency]:
        found = table.entries(keys[name], "version") if name in keys else ()
        return [_dependency(table, keys[name], entry, entries) for entry in found]

    def extra(name: str) -> list[Dependency]:
        names = poetry.table("extras").values(name, lambda text: Dependency.parse(text).name)
        return [found for each in dict.fromkeys(names) for found in named(each)]

    if "dependencies" not in project:
        declared.main = _all(table, entries, optional=False)
    elif keys:
        declared.sources = lambda name: [found for found in named(name) if found.place]
    if "optional-dependencies" not in project:
        for name in poetry.table("extras"):
            declared.add_extra(name, partial(extra, name))
    if list(poetry.table("dev-dependencies")):
        declared.add_group("dev", partial(_all, poetry.table("dev-dependencies"), entries))
    for name in poetry.table("group"):
        declared.add_group(name, partial(_group, poetry.table("group"), name, entries))
    for source in poetry.entries("source"):
        entries.other_index(source.text("url", ""), str(declared.path))


def _all(table: Document, entries: Entries, optional: bool = True) -> list[Dependency]:
    return [
        _dependency(table, key, entry, entries)
        for key in table
        for entry in table.entries(key, "version")
        if key != "python" and (optional or not entry.flag("optional"))
    ]


def _group(groups: Document, name: str, entries: Entries) -> list[Dependency | Include]:
    group = groups.table(name)
    return [*_all(group.table("dependencies"), entries), *group.values("include-groups", Include)]


def _dependency(table: Document, key: str, entry: Document, entries: Entries) -> Dependency:
    try:
        name = parse_name(key)
    except ValueError:
        table.fail(key, "is not a package's name")
    subdirectory = entry.text("subdirectory", "")
    if "git" in entry:
        revision = entry.text("rev", "") or entry.text("tag", "") or entry.text("branch", "")
        place = vcs_url(entry.text("git"), revision, subdirectory)
    elif "url" in entry:
        place = in_subdirectory(entry.text("url"), subdirectory)
    else:
        place = entry.text("path", "") or entry.text("file", "")
    extras, version = entry.values("extras", parse_name), _version(entry, name, entries)
    return Dependency(name, extras, version, place, entry.flag("develop"), marker_of(entry))


def _version(entry: Document, name: str, entries: Entries) -> str:
    version, whole = entry.optional("version", pep_440) or ("", True)
    if not whole and name != "python":  # there it is nearly always Python 2 that is left out
        entries.changed(
            "A requirement cannot have alternatives, so the newest range was taken.",
            f"{name} {entry.text('version')}: {version}",
        )
    return version


def marker_of(entry: Document) -> str:
    """One marker for a dependency's `markers`, `python` and `platform`."""
    python = entry.optional("python", python_marker) or ""
    return all_of(entry.text("markers", ""), python, entry.optional("platform", _platform) or "")


def python_marker(constraint: str) -> str:
    from poetry.core.packages.utils.utils import create_nested_marker

    return create_nested_marker("python_version", _parse(constraint))


def _platform(constraint: str) -> str:
    from poetry.core.constraints.generic import parse_constraint
    from poetry.core.packages.utils.utils import create_nested_marker

    if len(constraint) > _MAX_CONSTRAINT or not re.fullmatch(r"[\w\s|,!=*]*", constraint):
        raise ValueError(f"{quoted(constraint)} is not a platform such as darwin")
    parsed = parse_constraint(constraint.lower() or "*")
    if parsed.is_empty():
        raise ValueError(f"no platform meets {quoted(constraint)}")
    return create_nested_marker("sys_platform", parsed)


def pep_440(constraint: str) -> tuple[str, bool]:
    """Translate Poetry's constraint, and say whether all of it could be written."""
    with suppress(InvalidSpecifier):
        bare = re.fullmatch(r"\d[\w.*+!]*", constraint)
        return str(SpecifierSet(f"=={constraint}" if bare else constraint.removeprefix("*"))), True
    ranges = _parse(constraint).flatten()
    first, excluded = ranges[-1], list[str]()
    for earlier in reversed(ranges[:-1]):
        if (gap := _gap(earlier, first)) is None:
            break
        first, excluded = earlier, gap + excluded
    last = ranges[-1]
    if first.min and first.min == last.max:
        return f"=={first.min}", len(ranges) == 1
    low = [f">{'=' * first.include_min}{first.min}"] if first.min else []
    high = [f"<{'=' * last.include_max}{last.max}"] if last.max else []
    text = ",".join([*low, *excluded, *high])
    # Poetry adds .dev0 to bounds, which would make installers accept pre-releases.
    text = text if "dev" in constraint else text.replace(".dev0", "")
    return str(SpecifierSet(text)), first is ranges[0]


def _gap(below: VersionRangeConstraint, above: VersionRangeConstraint) -> list[str] | None:
    """The clauses that exclude what lies between two ranges, if there are such."""
    start, end = below.max, above.min
    assert start and end
    if start.without_devrelease() == end.without_devrelease():
        return [] if below.include_max or above.include_min else [f"!={start}"]
    whole_minors = above.include_min and not (below.include_max or start.patch or end.patch)
    minors = range(start.minor or 0, end.minor or 0)
    if whole_minors and start.major == end.major and 0 < minors.stop - minors.start <= _MAX_GAP:
        return [f"!={start.major}.{minor}.*" for minor in minors]
    return None


def _parse(constraint: str) -> VersionConstraint:
    from poetry.core.constraints.version import parse_constraint  # slow to import

    if len(constraint) > _MAX_CONSTRAINT:
        raise ValueError(f"it is longer than the limit of {_MAX_CONSTRAINT} characters")
    try:
        parsed = parse_constraint(constraint or "*")
    except (ValueError, AssertionError, IndexError):
        raise ValueError(f"{quoted(constraint)} is not a version constraint") from None
    if parsed.is_empty():
        raise ValueError(f"no version meets {quoted(constraint)}")
    return parsed
