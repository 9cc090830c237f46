"""What a team asks for: tfmacenv.toml, [tool.tfmacenv] in pyproject.toml, or the same as flags."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.files import parse_toml, read_text
from tfmacenv.matrix.model import parse_version_prefix
from tfmacenv.project.entries import relative
from tfmacenv.project.user_requirements import project_dependencies, rebase
from tfmacenv.tables import Table
from tfmacenv.target import Minor, dotted, parse_macos, parse_platform, parse_python

SCHEMA = 1
CONFIG = "tfmacenv.toml"
KEYS = (
    *("profile", "tensorflow", "metal", "matrix"),
    *("requirements", "requirements-files", "build"),
    *("platforms", "pythons", "macos"),
)
# The flags' own spellings are understood too.
_ALIASES = {"requirements": "with", "platforms": "platform", "pythons": "python"}


@dataclass(frozen=True)
class Settings:
    """An empty value means "not given". Paths are usable from the working directory."""

    profile: str | None = None
    tensorflow: str | None = None
    metal: str | None = None
    matrix: Path | None = None
    requirements: tuple[str, ...] = ()
    requirements_files: tuple[Path, ...] = ()
    build: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    pythons: tuple[Minor, ...] = ()
    macos: Minor | None = None

    def given(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value}

    def over(self, below: Settings) -> Settings:
        """These, with the gaps filled from `below`."""
        if self.profile or self.tensorflow:  # a new choice of stack replaces all of the old one
            below = replace(below, profile=None, tensorflow=None, metal=None)
        return replace(below, **self.given())

    def to_table(self, folder: Path) -> dict[str, Any]:
        """As `parse_settings` reads it, with paths relative to `folder`."""

        def written(value: Any) -> Any:
            if isinstance(value, Path):
                return relative(value, folder)
            if isinstance(value, tuple):
                return dotted(value) if isinstance(value[0], int) else [*map(written, value)]
            return value

        lines = tuple(rebase(line, Path(), folder) for line in self.requirements)
        given = replace(self, requirements=lines).given()
        return {name.replace("_", "-"): written(value) for name, value in given.items()}


@dataclass(frozen=True)
class Config:
    path: Path
    settings: Settings
    requires_python: SpecifierSet | None = None  # the project's


def parse_name(text: str) -> str:
    try:
        return canonicalize_name(text.strip(), validate=True)
    except ValueError:
        raise ValueError(f"{text!r} is not a package's name") from None


def _profile(text: str) -> str:
    if not text:
        raise ValueError("it is empty; name one, such as stable")
    return text.lower().replace("_", "-")


def parse_settings(table: Table, folder: Path) -> Settings:
    def values(key: str, parse: Any) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(table.values(key, parse) + table.values(_ALIASES[key], parse)))

    return Settings(
        profile=table.optional("profile", _profile),
        tensorflow=table.optional("tensorflow", parse_version_prefix),
        metal=table.optional("metal", parse_version_prefix),
        matrix=table.optional("matrix", folder.joinpath),
        requirements=values("requirements", lambda line: rebase(line, folder, Path())),
        requirements_files=table.values("requirements-files", folder.joinpath),
        build=table.values("build", parse_name),
        platforms=values("platforms", parse_platform),
        pythons=values("pythons", parse_python),
        macos=table.optional("macos", parse_macos),
    )


def find_config(folder: Path) -> Config | None:
    """tfmacenv.toml, else a pyproject.toml that has [tool.tfmacenv]."""
    path = folder / CONFIG
    if os.path.lexists(path):
        # Text copied from a web page has no-break spaces, which TOML refuses and nobody can see.
        document = parse_toml(read_text(path, "settings file").replace("\u00a0", " "), str(path))
        # People paste the table from a pyproject.toml.
        table = _our_table(document, path) if set(document) == {"tool"} else None
        return Config(path, _checked(table or Table(document, str(path)), folder))
    path = folder / "pyproject.toml"
    if not path.is_file():
        return None
    text = read_text(path, "project file")
    if not re.search("tfmacenv", text, re.IGNORECASE):
        return None  # its faults are no business of ours
    document = parse_toml(text, str(path))
    if (table := _our_table(document, path)) is None:
        return None
    settings = _checked(table, folder)
    project = Table(document.get("project", {}), str(path), "project")
    elsewhere = settings.requirements_files and "dependencies" not in project
    lines = () if elsewhere else project_dependencies(project)
    dependencies = [rebase(line, folder, Path()) for line in lines]
    return Config(
        path,
        replace(settings, requirements=(*dependencies, *settings.requirements)),
        project.optional("requires-python", SpecifierSet),
    )


def _our_table(document: dict[str, Any], path: Path) -> Table | None:
    tools = Table(document, str(path)).table("tool")
    return tools.table("tfmacenv") if "tfmacenv" in tools else None


def _checked(table: Table, folder: Path) -> Settings:
    table.schema(SCHEMA)
    table.allow("schema", *KEYS, *_ALIASES.values())
    return parse_settings(table, folder)
