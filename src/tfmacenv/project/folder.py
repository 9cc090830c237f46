"""The dependency files that a folder may hold."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from tfmacenv.files import TEXT_LIMIT, decode, list_folder

LISTS = ("requirements.txt", "environment.yml", "environment.yaml")
_LOCKS = ("uv.lock", "poetry.lock", "pipfile.lock")
_PYLOCK = re.compile(r"pylock(\.[^.]+)?\.toml")
_OUR_TABLE = re.compile(r"(?m)^(# Written by `tfmacenv lock`|(#\| *)?\[tool\.tfmacenv[\].])")


def files_in(folder: Path) -> dict[str, Path]:
    """The folder's dependency files, by their names in lower case. The most telling come first."""
    names = {name.lower(): name for name in sorted(list_folder(folder))}
    pylocks = sorted(filter(_PYLOCK.fullmatch, names), key=lambda name: name != "pylock.toml")
    order = ("pyproject.toml", "pipfile", "setup.cfg", *LISTS, *_LOCKS, *pylocks, "setup.py")
    paths = {name: folder / names[name] for name in order if name in names}
    return {name: path for name, path in paths.items() if _is_input(name, path)}


def locks_in(folder: Path) -> list[Path]:
    """The locks of other tools."""
    files = files_in(folder)
    return [path for name, path in files.items() if name in _LOCKS or _PYLOCK.fullmatch(name)]


def is_our_lock(text: str) -> bool:
    return bool(_OUR_TABLE.search(text))


def _is_input(name: str, path: Path) -> bool:
    """Whether it is a file, and no lock of our own."""
    if not path.is_file():
        return False
    if name == "requirements.txt" or _PYLOCK.fullmatch(name):
        with suppress(OSError), path.open("rb") as file:
            return not is_our_lock(decode(file.read(16 * TEXT_LIMIT)))
    return True
