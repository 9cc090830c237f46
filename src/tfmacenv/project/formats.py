"""Telling a dependency file's format, by its name or else by its content."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

Format = Literal[
    "pyproject.toml",
    "pipfile",
    "setup.cfg",
    "setup.py",
    "uv.lock",
    "poetry.lock",
    "pipfile.lock",
    "pylock.toml",
    "pdm.lock",
]
LOCKS: tuple[Format, ...] = ("uv.lock", "poetry.lock", "pipfile.lock", "pylock.toml")

_SAMPLE = 100_000  # characters; each format shows itself at the start
# The first pattern that matches a line decides.
_SIGNS: dict[Format, str] = {
    "pipfile.lock": r'\A\s*\{\s*"(_meta|default|develop)"',
    "pdm.lock": r"lock_version *=",
    "pylock.toml": r"\[\[packages\]\]|created-by *=",
    "poetry.lock": r"(python-versions|content-hash) *=",
    "uv.lock": r"\[\[(package|distribution)\]\]",
    "pyproject.toml": r"\[(project[\].]|tool\.|dependency-groups\]|build-system\])",
    "pipfile": r"\[(\[source\]|packages|dev-packages)\]",
    "setup.cfg": r"\[(options[\].]|metadata\])",
    "setup.py": r"(from|import) +(setuptools|distutils)\b",
}


def format_by_name(name: str) -> Format | None:
    name = re.sub(r"^pylock\..+\.toml$", "pylock.toml", name.lower())
    return next((format for format in _SIGNS if format == name), None)


def format_of(path: Path, text: str) -> Format | None:
    """The format of a project file or a lock. None for pip's and conda's lists."""
    if named := format_by_name(path.name):
        return named
    start = text[:_SAMPLE]
    for format, sign in _SIGNS.items():
        if re.search(rf"(?mi)^[ \t]{{0,20}}(?:{sign})", start):
            return format
    return "pyproject.toml" if path.suffix.lower() == ".toml" else None
