"""Adding and removing packages in a list of requirements."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, MutableSequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import NamedTuple, Union

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from tfmacenv.errors import InputError
from tfmacenv.project.spec import LocalProject
from tfmacenv.project.user_requirements import read_requirements
from tfmacenv.redact import shortened

# What a line is about: a package by its name, or a folder or source archive by its real path.
Key = Union[str, Path]
Lines = MutableSequence[str]


class Line(NamedTuple):
    """One requirement, as the user gave it."""

    text: str
    requirement: Requirement | None = None
    project: LocalProject | None = None

    @classmethod
    def parse(cls, text: str, folder: Path) -> Line:
        """Raises InputError unless it names exactly one package. Paths are from `folder`."""
        text = text.strip()
        found = read_requirements([text], [], folder.absolute(), "the command", fetching=False)
        if len(found.local) == 1 and found.files[0] == found.local[0].path:
            return cls(text, project=found.local[0])
        if len(found.requirements) == 1 and not found.files:
            return cls(text, found.requirements[0])
        with suppress(InvalidRequirement):  # the reader leaves out what no Mac or Linux needs
            return cls(text, Requirement(text))
        raise InputError(f"{shortened(text)!r} is not one requirement, such as 'pandas>=2'.")

    @property
    def key(self) -> Key:
        if self.project:
            with suppress(InvalidWheelFilename):
                return parse_wheel_filename(self.project.path.name)[0]
            return Path(os.path.realpath(self.project.path))
        assert self.requirement
        return canonicalize_name(self.requirement.name)

    @property
    def is_bare(self) -> bool:
        """Whether it names a package, and no version of it."""
        line = self.requirement
        return line is not None and not (line.specifier or line.url)

    def written(self, folder: Path) -> str:
        """Its text for a file in `folder`."""
        if self.project:
            return self.project.written(folder)
        try:
            Requirement(self.text)
        except InvalidRequirement:  # one of pip's own forms
            return str(self.requirement)
        return self.text

    def over(self, old: Line) -> Line:
        """This line in the place of another. What it does not say stays as it was."""
        if not (self.requirement and old.requirement):
            return old if self.is_bare else self
        new, before = copy(self.requirement), old.requirement
        if self.is_bare:
            new.specifier, new.url = before.specifier, before.url
        new.extras, new.marker = new.extras | before.extras, new.marker or before.marker
        if str(new).lower() == str(self.requirement).lower():
            return self
        new.name = before.name
        return old if new == before else Line(str(new), new)


def _parsed(text: object, folder: Path) -> Line | None:
    with suppress(InputError):
        return Line.parse(text, folder) if isinstance(text, str) else None
    return None


def one_package_lines(texts: Iterable[str], folder: Path) -> list[Line]:
    """Those of the lines that name one package."""
    return [line for text in texts if (line := _parsed(text, folder))]


def replace_line(lines: Lines, new: Line, folder: Path) -> bool:
    """Put the line in the place of those for the same package. Returns whether there were any."""
    found = False
    for index, text in enumerate(list(lines)):
        old = _parsed(text, folder)
        if old is None or old.key != new.key:
            continue
        marker = new.requirement and new.requirement.marker
        if marker and old.requirement and old.requirement.marker not in (None, marker):
            continue  # it is for other machines
        found, merged = True, new.over(old)
        if (merged.requirement, merged.project) != (old.requirement, old.project):
            lines[index] = merged.written(folder)
    return found


def remove_lines(lines: Lines, keys: Collection[Key], folder: Path) -> set[Key]:
    """Remove the lines about these packages, and return the keys of those that had any."""
    found = set()
    for index in reversed(range(len(lines))):
        if (line := _parsed(lines[index], folder)) and line.key in keys:
            found.add(line.key)
            del lines[index]
    return found
