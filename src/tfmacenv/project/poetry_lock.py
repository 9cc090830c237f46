"""poetry.lock, in all its versions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tfmacenv.project.declared import (
    Declared,
    Dependency,
    LockedPackage,
    in_subdirectory,
    vcs_url,
)
from tfmacenv.project.document import Document
from tfmacenv.project.entries import Entries
from tfmacenv.project.markers import Selection, any_of, decide
from tfmacenv.project.pins import top_level, wheel_names
from tfmacenv.project.poetry import marker_of, pep_440, python_marker
from tfmacenv.tables import parse_name

_MAIN = "main"


def read_poetry_lock(path: Path, document: Document, entries: Entries) -> Declared:
    tables = document.entries("package")
    counts = Counter(table.value("name", parse_name) for table in tables)
    packages = [_package(table, counts) for table in tables]
    declared = Declared(path, packages=packages)
    if pythons := document.table("metadata").optional("python-versions", pep_440):
        declared.requires_python.append(SpecifierSet(pythons[0]))
    members: dict[str, list[LockedPackage]] = {}
    for table, package in zip(tables, packages):
        if table.table("source").text("type", "") == "legacy":
            entries.other_index(table.table("source").text("url", ""), str(path))
        for group in table.values("groups", str) or [table.text("category", _MAIN)]:
            marker = decide(_marker(table, group), Selection())
            if marker is not None and not (group == _MAIN and table.flag("optional")):
                members.setdefault(group, []).append(package._replace(marker=marker))
    declared.main = top_level(members.pop(_MAIN, []))
    for group, found in members.items():
        declared.add_group(group, partial(top_level, found))
    for name in (extras := document.table("extras")):
        declared.add_extra(name, partial(_extra, extras, name, packages))
    return declared


def _extra(extras: Document, name: str, packages: list[LockedPackage]) -> list[Dependency]:
    names = extras.values(name, lambda line: Dependency.parse(line).name)
    return top_level([package for package in packages if package.name in names])


def _package(table: Document, counts: Counter[str]) -> LockedPackage:
    name, source = table.value("name", parse_name), table.table("source")
    groups = table.table("markers") if table.is_table("markers") else ()
    marker = any_of(
        _marker(table, group) for group in table.values("groups", str) or groups or [""]
    )
    if counts[name] > 1 and not marker:  # before Poetry 2, only this tells the versions apart
        marker = table.optional("python-versions", python_marker) or ""
    kind, url = source.text("type", ""), source.text("url", "")
    subdirectory = source.text("subdirectory", "")
    if kind == "git":
        commit = source.text("resolved-reference", "") or source.text("reference", "")
        place = vcs_url(url, commit, subdirectory)
    else:
        place = in_subdirectory(url, subdirectory) if kind in ("url", "file", "directory") else ""
    needs = list(_needs(table.table("dependencies"), counts))
    files = wheel_names(name, lambda: table.entries("files"))
    return LockedPackage(
        name, table.text("version", ""), marker, place, table.flag("develop"), needs, files=files
    )


def _marker(table: Document, group: str) -> str:
    if table.is_table("markers"):
        return table.table("markers").text(group.lower().replace("_", "-"), "")
    return table.text("markers", "") or table.text("marker", "")


def _needs(table: Document, counts: Counter[str]) -> Iterator[Dependency]:
    for key in table:
        name = Dependency.parse(key).name
        for need in (need for need in table.entries(key, "version") if not need.flag("optional")):
            # Poetry's constraints are slow to read, and matter only to choose among versions.
            version = need.optional("version", pep_440) if counts[name] > 1 else None
            marker = decide(marker_of(need), None) or ""
            yield Dependency(name, version=version[0] if version else "", marker=marker)
