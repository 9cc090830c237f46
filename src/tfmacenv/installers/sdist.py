"""Reading what a source archive or a wheel says it needs, without running or unpacking it."""

from __future__ import annotations

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from tfmacenv.files import TEXT_LIMIT, decode

# An egg-info deeper than NAME-VERSION/src/ belongs to a test or a vendored project.
_METADATA = re.compile(
    r"(\./)?[^/]+/(PKG-INFO|([^/]+/)?[^/]+\.egg-info/requires\.txt)|[^/]+\.dist-info/METADATA"
)
_DAMAGED = (
    EOFError,
    OSError,
    RuntimeError,  # an encrypted member, or an unknown compression
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def declared_requirements(archive: Path) -> tuple[str, ...]:
    """The PEP 508 lines that a .tar.gz or .zip declares, with `extra` markers for its extras.

    Empty if the archive is damaged or declares nothing. Invalid lines are left out.
    """
    try:
        members = dict(_metadata_members(archive))
    except _DAMAGED:
        return ()
    return tuple(filter(_is_requirement, _Source(members).requires or ()))


def _metadata_members(archive: Path) -> Iterator[tuple[str, bytes]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if _METADATA.fullmatch(entry.filename) and entry.file_size <= TEXT_LIMIT:
                    with zipped.open(entry) as stream:
                        yield entry.filename, stream.read(TEXT_LIMIT)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            wanted = _METADATA.fullmatch(member.name) and member.size <= TEXT_LIMIT
            if wanted and member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file.read()


def _is_requirement(line: str) -> bool:
    try:
        Requirement(line)
    except (InvalidRequirement, RecursionError):
        return False
    return True


class _Source(Distribution):
    """Lets importlib read an archive's metadata, and convert the sections of requires.txt."""

    def __init__(self, members: dict[str, bytes]) -> None:
        self._members = members

    def read_text(self, filename: str) -> str:
        names = [name for name in self._members if name.endswith(f"/{filename}")]
        return decode(self._members[min(names, key=lambda name: name.count("/"))]) if names else ""

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError
