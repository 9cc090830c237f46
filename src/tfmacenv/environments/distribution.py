"""One installed package."""

from __future__ import annotations

import csv
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from tfmacenv.errors import InputError
from tfmacenv.files import list_folder, refuse_long_numbers
from tfmacenv.target import Minor

_INFO = re.compile(r"(.+?)(?:-(\d[^-]*)(?:-.+)?)?\.(?:dist-info|egg(?:-info|-link)?)", re.I)
_IN_DATA = re.compile(r"[^/]+\.data/(scripts|data|headers)/(.+)")
_TAG = re.compile(r"^Tag: *([^-\s]+)-([^-\s]+)-(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Distribution:
    name: str  # normalised
    version: str  # empty if it is not known
    info: Path  # its .dist-info or .egg-info

    @classmethod
    def at(cls, info: Path) -> Distribution | None:
        """The package that an entry of site-packages describes, if it describes one."""
        named = _INFO.fullmatch(info.name)
        if not named:
            return None
        # As in pip, the folder's name comes first: a killed install may have left no metadata.
        dist = cls(canonicalize_name(named[1]), named[2] or "", info)
        version = dist.version or "".join(dist._metadata.metadata.get_all("Version", ""))[:100]
        return cls(dist.name, version, info)

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def is_egg(self) -> bool:
        """Whether setup.py installed it, and so left no RECORD."""
        return self.info.suffix.lower() != ".dist-info"

    def has_version(self, version: str) -> bool:
        return canonicalize_version(self.version) == canonicalize_version(version)

    def read(self, name: str) -> str | None:
        """The text of one of its metadata files, or None if that is missing."""
        return self._metadata.read_text(name)

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What it requires, with normalised names. Lines that do not parse are left out."""
        found = []
        for line in self._metadata.requires or ():
            with suppress(InputError, InvalidRequirement):
                refuse_long_numbers(line, self.name)
                found.append(Requirement(line))
                found[-1].name = canonicalize_name(found[-1].name)
        return found

    @cached_property
    def tags(self) -> list[tuple[str, str, str]]:
        """The interpreter, ABI and platform tags of the wheel that it came from."""
        return _TAG.findall(self.read("WHEEL") or "")

    @property
    def compiled_for(self) -> Minor | None:
        """The one Python that it works with, if it is tied to one."""
        abis = {abi for _, abi, _ in self.tags}
        match = re.fullmatch(r"cp3(\d\d?)[mt]?", abis.pop()) if len(abis) == 1 else None
        return (3, int(match[1])) if match else None

    @cached_property
    def files(self) -> list[str]:
        """The paths in RECORD, relative to site-packages. Empty if there is no readable one."""
        return [row[0] for row in self._rows()]

    def _rows(self) -> list[list[str]]:
        # importlib.metadata's own list leaves out the files that are missing.
        try:
            return [row for row in csv.reader((self.read("RECORD") or "").splitlines()) if row]
        except csv.Error:
            return []

    def altered_files(self) -> list[str]:
        """Its files in site-packages that are not the size that RECORD gives."""
        altered = []
        for path, *rest in self._rows():
            with suppress(OSError, ValueError, IndexError):
                is_own = not path.startswith(("../", f"{self.info.name}/")) and not path.endswith(
                    ".pyc"
                )
                if is_own and int(rest[1]) != (self.info.parent / path).stat().st_size:
                    altered.append(path)
        return altered

    def pending_files(self) -> list[str]:
        """The scripts, data and headers that an installer writes before it adds them to RECORD.

        The paths are relative to the venv.
        """
        python = self.info.parents[1].name
        homes = {"scripts": "bin/", "data": "", "headers": f"include/site/{python}/{self.name}/"}
        moved = filter(None, map(_IN_DATA.fullmatch, self.files))
        pending = [homes[match[1]] + match[2] for match in moved]
        with suppress(Exception):  # each Python raises something else for half a file
            groups = ("console_scripts", "gui_scripts")
            pending += [f"bin/{e.name}" for e in self._metadata.entry_points if e.group in groups]
        return pending

    def missing_files(self) -> list[str]:
        """The files that RECORD lists and the disk lacks. Bytecode does not count."""
        if not self.files:
            return [] if self.is_egg else [f"{self.info.name}/RECORD"]
        # One listing per folder is several times quicker than one stat per file.
        listings: dict[str, set[str]] = {}
        root, missing = str(self.info.parent), []
        for file in self.files:
            folder, _, name = file.rpartition("/")
            if folder not in listings:
                listings[folder] = list_folder(os.path.join(root, folder))
            if name in listings[folder] or name.endswith((".pyc", "__pycache__")):
                continue
            if not os.path.lexists(os.path.join(root, file)):  # the disk may ignore case
                missing.append(file)
        return missing

    @property
    def _metadata(self) -> _Metadata:
        return _Metadata(self.info / "EGG-INFO" if self.info.suffix == ".egg" else self.info)


class _Metadata(PathDistribution):
    """importlib.metadata's reader, made to put up with missing and damaged files."""

    def read_text(self, filename: str | os.PathLike[str]) -> str | None:
        path = Path(str(self._path), filename)
        with suppress(OSError):
            if path.is_file():  # reading a pipe would never return
                return path.read_text("utf-8", errors="replace")
        return None if filename else "\n"  # "" is its last try for the metadata
