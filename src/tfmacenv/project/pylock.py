"""A pylock.toml that another tool wrote."""

from __future__ import annotations

from functools import partial
from pathlib import Path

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
from tfmacenv.project.pins import top_level, wheel_names
from tfmacenv.tables import parse_name


def read_pylock(path: Path, document: Document, entries: Entries) -> Declared:
    if "tfmacenv" in document.table("tool"):
        raise InputError(
            f"{path} is a lock of tfmacenv's own, which -r does not take.",
            id="bad-usage",
            advice=["Give it to sync or create with --lock."],
        )
    if document.text("lock-version", "1").partition(".")[0] != "1":
        summary = f"{path} is in a newer format than this tfmacenv reads (lock-version 1.x)."
        raise InputError(summary, id="format-too-new")
    tables = document.entries("packages")
    packages = [_package(table) for table in tables]
    always = document.values("default-groups", parse_name)
    declared = Declared(path, packages=packages, default_groups=always)
    declared.environments = any_of(document.values("environments", str))
    declared.requires_python += filter(None, [document.optional("requires-python", parse_pythons)])
    for url in dict.fromkeys(table.text("index", "") for table in tables):
        entries.other_index(url, str(path))

    def direct(extras: tuple[str, ...] = (), groups: tuple[str, ...] = ()) -> list[Dependency]:
        pairs = ((p, decide(p.marker, Selection(extras, (*groups, *always)))) for p in packages)
        return top_level([p._replace(marker=marker) for p, marker in pairs if marker is not None])

    declared.main = direct()
    for name in document.values("extras", parse_name):
        declared.add_extra(name, partial(direct, extras=(name,)))
    for name in document.values("dependency-groups", parse_name):
        if name not in always:
            declared.add_group(name, partial(direct, groups=(name,)))
    return declared


def _package(table: Document) -> LockedPackage:
    kind = next((key for key in ("vcs", "directory", "archive") if key in table), "archive")
    source = table.table(kind)
    place, subdirectory = source.text("url", ""), source.text("subdirectory", "")
    if kind == "vcs" and place:
        place = vcs_url(place, source.text("commit-id", ""), subdirectory, source.text("type"))
    elif place:
        place = in_subdirectory(place, subdirectory)
    elif "path" in source:
        place = source.text("path")
        place += f"/{subdirectory}" if subdirectory and kind != "archive" else ""
    return LockedPackage(
        table.value("name", parse_name),
        table.text("version", ""),
        table.text("marker", ""),
        place,
        source.flag("editable"),
        [Dependency(need.value("name", parse_name)) for need in table.entries("dependencies")],
        files=wheel_names(table.value("name", parse_name), lambda: table.entries("wheels")),
    )
