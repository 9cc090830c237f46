"""The first step of add and remove: finding where the request lives, and editing it there."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple, Optional

from packaging.utils import canonicalize_name
from tomlkit import TOMLDocument

from tfmacenv.actions import DEFAULT_VENV, Create, Edit
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.packages import InstalledPackages
from tfmacenv.environments.record import RECORD, recorded_config, recorded_flags
from tfmacenv.environments.saved_files import SavedFiles
from tfmacenv.errors import InputError
from tfmacenv.files import short_path
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.machine import host_target
from tfmacenv.lockfile.inputs import read_folder_lock
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.store import read_lock
from tfmacenv.matrix.model import Companion
from tfmacenv.matrix.pair import DISTRIBUTIONS, PAIR_NAMES
from tfmacenv.outputs import require_unprotected
from tfmacenv.project.editable import EditableFile
from tfmacenv.project.line import Key, Line
from tfmacenv.project.load import load_spec, read_project_file
from tfmacenv.project.places import Place, Settings, dependencies_in
from tfmacenv.project.spec import LIST_SETTINGS, STACK_SETTINGS, Spec
from tfmacenv.resolver.requirements import applying
from tfmacenv.target import Target, dotted
from tfmacenv.units import join_names
from tfmacenv.variables import portable


class Edited(NamedTuple):
    """What a command has done to the request."""

    added: Sequence[Line] = ()
    removed: Sequence[str] = ()  # names
    folders: Sequence[Path] = ()  # projects whose own dependencies have changed
    notes: Sequence[Finding] = ()
    previous: Lock | None = None  # the project's lock before
    lock: Lock | None = None  # and after

    def pins(self, target: Target) -> dict[str, str]:
        return self.lock.versions(target) if self.lock else {}


# Makes the project's lock again with more cures. Returns None if there is no lock.
Relock = Callable[[Sequence[Companion]], Optional[Lock]]


class Request:
    """The project's files, and the flags of its lock and of its venv, as they are edited."""

    def __init__(self, action: Edit, venv: Environment | None) -> None:
        self._action, record = action, venv.record if venv else None
        self._packages = InstalledPackages(venv, host_target()) if venv else None
        own = _recorded_lock(venv)
        self.lock = _find_lock(action, own)
        # A project that was moved takes its lock along.
        self.follows_lock = bool(
            self.lock and own and (not own.exists() or self.lock.path.samefile(own))
        )
        configs = [
            self.lock and self.lock.config,
            venv and record and recorded_config(record, venv.path),
        ]
        folders = [Path(os.path.normpath(path.parent)) for path in configs if path]
        self.folders = [*dict.fromkeys((*folders, Path()))]
        projects = (read_project_file(folder, has_files=True) for folder in self.folders)
        self._project = next(filter(None, projects), None)
        self._flags: dict[str, Spec] = {"lock": self.lock.flags} if self.lock else {}
        if venv and record and not self.follows_lock:
            self._flags["venv"] = recorded_flags(record, venv.path, self._project)
        if not (self._flags or self._project):
            raise _nowhere(action)
        self._tables = {key: _as_settings(flags) for key, flags in self._flags.items()}
        self._documents: dict[Path, tuple[EditableFile, TOMLDocument]] = {}
        if action.verb == "add":  # remove may be about a folder that has gone
            self.specs()  # refuses files of the wrong shape
        self._own = self._own_table()
        self._in_files: list[Place] = [*self._pyprojects(), *filter(None, [self._own])]
        self.edited: list[Path] = []

    def flags(self, of: Literal["lock", "venv"]) -> Spec:
        """The flags that the lock or the venv is to remember."""
        table = self._tables[of].table
        lists = (key for key in LIST_SETTINGS if key in table)
        values = {**table, **{key: tuple(table[key]) for key in lists}}
        return Spec(**values, source=self._flags[of].source)

    def specs(self) -> list[Spec]:
        """Each request in full, from the files as they are saved now."""
        flags = [self.flags(key) for key in ("lock", "venv") if key in self._tables] or [Spec()]
        return [load_spec(each, folders=self.folders) for each in flags]

    def edit(self, files: SavedFiles) -> Edited:
        """Make the command's changes, and write the files."""
        action = self._action
        if action.verb == "add":
            edited = Edited(added=[*map(_added_line, action.packages)])
            self._add(edited.added)
        else:
            edited = self._remove(files)
        self._configure(action.settings)
        self._save(files)
        pyprojects = (path for path in self.edited if path.name == "pyproject.toml")
        folders = [Path(os.path.realpath(path)).parent for path in pyprojects]
        notes = (*edited.notes, *self._notes(edited.added))
        return edited._replace(folders=folders, notes=notes, previous=self.lock)

    def _notes(self, added: Sequence[Line]) -> Iterator[Finding]:
        """Say where an added line does less than the user may expect."""
        if not added:
            return
        spec = self.specs()[-1]
        if self._packages:
            python = self._packages.environment.python_version
            here = applying(spec.parsed.requirements, replace(host_target(), python=python))
            absent = {line.key for line in added} - {line.name for line in here}
            for line in spec.parsed.requirements:
                if canonicalize_name(line.name) in absent:
                    summary = f"Your line is `{line}`, which does not apply to this machine."
                    yield Finding("requirement-dropped", "warning", summary)
        if spec.requirements_files and not self._in_files:
            files = join_names([str(path) for path in spec.requirements_files])
            where = self.lock.path if self.lock else self._action.path
            summary = f"{files} was not edited: {where} remembers what you added."
            yield Finding("input-changed", "info", summary)

    def _add(self, lines: Sequence[Line]) -> None:
        for line in lines:
            # One package cannot come from two places.
            others = () if line.is_bare else _keys(line, self._packages) - {line.key}
            for settings in self._all_settings:
                settings.remove(others)
            if self._add_to_files(line):
                for table in self._tables.values():
                    table.remove([line.key])
            else:
                for table in self._tables.values():
                    if not table.replace(line):
                        table.append(line)
        limited = [line for line in lines if line.requirement and not line.is_bare]
        for settings in self._all_settings:
            settings.exclude("without", [line.key for line in lines])
            settings.exclude("unpin", [line.key for line in limited])
            if any(line.key in DISTRIBUTIONS for line in limited):  # the line now names the stack
                settings.assign({"tensorflow": None, "metal": None})

    def _remove(self, files: SavedFiles) -> Edited:
        packages = self._packages
        keys = [_keys(Line.parse(text, Path()), packages) for text in self._action.packages]
        every = {key for group in keys for key in group}
        for settings in self._all_settings:
            settings.exclude("unpin", every)
            settings.exclude("build", every)
        found = set[Key]().union(
            *(p.remove(every) for p in (*self._in_files, *self._tables.values()))
        )
        self._save(files)
        # What is still asked for comes from a file or a group that is not ours to edit.
        asked = {
            canonicalize_name(x.name) for spec in self.specs() for x in spec.parsed.requirements
        }
        listed = sorted(name for name in asked if name in every)
        for settings in self._homes:
            settings.include("without", listed)
        for text, group in zip(self._action.packages, keys):
            if group.isdisjoint((*found, *listed)):
                _require_by_hand(text, group, packages)
        summary = (
            "A file or a group of yours still lists {}, so the `without` setting leaves it out."
        )
        notes = [Finding("input-changed", "info", summary.format(name)) for name in listed]
        return Edited(removed=sorted(key for key in every if isinstance(key, str)), notes=notes)

    def _configure(self, given: Spec) -> None:
        """Store the settings that the command gives."""
        stack = {name: getattr(given, name) for name in STACK_SETTINGS}
        for settings in self._all_settings if any(stack.values()) else ():
            settings.assign(stack if settings in self._homes else dict.fromkeys(stack))
        for settings in self._homes:
            settings.include("build", given.build)
            settings.include("unpin", given.unpin)
        named = self._project.pythons if self._project else ()
        if given.pythons and self._own and named:
            if given.pythons[0] not in named:
                self._own.assign({"python": None, "pythons": [dotted(given.pythons[0])]})
        elif given.pythons and self.lock:
            self._tables["lock"].assign({"pythons": given.pythons})

    def _save(self, files: SavedFiles) -> None:
        for path, (file, document) in self._documents.items():
            if (text := document.as_string()) != file.text:
                require_unprotected(path)
                files.write(path, file.encode(text))
                self.edited += [] if path in self.edited else [path]

    @property
    def _homes(self) -> list[Settings]:
        """Where a new setting goes."""
        return [self._own] if self._own else [*self._tables.values()]

    @property
    def _all_settings(self) -> list[Settings]:
        return [*filter(None, [self._own]), *self._tables.values()]

    def _add_to_files(self, line: Line) -> bool:
        if self._in_files and portable(line.text) != line.text:
            raise InputError(
                f"{line.key}'s URL holds a password, which would be written into your project.",
                advice=["Write ${TOKEN} in its place, in single quotes, and set that variable."],
            )
        replaced = [place.replace(line) for place in self._in_files]
        return any(replaced) or any(place.append(line) for place in self._in_files)

    def _document(self, path: Path) -> TOMLDocument:
        if path not in self._documents:
            file = EditableFile.read(path, "project file")
            self._documents[path] = file, file.toml()
        return self._documents[path][1]

    def _own_table(self) -> Settings | None:
        path = self._project and self._project.source
        if not path:
            return None
        document: Any = self._document(path)
        wrapped = "tfmacenv" in document.get("tool", {})
        return Settings(document["tool"]["tfmacenv"] if wrapped else document, path.parent)

    def _pyprojects(self) -> Iterator[Place]:
        """The lists of dependencies that every one of the requests reads."""
        own = [*self._project.requirements_files, self._project.source] if self._project else []
        each = [set(flags.requirements_files) for flags in self._flags.values()]
        given = (*filter(None, own), *sorted(set.intersection(*each) if each else ()))
        paths = (path / "pyproject.toml" if path.is_dir() else path for path in given)
        for path in dict.fromkeys(Path(os.path.normpath(path)) for path in paths):
            if path.name == "pyproject.toml" and path.is_file():
                yield from filter(None, [dependencies_in(self._document(path), path.parent)])


