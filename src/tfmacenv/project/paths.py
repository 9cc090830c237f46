"""A requirement that is a path on this disk."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from tfmacenv.project.spec import LocalProject
from tfmacenv.redact import shortened

Folders = tuple[Path, ...]  # where a relative path is looked for, in order

ARCHIVES = (".whl", ".tar.gz", ".zip")
_EXTRAS = re.compile(r"(.+)\[([\w\s,.-]*)\]")


def is_path(text: str) -> bool:
    if "@" in text.split("/")[0]:
        return False
    name = text.split("[")[0].lower()
    return name.startswith((".", "~", "file:")) or name.endswith(ARCHIVES) or "/" in name


def without_scheme(place: str) -> str:
    """The path in a `file:` URL. Other text is returned as it is."""
    if not place.lower().startswith("file:"):
        return place
    return unquote(re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", place.partition("#")[0]))


def locate(place: str, folders: Folders) -> Path | None:
    place = without_scheme(place)
    spellings = dict.fromkeys((os.path.expanduser(place), place.replace("\\", "/")))
    paths = [Path(os.path.abspath(folder / text)) for text in spellings for folder in folders]
    present = [path for path in paths if os.path.exists(path)]
    return next(filter(_is_installable, present), present[0] if present else None)


def _is_installable(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).is_file() for name in ("pyproject.toml", "setup.py"))
    return path.name.lower().endswith(ARCHIVES)


def local_project(place: str, folders: Folders, editable: bool, marker: str) -> LocalProject:
    # A folder's own name may end in brackets.
    path, extras = locate(place, folders), ""
    if path is None and (split := _EXTRAS.fullmatch(place)):
        path, extras = locate(split[1], folders), split[2]
    if path is None:
        raise ValueError(f"{shortened(place)} does not exist")
    if not _is_installable(path):
        raise ValueError(
            f"{place} is not a wheel, a source archive or a folder with pyproject.toml or setup.py"
        )
    if editable and not path.is_dir():
        raise ValueError(f"{place} cannot be editable: only a project folder can")
    if editable and marker:
        raise ValueError("an editable project cannot have a marker")
    try:
        condition = str(Marker(marker)) if marker else None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{shortened(marker)!r} is not a marker") from error
    names = sorted({canonicalize_name(name) for name in extras.replace(",", " ").split()})
    return LocalProject(path, editable, tuple(names), condition)
