"""Adding what a project declares to the user's requirements."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.project.declared import Declared, Dependency, Include
from tfmacenv.project.document import toml_document
from tfmacenv.project.entries import Entries, bad_requirement
from tfmacenv.project.markers import Selection
from tfmacenv.project.pins import apply_lock
from tfmacenv.project.pyproject import read_pyproject
from tfmacenv.project.requirements import read_lines
from tfmacenv.project.selection import note_untaken, selected
from tfmacenv.project.spec import LocalProject


def take(declared: Declared, asked: Selection, entries: Entries, main: bool = True) -> None:
    """Add what is declared to the entries. Without `main`, its dependencies are there already."""
    where, folder = str(declared.path), declared.path.parent
    if declared.hidden_extras and not declared.extras.keys() >= set(asked.extras):
        declared = replace(declared, needs_backend=True, main=[])
    try:
        wanted = asked._replace(extras=()) if declared.needs_backend else asked
        found, taken = selected(declared, wanted, entries)
        if declared.needs_backend:
            extras = [e for e in asked.extras if declared.hidden_extras or e in declared.extras]
            taken = taken._replace(extras=tuple(sorted({*extras, *taken.extras})))
            _add_for_backend(declared, taken.extras, entries, main)
        note_untaken(declared, taken, found, entries)
        found, pins = apply_lock(declared, found, taken) if declared.packages else (found, [])
    except ValueError as error:
        raise bad_requirement(where, error) from error
    if main and not (found or declared.needs_backend):
        entries.tell("input-empty", f"No packages were taken from {where}.", "warning")
    there = set() if main else set(selected(declared, Selection(), entries)[0])
    _add_lines([each for each in found if each not in there], where, folder, entries)
    read_lines(entries, [(where, line) for line in declared.constraints], (folder,), True)
    entries.locked += pins
    entries.requires_python += declared.requires_python
    entries.python = declared.python or entries.python


def _add_for_backend(
    declared: Declared, extras: tuple[str, ...], entries: Entries, main: bool
) -> None:
    project = LocalProject(Path(os.path.abspath(declared.path.parent)), editable=True)
    if not main:  # the line from `project_file_lines` has no extras
        entries.local = [other for other in entries.local if other != project]
    entries.add_local(project._replace(extras=extras))
    entries.tell(
        "input-source",
        f"Only a build can tell the dependencies of {declared.path}, so the project is added as "
        "an editable package. Installing or locking it runs its build backend.",
    )


def _add_lines(found: list[Dependency], where: str, folder: Path, entries: Entries) -> None:
    for dependency in found:
        if dependency.editable and not dependency.line.startswith("-e "):
            summary = "A URL, a file or a package with a marker is installed, but not editable."
            entries.changed(summary, f"{where}: {dependency.name}")
    for line in dict.fromkeys(dependency.line for dependency in found):
        entries.count(line, where)
        entries.add(line.removeprefix("-e "), where, (folder,), editable=line.startswith("-e "))


def project_file_lines(path: Path, has_files: bool) -> list[str]:
    """The dependencies of the pyproject.toml that holds our settings, as lines."""
    declared = _project_file(path, Entries(), has_files)
    if declared.needs_backend:
        return ["-e ."]
    return [dependency.line for dependency in selected(declared, Selection(), Entries())[0]]


def every_requirement(path: Path, without_group: str) -> list[Requirement]:
    """What a pyproject.toml asks for on any platform, with any extra or group."""
    declared = _project_file(path, Entries(), has_files=True)
    groups = (parts for name, parts in declared.groups.items() if name != without_group)
    lines: list[Dependency | Include] = [*declared.main]
    for read in (read for parts in (*declared.extras.values(), *groups) for read in parts):
        with suppress(InputError):  # the project's own tool will say what is wrong
            lines += read()
    found = []
    for line in lines:
        if isinstance(line, Dependency) and line.name and not line.place:
            with suppress(InvalidRequirement):
                found.append(Requirement(line._replace(written="").line))
    return found


def take_project_file(path: Path, asked: Selection, entries: Entries, has_files: bool) -> Declared:
    """Add what that file declares beyond `project_file_lines`."""
    declared = _project_file(path, entries, has_files)
    take(declared, asked, entries, main=False)
    return declared


def _project_file(path: Path, entries: Entries, has_files: bool) -> Declared:
    """Read it. With `has_files`, those files stand for any dynamic dependencies."""
    document = toml_document(path, read_text(path, "project file"))
    return read_pyproject(path, document, entries, dynamic=not has_files)