def _added_line(text: str) -> Line:
    if Path(text).suffix in (".txt", ".in", ".toml", ".yml", ".yaml") and os.path.isfile(text):
        advice = "Give it to create or lock with -r, or list it under requirements-files."
        raise InputError(f"{text} is a file of requirements, and not a package.", advice=[advice])
    return Line.parse(text, Path())


def _keys(line: Line, packages: InstalledPackages | None) -> set[Key]:
    """What a name or a path may be listed as."""
    key, paths = line.key, packages.by_path if packages else {}
    same = next((both for both in paths.items() if key in both), ())
    return {key, *same}


def _require_by_hand(text: str, keys: Collection[Key], packages: InstalledPackages | None) -> None:
    """Raise unless a package that no line asks for is one that the user installed themselves."""
    name = next((key for key in keys if isinstance(key, str)), text)
    record = packages.environment.record if packages else None
    users = packages.needed_by.get(name) if packages else None
    if name in (*PAIR_NAMES, "pip"):
        summary = f"{name} is part of the stack, and cannot be removed."
    elif users:
        summary = f"You did not ask for {name}: it is there for {join_names(users)}."
    elif packages and record and name in packages.versions:
        return
    else:
        known = [*packages.top_level] if packages else []
        near = "".join(f" Did you mean {each}?" for each in get_close_matches(name, known, 1))
        summary = f"{name} is not one of your packages.{near}"
    raise InputError(summary, id="not-requested")


