"""The places that list a user's packages, and that add and remove edit."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tomlkit.items import Table

from tfmacenv.project.line import Key, Line, Lines, remove_lines, replace_line


class Place(Protocol):
    """Somewhere that the user's packages are listed."""

    def replace(self, line: Line) -> bool:
        """Change what it says of the line's package. Returns whether it says anything."""

    def append(self, line: Line) -> bool:
        """Returns False if the line cannot be written here."""

    def remove(self, keys: Collection[Key]) -> set[Key]:
        """Returns the keys of those that it had."""


@dataclass(eq=False)
class Settings:
    """Our own settings: a table of the project file, or the flags of a lock or a venv."""

    table: MutableMapping[str, Any]
    folder: Path

    def replace(self, line: Line) -> bool:
        found = [replace_line(lines, line, self.folder) for lines in self._requirements]
        return any(found)

    def append(self, line: Line) -> bool:
        key = "with" if "with" in self.table else "requirements"
        self._list(key).append(line.written(self.folder))
        return True

    def remove(self, keys: Collection[Key]) -> set[Key]:
        found = (remove_lines(lines, keys, self.folder) for lines in self._requirements)
        return set().union(*found)

    def include(self, key: str, names: Iterable[str]) -> None:
        """Put names in one of the lists of names, such as `build`."""
        for name in names:
            if canonicalize_name(name) not in map(canonicalize_name, self._list(key)):
                self._list(key).append(name)

    def exclude(self, key: str, names: Collection[Key]) -> None:
        found = key in self.table and remove_lines(self._list(key), names, self.folder)
        if found and not self.table[key]:
            del self.table[key]

    def assign(self, values: Mapping[str, object]) -> None:
        """Set these settings, and drop those that are None."""
        for key, value in values.items():
            if value is None:
                self.table.pop(key, None)
            elif self.table.get(key) != value:
                self.table[key] = value

    @property
    def _requirements(self) -> list[Lines]:
        return [self._list(key) for key in ("requirements", "with") if key in self.table]

    def _list(self, key: str) -> Lines:
        value = self.table.get(key, [])
        if key not in self.table or isinstance(value, str):  # one value may stand for a list
            self.table[key] = [str(value)] if value else []
        lines: Lines = self.table[key]
        return lines


@dataclass
class ProjectDependencies:
    """The `dependencies` of a pyproject.toml's [project]."""

    project: MutableMapping[str, Any]
    folder: Path

    def replace(self, line: Line) -> bool:
        lines = self.project.get("dependencies", [])
        return not line.project and replace_line(lines, line, self.folder)

    def append(self, line: Line) -> bool:
        if line.project:  # the standard has no relative paths
            return False
        if "dependencies" not in self.project:
            self.project["dependencies"] = tomlkit.array().multiline(True)
        self.project["dependencies"].append(line.written(self.folder))
        return True

    def remove(self, keys: Collection[Key]) -> set[Key]:
        return remove_lines(self.project.get("dependencies", []), keys, self.folder)


@dataclass
class PoetryDependencies:
    """[tool.poetry.dependencies], where it is the project's list."""

    table: MutableMapping[str, Any]
    extras: Mapping[str, Lines]  # [tool.poetry.extras], which names some of them

    def replace(self, line: Line) -> bool:
        key, new = self._key(line.key), line.requirement
        if key is None or new is None:
            return False
        if new.url:
            del self.table[key]
            return False
        old, entry = self.table[key], poetry_entry(new)
        if isinstance(old, MutableMapping) and ("version" in old or line.is_bare):
            old.update(entry)
            old.pop("optional", None)
        elif isinstance(old, list) and line.is_bare:  # one entry for each Python or platform
            for each in old:
                each.update(entry)
        elif entry:
            kept = {"version": str(old)} if isinstance(old, str) else {}
            value = tomlkit.item(poetry_value({**kept, **entry}))
            value.trivia.comment_ws, value.trivia.comment = (
                old.trivia.comment_ws,
                old.trivia.comment,
            )
            self.table[key] = value
        return True

    def append(self, line: Line) -> bool:
        if line.requirement is None or line.requirement.url:
            return False
        # What follows the last entry, such as the next table's comment, is to stay after it.
        body = self.table.value.body if isinstance(self.table, Table) else []
        end = max((place + 1 for place, (key, _) in enumerate(body) if key), default=len(body))
        after, body[end:] = body[end:], []
        self.table[line.requirement.name] = poetry_value(poetry_entry(line.requirement))
        body += after
        return True

    def remove(self, keys: Collection[Key]) -> set[Key]:
        found = {key: name for key in keys if (name := self._key(key))}
        for name in found.values():
            del self.table[name]
        for names in self.extras.values():
            remove_lines(names, found, Path())
        return set(found)

    def _key(self, key: Key) -> str | None:
        names = (name for name in self.table if name != "python")
        return next((name for name in names if canonicalize_name(name) == key), None)


def poetry_entry(line: Requirement) -> dict[str, Any]:
    """What a requirement says, in Poetry's words."""
    marker = str(line.marker or "").replace('"', "'")
    entry = {"version": str(line.specifier), "extras": sorted(line.extras), "markers": marker}
    return {key: value for key, value in entry.items() if value}


def poetry_value(entry: Mapping[str, Any]) -> Any:
    """An entry as Poetry's files write it: the version alone, if that is all."""
    table = tomlkit.inline_table()
    table.update({"version": "*", **entry})
    return table if len(table) > 1 else table["version"]


def dependencies_in(document: MutableMapping[str, Any], folder: Path) -> Place | None:
    """Where a pyproject.toml lists its dependencies. None if a build works them out."""
    project = document.get("project")
    poetry = document.get("tool", {}).get("poetry", {})
    if "dependencies" in poetry and "dependencies" not in (project or {}):
        return PoetryDependencies(poetry["dependencies"], poetry.get("extras", {}))
    if project is None or "dependencies" in project.get("dynamic", ()):
        return None
    return ProjectDependencies(project, folder)
