"""uv.lock, which holds the project's own declarations beside the packages."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from urllib.parse import parse_qs

from tfmacenv.errors import InputError
from tfmacenv.project.declared import (
    Declared,
    Dependency,
    LockedPackage,
    in_subdirectory,
    parse_pythons,
    vcs_url,
)
from tfmacenv.project.document import Document
from tfmacenv.project.entries import Entries
from tfmacenv.project.markers import Selection, any_of, decide
from tfmacenv.project.pins import group_key, top_level, wheel_names
from tfmacenv.tables import parse_name

_PATH_KEYS = ("editable", "directory", "virtual", "path")


def read_uv_lock(path: Path, document: Document, entries: Entries) -> Declared:
    if document.text("version", "1") != "1":
        raise InputError(
            f"{path} is in a newer format than this tfmacenv reads (version 1).",
            id="format-too-new",
            advice=["Give its pyproject.toml, or the file from `uv export --format pylock.toml`."],
        )
    tables = document.entries("package") or document.entries("distribution")
    packages = [_package(table) for table in tables]
    declared, manifest = Declared(path, packages=packages), document.table("manifest")
    declared.requires_python += filter(None, [document.optional("requires-python", parse_pythons)])
    declared.environments = any_of(document.values("supported-markers", str))
    declared.constraints = [line.line for line in _declared(manifest, "constraints")]
    for url in dict.fromkeys(table.table("source").text("registry", "") for table in tables):
        entries.other_index(url, str(path))
    if manifest.entries("overrides"):
        entries.dropped("These settings of uv are not followed.", f"{path}: override-dependencies")
    own = [(table, package) for table, package in zip(tables, packages) if package.place == "."]
    if own:
        _read_project(*own[0], declared)
        return declared
    # A script's lock, or that of a workspace whose top folder is no project.
    members = [Dependency(name) for name in manifest.values("members", parse_name)]
    declared.main = [*members, *_declared(manifest, "requirements")]
    for name in (groups := manifest.table("dependency-groups")):
        declared.add_group(name, partial(_declared, groups, name))
    if not (declared.main or declared.groups):
        declared.main = top_level(packages)
    return declared


def _read_project(table: Document, package: LockedPackage, declared: Declared) -> None:
    declared.name, metadata = package.name, table.table("metadata")
    lines = _declared(metadata, "requires-dist")

    def with_extra(name: str) -> list[Dependency]:
        pairs = ((line, decide(line.marker, Selection((name,)))) for line in lines)
        return [line.changed(marker=marker) for line, marker in pairs if marker is not None]

    def without_version(table: Document, key: str) -> list[Dependency]:
        return [line.changed(version="") for line in _needs(table, key)]

    # Only `metadata` has the limits on versions, and old locks lack it.
    declared.main = with_extra("") if lines else without_version(table, "dependencies")
    extras, groups = table.table("optional-dependencies"), table.table("dev-dependencies")
    for name in dict.fromkeys([*metadata.values("provides-extras", parse_name), *extras]):
        part = partial(with_extra, name) if lines else partial(without_version, extras, name)
        declared.add_extra(name, part)
    limited = metadata.table("requires-dev")
    for name in limited:
        declared.add_group(name, partial(_declared, limited, name))
    for name in (name for name in groups if name not in limited):
        declared.add_group(name, partial(without_version, groups, name))


def _package(table: Document) -> LockedPackage:
    source = table.table("source")
    extras, groups = table.table("optional-dependencies"), table.table("dev-dependencies")
    optional = {name: _needs(extras, name) for name in extras}
    optional |= {group_key(name): _needs(groups, name) for name in groups}
    needs = _needs(table, "dependencies")
    return LockedPackage(
        table.value("name", parse_name),
        table.text("version", ""),
        any_of(table.values("resolution-markers", str)),
        _place(source),
        "editable" in source,
        needs,
        {**optional, "": needs},
        wheel_names(table.value("name", parse_name), lambda: table.entries("wheels")),
    )


def _needs(table: Document, key: str) -> list[Dependency]:
    return [
        Dependency(
            need.value("name", parse_name),
            need.values("extra", parse_name),
            need.optional("version", "=={}".format) or "",
            marker=need.text("marker", ""),
        )
        for need in table.entries(key)
    ]


def _declared(table: Document, key: str) -> list[Dependency]:
    return [
        Dependency(
            line.value("name", parse_name),
            line.values("extras", parse_name),
            line.text("specifier", ""),
            _place(line),
            "editable" in line,
            line.text("marker", ""),
        )
        for line in table.entries(key)
    ]


def _place(source: Document) -> str:
    if "git" in source:  # URL?rev=NAME&subdirectory=PATH#COMMIT
        address, _, commit = source.text("git").partition("#")
        url, _, query = address.partition("?")
        values = {key: found[0] for key, found in parse_qs(query).items()}
        revision = commit or values.get("rev") or values.get("tag") or values.get("branch", "")
        return vcs_url(url, revision, values.get("subdirectory", ""))
    if "url" in source:
        return in_subdirectory(source.text("url"), source.text("subdirectory", ""))
    return next((source.text(key) or "." for key in _PATH_KEYS if key in source), "")
