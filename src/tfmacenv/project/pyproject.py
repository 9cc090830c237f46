"""pyproject.toml: the standard tables, and those of uv and setuptools."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path

from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.project.declared import (
    Declared,
    Dependency,
    Include,
    in_subdirectory,
    parse_lines,
    parse_pythons,
    vcs_url,
)
from tfmacenv.project.document import Document, toml_document
from tfmacenv.project.entries import Entries
from tfmacenv.project.markers import all_of
from tfmacenv.project.poetry import read_poetry
from tfmacenv.project.requirements import logical_lines

_MAX_MEMBERS = 1000  # of a uv workspace


def read_pyproject(
    path: Path, document: Document, entries: Entries, dynamic: bool = True
) -> Declared:
    """Read it. Without `dynamic`, what [project] calls dynamic is left out."""
    project, tools = document.table("project"), document.table("tool")
    declared = Declared(path, canonicalize_name(project.text("name", "")))
    declared.main = _lines(project, "dependencies")
    declared.requires_python += filter(None, [project.optional("requires-python", parse_pythons)])
    for name in (extras := project.table("optional-dependencies")):
        declared.add_extra(name, partial(_lines, extras, name))
    for name in (groups := document.table("dependency-groups")):
        declared.add_group(name, partial(_group, groups, name))
    _read_uv(tools.table("uv"), declared, entries)
    poetry = tools.table("poetry")
    read_poetry(poetry, project, declared, entries)
    if dynamic and "dependencies" not in poetry:
        _read_dynamic(project, tools, declared, entries)
    return declared


def _lines(table: Document, key: str) -> list[Dependency]:
    return parse_lines(table.values(key, str))


def _group(groups: Document, name: str) -> list[Dependency | Include]:
    return [
        Dependency.parse(item.text("line"))
        if "line" in item
        else item.value("include-group", Include)
        for item in groups.entries(name, "line")
    ]


def _read_dynamic(project: Document, tools: Document, declared: Declared, entries: Entries) -> None:
    """Follow setuptools' `file =`. What else is dynamic, only the build backend knows."""

    def listed(table: Document, key: str) -> list[Dependency]:
        return read_listed(declared.path, table.table(key).values("file", str), entries)

    dynamic = project.values("dynamic", str.lower)
    files = tools.table("setuptools").table("dynamic") if dynamic else Document({}, "")
    if "dependencies" in dynamic and "dependencies" in files:
        declared.main = listed(files, "dependencies")
    elif "dependencies" in dynamic or "metadata" in tools.table("flit"):
        declared.needs_backend = True
        declared.hidden_extras = "dependencies" not in dynamic
    if "optional-dependencies" in dynamic:
        declared.hidden_extras = "optional-dependencies" not in files
        for name in (extras := files.table("optional-dependencies")):
            declared.add_extra(name, partial(listed, extras, name))


def read_listed(owner: Path, names: tuple[str, ...], entries: Entries) -> list[Dependency]:
    """Read the files of requirements that setuptools is pointed to."""
    lines = []
    for path in (owner.parent / name for name in dict.fromkeys(names)):
        entries.files.append(path)
        try:
            lines += [line for _, line in logical_lines(read_text(path, "included file"))]
        except InputError as error:
            raise InputError(f"{owner}: {error}", id=error.cause.id) from error
    return parse_lines(lines)


def _read_uv(uv: Document, declared: Declared, entries: Entries) -> None:
    where = str(declared.path)
    if uv.values("dev-dependencies", str):
        declared.add_group("dev", partial(_lines, uv, "dev-dependencies"))
    declared.constraints = uv.values("constraint-dependencies", str)
    for key in ("override-dependencies", "exclude-dependencies"):
        if uv.entries(key, "line"):
            entries.dropped("These settings of uv are not followed.", f"{where}: {key}")
    urls = [index.text("url", "") for index in uv.entries("index")]
    urls += [
        u for key in ("index-url", "extra-index-url", "find-links") for u in uv.values(key, str)
    ]
    for url in urls:
        entries.other_index(url, where)
    table = uv.table("sources")
    keys = {str(canonicalize_name(key)): key for key in table}
    members = cache(partial(_workspace_members, declared.path.parent))

    def sources(name: str) -> list[Dependency]:
        found = []
        for source in table.entries(keys[name]) if name in keys else ():
            shared = source.flag("workspace")
            place = members().get(name, "") if shared else _place(source)
            if shared and not place:
                source.fail("workspace", f"is set, but the workspace has no member {name}")
            editable = source.flag("editable") if "editable" in source else shared
            found.append(Dependency(name, place=place, editable=editable, marker=_marker(source)))
        return [source for source in found if source.place]

    declared.sources = sources


def _place(source: Document) -> str:
    subdirectory = source.text("subdirectory", "")
    if "git" in source:
        revision = source.text("rev", "") or source.text("tag", "") or source.text("branch", "")
        return vcs_url(source.text("git"), revision, subdirectory)
    return in_subdirectory(source.text("url", ""), subdirectory) or source.text("path", "")


def _marker(source: Document) -> str:
    extra = source.optional("extra", lambda name: f'extra == "{name}"')
    group = source.optional("group", lambda name: f'"{name}" in dependency_groups')
    return all_of(source.text("marker", ""), extra or "", group or "")


def _workspace_members(folder: Path) -> dict[str, str]:
    """Map the name of each member of the uv workspace that holds `folder` to its path."""

    def read(project: Path) -> Document:
        path = project / "pyproject.toml"
        with suppress(InputError):
            return toml_document(path, read_text(path, "project file"))
        return Document({}, str(path))

    folder = folder.resolve()
    for root in (folder, *folder.parents):
        uv = read(root).table("tool").table("uv")
        if "workspace" not in uv:
            continue
        members = [root]
        for pattern in uv.table("workspace").values("members", str)[:_MAX_MEMBERS]:
            with suppress(ValueError, NotImplementedError, IndexError, AttributeError):
                members += islice(root.glob(pattern), _MAX_MEMBERS)  # these refuse odd patterns
        named = {read(m).table("project").text("name", ""): m for m in members[:_MAX_MEMBERS]}
        return {canonicalize_name(name): str(member) for name, member in named.items()}
    return {}
