"""The one loader of a Spec: flags, over the project file, over the flags that a lock remembers."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from tfmacenv.errors import InputError
from tfmacenv.files import TEXT_LIMIT, decode, parse_toml, read_text, read_toml
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix
from tfmacenv.project.folder import files_in
from tfmacenv.project.loosen import loosen
from tfmacenv.project.python_version import preferred_python
from tfmacenv.project.spec import LIST_SETTINGS, STACK_SETTINGS, Spec
from tfmacenv.project.table import KEYS, parse_spec
from tfmacenv.project.user_requirements import read_requirements, rebase
from tfmacenv.tables import Table

SCHEMA = 1
PROJECT_FILE = "tfmacenv.toml"


def load_spec(
    flags: Spec,
    remembered: Spec | None = None,
    folders: Sequence[Path] = (Path(),),
    fetching: bool = True,
) -> Spec:
    """Merge the flags with the first project file in `folders`, and parse the requirements.

    With `fetching`, the variables in the requirements' URLs must be set.
    """
    has_files = any(given and given.requirements_files for given in (flags, remembered))
    project = next(filter(None, (read_project_file(each, has_files) for each in folders)), None)
    base, fixed = project or Spec(), _fixed_by(project)
    old = remembered.settings() if remembered else {}
    all_flags = flags.over(Spec(**{name: old[name] for name in old if name not in fixed}))
    lists: dict[str, Any] = {
        name: getattr(base, name) + getattr(all_flags, name) for name in LIST_SETTINGS
    }
    spec = replace(all_flags.over(base), **lists, source=None, project=project)
    source = str(base.source) if project and not all_flags.requirements else "--with"
    try:
        parsed = read_requirements(
            spec.requirements,
            spec.requirements_files,
            source=source,
            fetching=fetching,
            extras=spec.extras,
            groups=spec.groups,
            project=base.source if base.source and base.source.name != PROJECT_FILE else None,
        )
    except InputError as error:
        if not remembered or all_flags == flags:
            raise
        words = shlex.join(all_flags.args())
        advice = f"{remembered.source} remembers: {words}. --forget drops them."
        raise error.amended(advice=(advice,)) from None
    files = filter(None, (base.source, *spec.requirements_files))
    python, notes = preferred_python([Path(), *(f if f.is_dir() else f.parent for f in files)])
    parsed = loosen(parsed._replace(notes=(*parsed.notes, *notes)), spec.unpin, spec.without)
    return replace(spec, parsed=parsed, preferred_python=python)


def overridden_settings(spec: Spec) -> list[str]:
    """The names of the project file's settings that flags have replaced."""

    def value(of: Spec | None, name: str) -> object:
        found = getattr(of, name)
        return set(found) if name in ("platforms", "pythons") else found

    return sorted(n for n in _fixed_by(spec.project) if value(spec, n) != value(spec.project, n))


def unread_requirements_file(spec: Spec) -> Path | None:
    """A dependency file in the working directory, if neither -r nor the project lists any."""
    if spec.requirements_files or (spec.project and spec.project.requirements):
        return None
    built = []
    for path in files_in(Path()).values():
        with suppress(InputError):  # one that cannot be read is not worth offering
            found = read_requirements((), [path], fetching=False)
            if found.requirements or any(project.path != Path.cwd() for project in found.local):
                return path
            built += [path] if found.local else []
    # A file that lists the packages tells more than one that has to be built.
    if any(project.path == Path.cwd() for project in spec.parsed.local):
        return None
    return built[-1] if built else None


def project_matrix(flag: Path | None) -> Matrix:
    """The matrix for a command that takes no Spec: that of --matrix, or else the project's."""
    with suppress(InputError):  # a broken project file must not stop a diagnosis
        if flag is None and (project := read_project_file(Path(), has_files=True)):
            return load_matrix(project.matrix)
    return load_matrix(flag)


def read_project_file(folder: Path, has_files: bool = False) -> Spec | None:
    """Read tfmacenv.toml, or else a pyproject.toml that has [tool.tfmacenv].

    `has_files` means that -r is given, and so may stand for dynamic dependencies.
    """
    path = folder / PROJECT_FILE
    if os.path.lexists(path):
        # Text copied from a web page has no-break spaces, which TOML refuses and nobody can see.
        document = parse_toml(read_text(path, "settings file").replace("\u00a0", " "), str(path))
        # People paste the table from a pyproject.toml.
        table = _our_table(document, path) if set(document) == {"tool"} else None
        return _parse(table or Table(document, str(path)), path)
    path = folder / "pyproject.toml"
    if not _mentions_tfmacenv(path):
        return None  # then a mistake in it must not stop us
    document = read_toml(path, "project file")
    if (table := _our_table(document, path)) is None:
        return None
    spec = _parse(table, path)
    from tfmacenv.project.declared import parse_pythons  # slow to import
    from tfmacenv.project.take import project_file_lines

    project = Table(document.get("project", {}), str(path), "project")
    lines = project_file_lines(path, has_files or bool(spec.requirements_files))
    return replace(
        spec,
        requirements=(*(rebase(line, folder, Path()) for line in lines), *spec.requirements),
        requires_python=project.optional("requires-python", parse_pythons) or SpecifierSet(),
    )


def _mentions_tfmacenv(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return "tfmacenv" in decode(file.read(TEXT_LIMIT)).lower()


def _fixed_by(project: Spec | None) -> set[str]:
    """The settings that a project file decides, unlike the lists that flags add to."""
    if project is None:
        return set()
    stack = STACK_SETTINGS if project.profile or project.tensorflow else ()
    return {*project.settings(), *stack}.difference(LIST_SETTINGS)


def _our_table(document: dict[str, Any], path: Path) -> Table | None:
    tools = Table(document, str(path)).table("tool")
    return tools.table("tfmacenv") if "tfmacenv" in tools else None


def _parse(table: Table, path: Path) -> Spec:
    table.schema(SCHEMA)
    table.allow("schema", *KEYS)
    return parse_spec(table, path)
