"""The .python-version file of pyenv and uv."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.findings import Finding
from tfmacenv.target import Minor

# 3.11, 3.11.4, 3.13t, 3.11.4/envs/NAME, python3.11, cpython@3.11, cpython-3.11.4-macos-aarch64-none
_VERSION = re.compile(r"(?:c?python|cp|py)?[@=-]*3(?:\.(\d\d?)|(\d\d))(?:[.+/a-z-].*)?")
_CONDA = re.compile(r"miniconda3-3\.(\d\d?)-.+")
_ANY = ("system", "3", "python", "python3", "cpython", "any", "default")


def preferred_python(folders: Iterable[Path]) -> tuple[Minor | None, tuple[Finding, ...]]:
    """The Python that the first of the folders' files names, or else a note on why none."""
    paths = (folder / ".python-version" for folder in folders)
    if not (path := next(filter(os.path.isfile, paths), None)):
        return None, ()
    try:
        words = re.split(r"[\s:]+", re.sub("#.*", "", read_text(path, "file")).strip())[:100]
    except InputError as error:
        return None, (Finding("input-dropped", "info", f"{error} It was ignored."),)
    for word in words:
        if python := _parse(word.strip("'\"")) or _parse(_pyenv_target(word)):
            return python, ()
    if all(word.lower() in ("", *_ANY) for word in words):
        return None, ()
    summary = f"{path} does not name a version of CPython such as 3.12, so it was ignored."
    return None, (Finding("input-dropped", "info", summary),)


def _parse(word: str) -> Minor | None:
    match = _VERSION.fullmatch(word.lower()) or _CONDA.fullmatch(word.lower())
    return (3, int(match[1] or match[2])) if match else None


def _pyenv_target(name: str) -> str:
    """Follow the name of a pyenv virtualenv, which is a link to VERSION/envs/NAME."""
    versions = os.path.join(
        os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"), "versions"
    )
    return os.path.relpath(
        os.path.realpath(os.path.join(versions, name)), os.path.realpath(versions)
    )
