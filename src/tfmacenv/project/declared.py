"""What a project file or another tool's lock declares, in one form for all formats."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Union

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.project.entries import MAX_LENGTH, plain, split_marker
from tfmacenv.project.markers import all_of
from tfmacenv.project.paths import ARCHIVES
from tfmacenv.target import Minor
from tfmacenv.variables import find_url, repository

_NAMED = re.compile(r"(\w[\w.-]*)\s*(?:\[([\w\s,.-]*)\])?\s*(?:@\s*(.+)|([(<>=!~].*))?")


class Dependency(NamedTuple):
    name: str  # normalised; empty for a line that does not begin with one
    extras: tuple[str, ...] = ()
    version: str = ""  # as in ">=1,<2"
    place: str = ""  # a URL, or a path from the file's folder
    editable: bool = False
    marker: str = ""
    written: str = ""  # the user's own line, while nothing in it has changed

    @classmethod
    def parse(cls, line: str) -> Dependency:
        """Split a line into its parts. It is checked later, and only if it is used."""
        if len(line) > MAX_LENGTH:
            return cls("", written=line)
        text, marker = split_marker(plain(line))
        if not (match := _NAMED.fullmatch(text)):
            return cls("", written=line)
        name, version, place = canonicalize_name(match[1]), match[4] or "", match[3] or ""
        extras = tuple(map(canonicalize_name, (match[2] or "").replace(",", " ").split()))
        return cls(name, extras, version, place, marker=marker, written=line)

    def changed(self, **parts: Any) -> Dependency:
        result = self._replace(**parts)
        return self if result == self or not self.name else result._replace(written="")

    def only_if(self, *markers: str) -> Dependency:
        return self.changed(marker=all_of(self.marker, *markers))

    @property
    def line(self) -> str:
        """Its line in a requirements file."""
        if self.written:
            return self.written
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        if not self.place:
            text = f"{self.name}{extras}{self.version}"
        elif find_url(f"name @ {self.place}"):
            text = f"{self.name}{extras} @ {self.place}" if self.name else self.place
        else:
            explicit = re.match(r"(?i)[/.~]|file:", self.place)
            text = f"{'' if explicit else './'}{self.place}{extras}"
            is_file = self.place.endswith(ARCHIVES)
            if self.editable and not (self.marker or is_file):
                return f"-e {text}"
        return f"{text} ; {self.marker}" if self.marker else text


class Include(NamedTuple):
    """A dependency group's reference to another."""

    group: str


# An extra or a group. It is read when needed, so a mistake in an unused one stops nothing.
Part = Callable[[], Sequence[Union[Dependency, Include]]]


class LockedPackage(NamedTuple):
    name: str
    version: str = ""
    marker: str = ""
    place: str = ""  # empty for a package from an index
    editable: bool = False
    needs: Sequence[Dependency] = ()
    optional: Mapping[str, Sequence[Dependency]] = {}  # what each of its extras needs
    files: Sequence[str] = ()  # the names of its wheels; read only for TensorFlow and the plugin


@dataclass
class Declared:
    path: Path
    name: str = ""  # the project's own
    main: list[Dependency] = field(default_factory=list)
    extras: dict[str, list[Part]] = field(default_factory=dict)
    groups: dict[str, list[Part]] = field(default_factory=dict)
    constraints: Sequence[str] = ()
    # For a package's name, the places to take it from in place of the index.
    sources: Callable[[str], Sequence[Dependency]] = lambda name: ()
    requires_python: list[SpecifierSet] = field(default_factory=list)
    python: Minor | None = None
    needs_backend: bool = False  # only its build backend knows its dependencies
    hidden_extras: bool = False  # only its build backend knows its extras
    packages: Sequence[LockedPackage] = ()
    default_groups: tuple[str, ...] = ()  # those that a lock always installs
    environments: str = ""  # a marker for the machines that a lock is for

    def add_extra(self, name: str, part: Part) -> None:
        self.extras.setdefault(canonicalize_name(name), []).append(part)

    def add_group(self, name: str, part: Part) -> None:
        self.groups.setdefault(canonicalize_name(name), []).append(part)


def parse_lines(lines: Iterable[str]) -> list[Dependency]:
    return [Dependency.parse(line) for line in lines if line.strip()]


def parse_pythons(text: str) -> SpecifierSet:
    """Parse a range of Pythons. Old projects write `>=3.6.*`, and some a bare `3.10`."""
    text = re.sub(r"([<>]=?\s*[\d.]*\d)\.?\*", r"\1", plain(text).strip("'\"").lstrip("*"))
    bare = text.removesuffix(".*")
    return SpecifierSet(f"=={bare}.*" if re.fullmatch(r"\d+(\.\d+)*", bare) else text)


def vcs_url(url: str, revision: str = "", subdirectory: str = "", kind: str = "git") -> str:
    """A repository's address as a requirement writes it."""
    url = url.removeprefix(f"{kind}+")
    if short := re.fullmatch(r"([\w.-]+@[\w.-]+):/?(.*)", url):  # git@host:team/lib.git
        url = f"ssh://{short[1]}/{short[2]}"
    url = f"{kind}+{repository(url)}@{revision}" if revision else f"{kind}+{url}"
    return in_subdirectory(url, subdirectory)


def in_subdirectory(url: str, subdirectory: str) -> str:
    return f"{url.partition('#')[0]}#subdirectory={subdirectory}" if subdirectory else url
