"""Reading the packages that a user adds to a stack, from --with values and -r files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import parse_toml, read_text
from tfmacenv.project.spec import UserRequirements
from tfmacenv.tables import Table


def read_requirements(
    requirements: Sequence[str],
    files: Sequence[Path],
    folder: Path | None = None,
    source: str = "--with",
    fetching: bool = True,
) -> UserRequirements:
    """Parse requirement lines and files.

    Paths in the lines are relative to `folder`, and errors in them name `source`. With `fetching`,
    the variables in their URLs must be set.
    """
    if not (requirements or files):
        return UserRequirements()
    from tfmacenv.project import conda  # the readers are slow to import
    from tfmacenv.project.entries import Entries
    from tfmacenv.project.requirements import read_file, read_lines

    entries = Entries(files=list(files), fetching=fetching)
    for path in files:
        text = read_text(path, "requirements file")
        if not text.strip():
            entries.note("input-empty", "warning", "A requirements file is empty.", str(path))
        elif path.suffix.lower() == ".toml":
            project = parse_toml(text, str(path)).get("project")
            if project is None:
                raise InputError(f"{path} has no [project] table to take dependencies from.")
            for line in project_dependencies(Table(project, str(path), "project")):
                entries.count(line, str(path))
                entries.add(line, str(path), (path.parent,))
        elif conda.is_environment(path, text):
            conda.read_environment(path, text, entries)
        elif conda.is_export(text):
            conda.read_export(path, text, entries)
        else:
            read_file(entries, path, text)
    lines = [(source, line.strip()) for line in requirements if line.strip()]
    read_lines(entries, lines, (folder or Path.cwd(),))
    return UserRequirements(
        tuple(dict.fromkeys(entries.requirements)),
        tuple(dict.fromkeys(entries.constraints)),
        tuple(dict.fromkeys(entries.local)),
        entries.python,
        tuple(replace(n, evidence=tuple(dict.fromkeys(e))) for n, e in entries.notes.items()),
        tuple(dict.fromkeys(entries.files)),
    )


def rebase(line: str, old: Path, new: Path) -> str:
    """Rewrite a requirement's path, which is relative to the folder `old`, for the folder `new`."""
    try:
        local = read_requirements([line], [], old).local
    except InputError:
        return line  # it is refused, with its source, when it is used
    return local[0].written(new) if len(local) == 1 else line


def project_dependencies(project: Table) -> tuple[str, ...]:
    """The dependencies in a pyproject.toml's [project] table."""
    if "dependencies" in project.values("dynamic", str):
        project.fail("dependencies", "are dynamic: give the file that lists them with -r")
    return project.values("dependencies", str)
