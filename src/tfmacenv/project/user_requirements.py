"""Reading the packages that a user adds to a stack, from --with values and -r files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.project.spec import UserRequirements


def read_requirements(
    requirements: Sequence[str],
    files: Sequence[Path],
    folder: Path | None = None,
    source: str = "--with",
    fetching: bool = True,
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    project: Path | None = None,
) -> UserRequirements:
    """Parse requirement lines, and files or project folders with these `extras` and `groups`.

    Paths in the lines are relative to `folder`, and errors in them name `source`. With `fetching`,
    the variables in their URLs must be set. `project` is a pyproject.toml whose own dependencies
    are among the lines already.
    """
    if not (requirements or files or extras or groups or project):
        return UserRequirements()
    from tfmacenv.project.dependency_files import read_path  # the readers are slow to import
    from tfmacenv.project.entries import Entries
    from tfmacenv.project.markers import Selection
    from tfmacenv.project.requirements import read_lines

    entries, read = Entries(files=list(files), fetching=fetching), []
    asked = Selection(tuple(dict.fromkeys(extras)), tuple(dict.fromkeys(groups)))
    for path in files:
        if declared := read_path(path, entries):
            from tfmacenv.project.take import take

            take(declared, asked, entries)
            read.append(declared)
    lines = [(source, line.strip()) for line in requirements if line.strip()]
    read_lines(entries, lines, (folder or Path.cwd(),))
    if project:
        from tfmacenv.project.take import take_project_file

        read.append(take_project_file(project, asked, entries, bool(files)))
    if extras or groups:
        from tfmacenv.project.selection import check_names

        check_names(asked, read)
    return UserRequirements(
        tuple(dict.fromkeys(entries.requirements)),
        tuple(dict.fromkeys(entries.constraints)),
        tuple(dict.fromkeys(entries.local)),
        entries.python,
        tuple(replace(n, evidence=tuple(dict.fromkeys(e))) for n, e in entries.notes.items()),
        tuple(dict.fromkeys(entries.files)),
        tuple(dict.fromkeys(entries.requires_python)),
        tuple(dict.fromkeys(entries.locked)),
    )


def rebase(line: str, old: Path, new: Path) -> str:
    """Rewrite a requirement's path, which is relative to the folder `old`, for the folder `new`."""
    try:
        local = read_requirements([line], [], old).local
    except InputError:
        return line  # it is refused, with its source, when it is used
    return local[0].written(new) if len(local) == 1 else line
