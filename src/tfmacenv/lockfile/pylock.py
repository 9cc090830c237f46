"""The standard pylock.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.version import Version

from tfmacenv.errors import InputError
from tfmacenv.files import parse_toml, relative
from tfmacenv.installers.engine import Artifact, Package, pylock_package
from tfmacenv.installers.pip_config import local_path
from tfmacenv.lockfile.model import BadLock, Entry, Lock, assemble, marker
from tfmacenv.tables import parse_name

HEADER = "# Written by `tfmacenv lock`. Install it with `tfmacenv sync`.\n"


def dump(lock: Lock) -> str:
    import tomli_w  # not needed to read a lock

    minors = sorted(target.python[1] for target in lock.packages if target.python)
    gaps = "".join(f",!=3.{n}.*" for n in range(minors[0], minors[-1]) if n not in minors)
    document = {
        "lock-version": "1.0",
        "created-by": "tfmacenv",
        "requires-python": f">=3.{minors[0]},<3.{minors[-1] + 1}{gaps}",
        "environments": [marker([target]) for target in lock.packages],
        "tool": {"tfmacenv": lock.own_table()},
        "packages": [_entry(*entry, lock.path.parent) for entry in lock.merged()],
    }
    return HEADER + tomli_w.dumps(document)


def _entry(package: Package, condition: str, folder: Path) -> dict[str, Any]:
    def place(url: str) -> dict[str, Any]:
        local = url.startswith("file:")
        return {"path": relative(local_path(url), folder)} if local else {"url": url}

    def file(artifact: Artifact) -> dict[str, Any]:
        return {**place(artifact.url), "hashes": {"sha256": artifact.sha256}}

    # The standard gives a source tree no version, since building it may give another.
    version = {"version": package.version} if package.version and package.hashes else {}
    entry: dict[str, Any] = {"name": package.name, **version, "marker": condition}
    if not package.source:
        entry |= {"sdist": file(package.sdist)} if package.sdist else {}
        return entry | ({"wheels": [*map(file, package.wheels)]} if package.wheels else {})
    url, _, subdirectory = package.source.partition("#subdirectory=")
    inside = {"subdirectory": subdirectory} if subdirectory else {}
    if archive := package.sdist or next(iter(package.wheels), None):
        return entry | {"archive": file(archive) | inside}
    if vcs := re.fullmatch(r"(\w+)\+(.+)@(\w+)", url):
        return entry | {"vcs": {"type": vcs[1], **place(vcs[2]), "commit-id": vcs[3], **inside}}
    return entry | {"directory": {**place(url), "editable": package.editable, **inside}}


def load(path: Path, text: str) -> Lock | None:
    """Parse a pylock.toml. Returns None if another tool made it."""
    try:
        document = parse_toml(text, "it")
    except InputError as error:
        raise BadLock(path, str(error).rstrip(".")) from None
    major = str(document.get("lock-version")).partition(".")[0]
    if major.isdecimal() and int(major) > 1:
        raise InputError(
            f"The lock {path} is in a newer format (lock-version {document['lock-version']}) than "
            "this tfmacenv reads (1.x). Upgrade tfmacenv.",
            id="format-too-new",
        )
    tools = document.get("tool")
    if not isinstance(tools, dict) or "tfmacenv" not in tools:
        return None
    return assemble(path, "pylock", tools["tfmacenv"], _entries(path, document))


def _entries(path: Path, document: dict[str, Any]) -> Iterator[Entry]:
    folder = Path(os.path.realpath(path.parent))
    try:
        for entry in document["packages"]:
            yield _checked(pylock_package(entry, folder)), str(entry.get("marker", ""))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        # packaging names the bad key. It is slow to import, so it sees only a lock that failed.
        from packaging.pylock import Pylock, PylockValidationError

        try:
            Pylock.from_dict(document)
        except PylockValidationError as invalid:
            raise ValueError(str(invalid).splitlines()[0]) from None
        raise ValueError(str(error)) from None


def _checked(package: Package) -> Package:
    if parse_name(package.name) != package.name or re.search(r"\s", package.source or ""):
        raise ValueError(f"{package.name!r} has no valid name or source")
    if not package.source and not (package.version and package.files):
        raise ValueError(f"{package.name} has no version or no files")
    for file in package.files:
        if not (file.filename and re.fullmatch("[0-9a-f]{64}", file.sha256 or "")):
            raise ValueError(f"{file.filename or package.name} has no valid sha256 hash")
    Version(package.version or "0")
    return package
