"""A site-packages folder, either on disk or still inside its wheels."""

from __future__ import annotations

import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol

from tfmacenv.errors import InstallError
from tfmacenv.files import list_folder
from tfmacenv.linkcheck.symbols import MalformedError

Opened = tuple[IO[bytes], int]  # a file and its size

_INSTALLED_AT_TOP = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_ZIP_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Tree(Protocol):
    """Files to link. Paths use forward slashes and are absolute or relative to site-packages."""

    def listing(self, folder: str) -> list[str]: ...

    def locate(self, path: str) -> str | None:
        """Return the normalised path of a file, or None if there is no such file."""

    def open(self, path: str) -> AbstractContextManager[Opened]:
        """Open a file. Raises MalformedError if it cannot be read."""


class Folder:
    def __init__(self, site_packages: Path) -> None:
        self._root = os.path.realpath(site_packages)

    def listing(self, folder: str) -> list[str]:
        return sorted(list_folder(os.path.join(self._root, folder)))

    def locate(self, path: str) -> str | None:
        full = os.path.join(self._root, path)
        if not os.path.isfile(full):
            return None
        # Resolve only the folder: an installer may symlink each file into its cache.
        folder, name = os.path.split(full)
        return os.path.relpath(os.path.join(os.path.realpath(folder), name), self._root)

    @contextmanager
    def open(self, path: str) -> Iterator[Opened]:
        full = os.path.join(self._root, path)
        if not os.path.isfile(full):  # opening a pipe would never return
            raise MalformedError("it is not a file" if os.path.exists(full) else "it is missing")
        try:
            with open(full, "rb") as file:
                yield file, os.fstat(file.fileno()).st_size
        except OSError as error:
            raise MalformedError(f"it cannot be read ({error.strerror})") from error


class Wheels:
    def __init__(self, wheels: Sequence[Path]) -> None:
        self._members: dict[str, tuple[Path, zipfile.ZipInfo]] = {}
        for wheel in wheels:
            try:
                with zipfile.ZipFile(wheel) as archive:
                    for member in archive.infolist():
                        path = _INSTALLED_AT_TOP.sub("", member.filename)
                        self._members[path] = wheel, member
            except _ZIP_ERRORS as error:
                summary = f"{wheel.name} is not a readable wheel ({error})."
                raise InstallError(summary, id="damaged-wheel") from error

    def listing(self, folder: str) -> list[str]:
        prefix = f"{folder}/"
        inside = (path.removeprefix(prefix) for path in self._members if path.startswith(prefix))
        return sorted({path.partition("/")[0] for path in inside if path})

    def locate(self, path: str) -> str | None:
        path = posixpath.normpath(path)
        return path if path in self._members else None

    @contextmanager
    def open(self, path: str) -> Iterator[Opened]:
        if path not in self._members:
            raise MalformedError("it is missing")
        wheel, member = self._members[path]
        try:
            with zipfile.ZipFile(wheel) as archive, archive.open(member) as file:
                yield file, member.file_size
        except _ZIP_ERRORS as error:
            raise MalformedError(f"it cannot be unpacked from {wheel.name} ({error})") from error
