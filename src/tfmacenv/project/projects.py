"""Reading a project's file, its folder or another tool's lock, without running any of its code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.project.declared import Declared
from tfmacenv.project.document import Document, json_document, toml_document
from tfmacenv.project.entries import Entries, bad_requirement
from tfmacenv.project.folder import files_in
from tfmacenv.project.formats import LOCKS, Format
from tfmacenv.project.markers import any_of
from tfmacenv.project.pipfile import read_pipfile, read_pipfile_lock
from tfmacenv.project.poetry_lock import read_poetry_lock
from tfmacenv.project.pylock import read_pylock
from tfmacenv.project.pyproject import read_pyproject
from tfmacenv.project.setup_files import builds_a_package, read_setup_cfg, script_pythons
from tfmacenv.project.uv_lock import read_uv_lock

_READERS: dict[Format, Callable[[Path, Document, Entries], Declared]] = {
    "pyproject.toml": read_pyproject,
    "pipfile": read_pipfile,
    "pipfile.lock": read_pipfile_lock,
    "poetry.lock": read_poetry_lock,
    "pylock.toml": read_pylock,
    "uv.lock": read_uv_lock,
}
# Where the direct dependencies are, for the locks that do not say.
_BESIDE: dict[Format, tuple[Format, ...]] = {
    "pipfile.lock": ("pipfile",),
    "poetry.lock": ("pyproject.toml",),
    "pylock.toml": ("pyproject.toml", "pipfile"),
}


def read_declared(path: Path, format: Format, text: str, entries: Entries) -> Declared:
    """Read the file that -r names, or the one beside it that has the project's dependencies."""
    if format == "pdm.lock":
        advice = ["Give its pyproject.toml, or the file from `pdm export -f pylock`."]
        raise InputError(f"{path} is PDM's own lock, which is not read.", advice=advice)
    if format in LOCKS:
        return _with_project(_read(path, format, text, entries), format, entries)
    own = None if format == "setup.py" else _read(path, format, text, entries)
    if own and (format == "pipfile" or own.needs_backend or _is_static(own, format)):
        return own
    package = read_package(path.parent, entries)
    if package and package.path != path and not package.needs_backend:
        entries.tell("input-source", f"The dependencies of {path} were read from {package.path}.")
    if package:
        return package
    if own and (own.groups or own.extras or own.requires_python):
        return own
    problem = "declares no dependencies" if own else "is not the setup.py of a package"
    raise no_dependencies(f"{path} {problem}.", path.parent)


def read_other_lock(path: Path, format: Format, text: str) -> Declared:
    """Read a lock for what it installs itself, whatever the project beside it asks for now."""
    entries = Entries(fetching=False)
    declared = _read(path, format, text, entries)
    if format == "poetry.lock":  # before Poetry 2, only the project has its own lines' markers
        with suppress(InputError):
            asked = _with_project(_read(path, format, text, entries), format, entries).main
            declared.main = [
                line.only_if(any_of(own.marker for own in asked if own.name == line.name))
                for line in declared.main
            ]
    return declared


def _is_static(declared: Declared, format: Format) -> bool:
    if format == "setup.cfg":
        return bool(declared.main)
    return bool(declared.main or declared.name)


def _load(path: Path, format: Format, entries: Entries) -> Declared:
    entries.files.append(path)
    return _read(path, format, read_text(path, "project file"), entries)


def _read(path: Path, format: Format, text: str, entries: Entries) -> Declared:
    if format == "setup.cfg":
        return read_setup_cfg(path, text, entries)
    document = (json_document if format == "pipfile.lock" else toml_document)(path, text)
    try:
        return _READERS[format](path, document, entries)
    except ValueError as error:
        raise bad_requirement(str(path), error) from error


def read_package(folder: Path, entries: Entries) -> Declared | None:
    """What the package in the folder declares, in the order in which build backends look."""
    files = files_in(folder)
    path = files.get("pyproject.toml")
    project = _load(path, "pyproject.toml", entries) if path else Declared(folder)
    if project.main or project.name or project.needs_backend:
        return project
    path, script_path = files.get("setup.cfg"), files.get("setup.py")
    config = _load(path, "setup.cfg", entries) if path else Declared(folder)
    script = read_text(script_path, "setup script") if script_path else ""
    config = replace(config, groups=project.groups, constraints=project.constraints)
    config.requires_python += script_pythons(script)
    if config.main and "install_requires" not in script:
        return replace(config, hidden_extras="extras_require" in script)
    if script_path and builds_a_package(script):
        return replace(config, path=script_path, main=[], needs_backend=True, hidden_extras=True)
    return project if project.groups else None


def no_dependencies(summary: str, folder: Path) -> InputError:
    """The error for a file or a folder with nothing to read. It names the likely files there."""
    patterns = ("*equirements*.txt", "requirements/*.txt", "*env*.y*ml", "*/*equirements*.txt")
    found = dict.fromkeys(str(path) for each in patterns for path in sorted(folder.glob(each)))
    advice = ["Give the file that lists them with -r."]
    return InputError(summary, evidence=[f"{name} may list them" for name in found], advice=advice)


def _with_project(lock: Declared, format: Format, entries: Entries) -> Declared:
    """The lock with the direct dependencies of the project file beside it, if it has one."""
    files, names = files_in(lock.path.parent), {package.name for package in lock.packages}
    for kind in (kind for kind in _BESIDE.get(format, ()) if kind in files):
        project = _load(files[kind], kind, entries)
        if any(dependency.name in names for dependency in project.main):
            summary = f"The packages come from {project.path}, and their versions from {lock.path}."
            entries.tell("input-source", summary)
            return replace(
                project,
                extras={**lock.extras, **project.extras},
                groups={**lock.groups, **project.groups},
                requires_python=[*project.requires_python, *lock.requires_python],
                python=project.python or lock.python,
                packages=lock.packages,
                default_groups=lock.default_groups,
            )
    return lock