def _as_settings(flags: Spec) -> Settings:
    values = flags.settings().items()
    return Settings({k: list(v) if k in LIST_SETTINGS else v for k, v in values}, Path())


def _recorded_lock(venv: Environment | None) -> Path | None:
    """The lock that the venv was built from. In a copy of a project, it is the copy's own."""
    recorded = venv.record.why.get("lock") if venv and venv.record else None
    if not (venv and recorded):
        return None
    path, folder = Path(str(recorded)), Path(os.path.realpath(venv.path)).parent
    beside = folder / path.name
    return beside if beside.is_file() and not path.is_relative_to(folder) else path


def _find_lock(action: Edit, recorded: Path | None) -> Lock | None:
    """The lock that is named, or the one that the venv was built from, or the folder's own."""
    if action.lock:
        return read_lock(action.lock)
    if recorded and os.path.isfile(recorded):
        return read_lock(short_path(recorded))
    return read_folder_lock()


def _nowhere(action: Edit) -> InputError:
    spec = replace(action.settings, requirements=action.packages if action.verb == "add" else ())
    create = Create(action.path, spec=replace(spec, pythons=()), has_flags=True)
    above = (each for each in Path.cwd().parents if os.path.isfile(each / DEFAULT_VENV / RECORD))
    folder = next(above, None)
    go_up = Fix.of("cd", os.path.relpath(folder), label="Your project is above") if folder else None
    return InputError(
        f"There is no {action.path}, lock or project file here to {action.verb} packages "
        f"{'to' if action.verb == 'add' else 'from'}.",
        id="no-environment",
        fix=[go_up or Fix(create, "Build a venv")],
    )
