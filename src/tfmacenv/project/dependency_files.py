"""Reading whatever -r names: a file of any format, or a project's folder."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from tfmacenv.errors import InputError
from tfmacenv.files import TEXT_LIMIT, read_text
from tfmacenv.project import conda
from tfmacenv.project.entries import Entries
from tfmacenv.project.folder import LISTS, files_in, locks_in
from tfmacenv.project.formats import LOCKS, format_of
from tfmacenv.project.requirements import read_file
from tfmacenv.units import MB

if TYPE_CHECKING:
    from tfmacenv.project.declared import Declared

LOCK_LIMIT = 32 * MB


def read_path(path: Path, entries: Entries) -> Declared | None:
    """Read a plain list into the entries, or return what a project or a lock declares."""
    if path.is_dir():
        return _read_folder(path, entries)
    entries.files.append(path)
    may_be_lock = "lock" in path.name.lower() or path.suffix.lower() in (".toml", ".json")
    text = read_text(path, "requirements file", LOCK_LIMIT if may_be_lock else TEXT_LIMIT)
    format = format_of(path, text)
    if format not in LOCKS and len(text) > TEXT_LIMIT:
        raise InputError(
            f"The requirements file {path} is larger than the limit of {TEXT_LIMIT // MB} MB."
        )
    if not text.strip():
        entries.note("input-empty", "warning", "A requirements file is empty.", str(path))
    elif format:
        from tfmacenv.project.projects import read_declared  # a plain list needs none of it

        return read_declared(path, format, text, entries)
    elif conda.is_environment(path, text):
        conda.read_environment(path, text, entries)
    elif conda.is_export(text):
        conda.read_export(path, text, entries)
    else:
        read_file(entries, path, text)
    return None


def _read_folder(folder: Path, entries: Entries) -> Declared | None:
    from tfmacenv.project.projects import no_dependencies, read_package

    files, locks = files_in(folder), locks_in(folder)
    package = read_package(folder, entries)
    others = [*(files[name] for name in ("pipfile", *LISTS) if name in files), *locks]
    declared: Declared | None
    if package and (package.main or package.needs_backend or not others):
        declared, path = package, package.path
    elif others:
        declared, path = read_path(others[0], entries), others[0]
    else:
        raise no_dependencies(f"The folder {folder} has no file that lists its packages.", folder)
    if not (declared and declared.needs_backend):
        own = shlex.quote(f"-e {shlex.quote(str(folder))}")
        advice = f"The project itself is not installed. To add it: --with {own}"
        advice = advice if package and package.name else ""
        entries.tell("input-source", f"The dependencies were read from {path}.", advice=advice)
    if locks and path not in locks:
        summary = f"The versions in {locks[0]} were not used."
        advice = f"To keep them, give -r {shlex.quote(str(locks[0]))} in place of the folder."
        entries.tell("input-source", summary, advice=advice)
    return declared
