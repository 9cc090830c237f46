"""Remote URLs with variables among a local project's dependencies, which uv expands itself."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfmacenv.errors import InputError
from tfmacenv.files import TEXT_LIMIT, decode, read_text
from tfmacenv.variables import find_url, unset_variables

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LISTS = ("*.txt", "*.in", "requirements/*")  # from which those files may take the dependencies
_BAD_WHEEL = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)
_DIRECT = re.compile(r"""(?<![\w.-])(\w[\w.-]*) ?(?:\[[\w, .-]*\])? {0,9}@ {0,9}([^\s"']+)""")


def project_urls(path: Path) -> list[Requirement]:
    """Find such URLs in a folder or a wheel. Only a build could tell which of them it needs."""
    found = []
    for text in _texts(path):
        for name, url in _DIRECT.findall(text) if "${" in text else ():
            if "${" in url and not unset_variables(url) and find_url(f"{name} @ {url}"):
                with suppress(InvalidRequirement):
                    found.append(Requirement(f"{name} @ {url.rstrip(';')}"))
    return found


def _texts(path: Path) -> Iterator[str]:
    if path.suffix == ".whl":
        with suppress(*_BAD_WHEEL), zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if name.endswith(".dist-info/METADATA"):
                    with wheel.open(name) as file:
                        yield decode(file.read(TEXT_LIMIT))
    for pattern in PROJECT_FILES + _LISTS:
        for file_path in filter(Path.is_file, path.glob(pattern)):
            with suppress(InputError):  # the installer will say what is wrong with it
                yield read_text(file_path, "project file")
