"""Our limits in the files of uv, Poetry and pip: as text, read back, and written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import tomlkit
from packaging.requirements import Requirement

from tfmacenv.errors import InputError
from tfmacenv.project.editable import EditableFile
from tfmacenv.project.line import one_package_lines
from tfmacenv.project.places import poetry_entry, poetry_value

GROUP = "tfmacenv"
PYPROJECT, CONSTRAINTS, REQUIREMENTS = map(
    Path, ("pyproject.toml", "constraints.txt", "requirements.txt")
)
_WHY = "# Keeps TensorFlow and its Metal plugin working. Written by `tfmacenv constraints`."
_END = "# End of tfmacenv's constraints."
_BLOCK = re.compile(rf"(?ms)^[ \t]*{re.escape(_WHY)}\s*$(.*?)^[ \t]*{re.escape(_END)}[ \t]*\n?")
_TAGGED = re.compile(r"""(?mi)^[ \t]*(["'])(.*)\1[ \t]*,?[ \t]*#[ \t]*tfmacenv[ \t]*\n""")
_UV_KEY = "constraint-dependencies"

Edits = list[tuple[EditableFile, str]]


class ConstraintFile(Protocol):
    """How one tool takes constraints, for the project in the working directory."""

    source: Path  # the file that lists the project's dependencies

    def text(self, limits: Sequence[Requirement]) -> str:
        """What a user would paste."""

    def written(self) -> list[Requirement]:
        """The limits that an earlier run wrote."""

    def edits(self, limits: Sequence[Requirement]) -> Edits:
        """Each file with its new text."""


class PipFile:
    source = REQUIREMENTS

    def text(self, limits: Sequence[Requirement]) -> str:
        return "".join(f"{line}\n" for line in (_WHY, *limits, _END))

    def written(self) -> list[Requirement]:
        block = _BLOCK.search(EditableFile.read(CONSTRAINTS, "constraints file").text)
        return _parsed(block[1].splitlines()) if block else []

    def edits(self, limits: Sequence[Requirement]) -> Edits:
        file, block = EditableFile.read(CONSTRAINTS, "constraints file"), self.text(limits)
        text, found = _BLOCK.subn(lambda _: block, file.text, count=1)
        edits = [(file, text if found else _appended(file.text, block))]
        listed = EditableFile.read(REQUIREMENTS, "requirements file")
        named = re.search(r"(?mi)^\s*(-c|--constraint)[\s=]*(\./)?constraints\.txt\b", listed.text)
        # A file with hashes is generated, and pip takes no loose constraint beside it.
        if listed.text and not named and "--hash" not in listed.text:
            edits.append((listed, _appended(listed.text, f"-c {CONSTRAINTS}\n", gap="")))
        return edits


class UvFile:
    source = PYPROJECT

    def text(self, limits: Sequence[Requirement]) -> str:
        return f"[tool.uv]\n{_UV_KEY} = [\n{self._rows(limits)}]\n"

    def written(self) -> list[Requirement]:
        return _parsed(row[2] for row in _TAGGED.finditer(self._array(_pyproject().toml())))

    def edits(self, limits: Sequence[Requirement]) -> Edits:
        file = _pyproject()
        document: Any = file.toml()
        if self.written() == [*limits]:
            return [(file, file.text)]
        if _table(document, "tool", "uv") is None:
            return [(file, _appended(file.text, self.text(limits)))]
        own = _TAGGED.sub("", self._array(document))[1:-1].removeprefix("\n")
        own = f"    {own.strip()}\n" if own.strip() and "\n" not in own else own.rstrip(" ")
        document["tool"]["uv"][_UV_KEY] = tomlkit.array(f"[\n{self._rows(limits)}{own}]")
        return [(file, document.as_string())]

    @staticmethod
    def _rows(limits: Sequence[Requirement]) -> str:
        return "".join(f'    "{_single_quoted(limit)}",  # tfmacenv\n' for limit in limits)

    @staticmethod
    def _array(document: Mapping[str, Any]) -> str:
        value = (_table(document, "tool", "uv") or {}).get(_UV_KEY, tomlkit.array())
        if not isinstance(value, list):
            raise InputError(f"In {PYPROJECT}, tool.uv.{_UV_KEY} must be a list.")
        return tomlkit.item(value).as_string()


class PoetryFile:
    """Poetry has no constraints, but locks an optional group with the rest."""

    source = PYPROJECT

    def text(self, limits: Sequence[Requirement]) -> str:
        name, entries = f"tool.poetry.group.{GROUP}", tomlkit.dumps(self._entries(limits))
        return f"{_WHY}\n[{name}]\noptional = true\n\n[{name}.dependencies]\n{entries}"

    def written(self) -> list[Requirement]:
        table = _table(_pyproject().toml(), "tool", "poetry", "group", GROUP, "dependencies") or {}
        versions = (
            (k, v.get("version") if isinstance(v, Mapping) else v) for k, v in table.items()
        )
        return _parsed(f"{name}{version}" for name, version in versions)

    def edits(self, limits: Sequence[Requirement]) -> Edits:
        file, entries = _pyproject(), self._entries(limits)
        document = file.toml()
        table = _table(document, "tool", "poetry", "group", GROUP, "dependencies")
        if table is None:
            return [(file, _appended(file.text, self.text(limits)))]
        for name in set(table) - set(entries):
            del table[name]
        table.update({name: entry for name, entry in entries.items() if table.get(name) != entry})
        return [(file, document.as_string())]

    @staticmethod
    def _entries(limits: Sequence[Requirement]) -> dict[str, Any]:
        return {limit.name: poetry_value(poetry_entry(limit)) for limit in limits}


FILES: dict[str, ConstraintFile] = {"pip": PipFile(), "uv": UvFile(), "poetry": PoetryFile()}


def project_tool() -> Literal["pip", "uv", "poetry"]:
    """The tool that manages the project in the working directory."""
    if Path("uv.lock").exists():
        return "uv"
    document = _pyproject().toml()
    backend = str((_table(document, "build-system") or {}).get("build-backend"))
    if Path("poetry.lock").exists() or "poetry" in backend or _table(document, "tool", "poetry"):
        return "poetry"
    is_new = _table(document, "project") and not REQUIREMENTS.exists()
    return "uv" if is_new or _table(document, "tool", "uv") is not None else "pip"


def lists_dependencies(path: Path) -> bool:
    """A pyproject.toml may only configure tools."""
    if path != PYPROJECT:
        return path.is_file()
    document = _pyproject().toml()
    return bool(_table(document, "project") or _table(document, "tool", "poetry", "dependencies"))


def _pyproject() -> EditableFile:
    return EditableFile.read(PYPROJECT, "project file")


def _table(document: Mapping[str, Any], *keys: str) -> MutableMapping[str, Any] | None:
    table: Any = document
    for depth, key in enumerate(keys, 1):
        table = table.get(key)
        if table is None:
            return None
        if not isinstance(table, MutableMapping):
            raise InputError(f"In {PYPROJECT}, {'.'.join(keys[:depth])} must be a table.")
    found: MutableMapping[str, Any] = table
    return found


def _parsed(lines: Iterable[str]) -> list[Requirement]:
    return [line.requirement for line in one_package_lines(lines, Path()) if line.requirement]


def _single_quoted(limit: Requirement) -> str:
    return str(limit).replace('"', "'")


def _appended(text: str, more: str, gap: str = "\n") -> str:
    return text.removesuffix("\n") + f"\n{gap}{more}" if text.strip() else more
