"""pipenv's Pipfile and Pipfile.lock."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from packaging.markers import default_environment
from packaging.utils import canonicalize_name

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
from tfmacenv.project.markers import all_of
from tfmacenv.project.pins import top_level
from tfmacenv.tables import parse_name
from tfmacenv.target import parse_python

_META = "-meta"  # as a Document spells _meta
_NOT_PACKAGES = ("source", "requires", "scripts", "pipenv", "pipfile", _META)
_MAIN = ("packages", "default")
_DEV = ("dev-packages", "develop")
_MARKER_KEYS = {name.replace("_", "-"): name for name in default_environment()}


def read_pipfile(path: Path, document: Document, entries: Entries) -> Declared:
    declared = _with_settings(path, document, "source", entries)
    for key in _categories(document):
        if key in _MAIN:
            declared.main += _dependencies(document.table(key))
        else:
            declared.add_group(_group(key), partial(_dependencies, document.table(key)))
    return declared


def read_pipfile_lock(path: Path, document: Document, entries: Entries) -> Declared:
    declared = _with_settings(path, document.table(_META), "sources", entries)
    found: dict[tuple[str, str], LockedPackage] = {}
    for key in sorted(_categories(document), key=lambda key: key not in _MAIN):
        lines = _dependencies(document.table(key))
        packages = [
            LockedPackage(d.name, d.version.lstrip("=").strip(), d.marker, d.place, d.editable)
            for d in lines
        ]
        for package in packages:  # as in pipenv, the default category's version wins
            found.setdefault((package.name, "" if package.name else package.place), package)
        extras = {line.name: line.extras for line in lines}
        direct = [each.changed(extras=extras[each.name]) for each in top_level(packages)]
        if key in _MAIN:
            declared.main += direct
        else:
            declared.add_group(_group(key), direct.copy)
    declared.packages = list(found.values())
    return declared


def _categories(document: Document) -> list[str]:
    keys = (key for key in document if key not in _NOT_PACKAGES)
    return [k for k in keys if (k in _MAIN or document.is_table(k)) and list(document.table(k))]


def _group(category: str) -> str:
    return "dev" if category in _DEV else category


def _with_settings(path: Path, settings: Document, sources: str, entries: Entries) -> Declared:
    declared, requires = Declared(path), settings.table("requires")
    for source in settings.entries(sources):
        entries.other_index(source.text("url", ""), str(path))
    key = "python-version" if "python-version" in requires else "python-full-version"
    if re.match(r"\d\.\d", version := requires.text(key, "")):
        declared.python = requires.value(key, parse_python)
    elif version:
        declared.requires_python.append(requires.value(key, parse_pythons))
    return declared


def _dependencies(table: Document) -> list[Dependency]:
    return [_dependency(table, key, e) for key in table for e in table.entries(key, "version")]


def _dependency(table: Document, key: str, entry: Document) -> Dependency:
    named, version, place = Dependency.parse(key), entry.text("version", ""), _place(entry)
    if "://" in version:
        version, place = "", version
    if not (named.name or place):
        table.fail(key, "is not a package's name")
    version = (
        "" if version in ("*", "==*") else f"=={version}" if version[:1].isdigit() else version
    )
    if version and version[0] not in "<>=!~":
        table.fail(key, 'must be "*" or a version such as "==1.2"')
    keys = (f"{name} {entry.text(key)}" for key, name in _MARKER_KEYS.items() if key in entry)
    marker = all_of(entry.text("markers", ""), *keys)
    extras = (*named.extras, *entry.values("extras", parse_name))
    # Old releases of pipenv name a path or a URL by its hash.
    name = "" if place and re.fullmatch("[0-9a-f]{7}", key) else canonicalize_name(named.name)
    return Dependency(name, extras, version, place, entry.flag("editable"), marker)


def _place(entry: Document) -> str:
    subdirectory = entry.text("subdirectory", "")
    for kind in ("git", "hg", "svn", "bzr"):
        if kind in entry:
            return vcs_url(entry.text(kind), entry.text("ref", ""), subdirectory, kind)
    return entry.text("path", "") or in_subdirectory(entry.text("file", ""), subdirectory)
