"""An installed environment, read from its files without running it."""

from __future__ import annotations

import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.findings import Fix
from tfmacenv.target import Minor

# Exists in a venv from the start of a build to its end.
UNFINISHED = "tfmacenv-unfinished"
# A guard's two files in site-packages.
GUARD_PTH, GUARD_MODULE = "tfmacenv-guard.pth", "_tfmacenv_guard"
# In site-packages, if installers need help with the venv's path.
PATHS_PTH = "tfmacenv-paths.pth"

_SITE_PACKAGES = ("lib/python*/site-packages", "lib64/python*/site-packages", "Lib/site-packages")
_EGG = re.compile(r"(.+?)(?:-(\d[^-]*)(?:-.+)?)?\.egg(?:-info|-link)?", re.IGNORECASE)


@dataclass(frozen=True)
class Distribution:
    name: str  # normalised
    version: str
    info: Path  # its .dist-info folder

    def read(self, name: str) -> str | None:
        try:
            return (self.info / name).read_text("utf-8", errors="replace")
        except OSError:
            return None

    def files(self) -> list[str] | None:
        """The paths in RECORD, relative to site-packages. None if there is no readable one."""
        record = self.read("RECORD")
        try:
            return [row[0] for row in csv.reader(record.splitlines()) if row] if record else None
        except csv.Error:
            return None

    def missing_files(self) -> list[str]:
        """What RECORD lists and the disk lacks. Bytecode comes and goes, and does not count."""
        files = self.files()
        if files is None:
            return [f"{self.info.name}/RECORD"]
        # One listing a folder is several times quicker than one stat a file.
        listings: dict[str, set[str]] = {}
        root, missing = str(self.info.parent), []
        for file in files:
            folder, _, name = file.rpartition("/")
            if folder not in listings:
                listings[folder] = _listing(os.path.join(root, folder))
            if name in listings[folder] or name.endswith((".pyc", "__pycache__")):
                continue
            if not os.path.lexists(os.path.join(root, file)):  # the disk may ignore case
                missing.append(file)
        return missing


@dataclass(frozen=True)
class Environment:
    """A venv, a conda prefix, or (with no `prefix`) a bare site-packages folder."""

    site_packages: Path
    prefix: Path | None = None

    @property
    def python(self) -> Path | None:
        """Its interpreter's path, which may be a link to a Python that is gone."""
        paths = (
            [self.prefix / "bin" / name for name in ("python", "python3")] if self.prefix else []
        )
        return next((path for path in paths if os.path.lexists(path)), None)

    @property
    def python_version(self) -> Minor | None:
        match = re.fullmatch(r"python(\d)\.(\d+)t?", self.site_packages.parent.name)
        return (int(match[1]), int(match[2])) if match else None

    @property
    def unfinished(self) -> bool:
        return self.prefix is not None and (self.prefix / UNFINISHED).exists()

    def distributions(self) -> list[Distribution]:
        """Every .dist-info, by name. A damaged environment can hold one name twice."""
        found = []
        for entry in sorted(_listing(str(self.site_packages))):
            if match := re.fullmatch(r"(.+)-([^-]+)\.dist-info", entry):
                found.append(Distribution(_normal(match[1]), match[2], self.site_packages / entry))
        return found

    def versions(self) -> dict[str, str]:
        return {dist.name: dist.version for dist in self.distributions()}

    def eggs(self) -> list[tuple[str, str]]:
        """The names and versions of packages that setup.py installed. A version may be empty."""
        entries = sorted(_listing(str(self.site_packages)))
        found = [match for entry in entries if (match := _EGG.fullmatch(entry))]
        # Some wheels hold an .egg-info by mistake.
        files = (file for dist in self.distributions() for file in dist.files() or ())
        listed = {file.partition("/")[0] for file in files} if found else set()
        return [(_normal(egg[1]), egg[2] or "") for egg in found if egg[0] not in listed]


def is_venv(path: Path) -> bool:
    return (path / "pyvenv.cfg").is_file()


def site_folders(prefix: Path) -> list[Path]:
    """Every site-packages of a prefix. An upgraded venv has one for each of its Pythons."""
    return [folder for pattern in _SITE_PACKAGES for folder in sorted(prefix.glob(pattern))]


def find_environment(path: Path) -> Environment | None:
    """The environment at a prefix or in a site-packages folder, if there is one."""
    for pattern in _SITE_PACKAGES:
        # conda links python3.1 to python3.10.
        folders = [found for found in sorted(path.glob(pattern)) if not found.parent.is_symlink()]
        if folders:
            return Environment(max(folders, key=lambda f: len(_listing(str(f)))), path)
    if path.name in ("site-packages", "dist-packages") or any(path.glob("*.dist-info")):
        return Environment(path) if path.is_dir() else None
    return None


def require_environment(path: Path) -> Environment:
    found = find_environment(path)
    if found is None:
        problem = "is not a Python environment" if os.path.exists(path) else "does not exist"
        raise InputError(
            f"{path} {problem}.",
            id="no-environment",
            fix=[]
            if os.path.exists(path)
            else [Fix.of("tfmacenv", "create", path, label="Build it")],
        )
    return found


def default_environment() -> Path | None:
    """What a command means when given no PATH: ./.venv, else the active environment."""
    if os.path.isdir(".venv"):
        return Path(".venv")
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return Path(active) if active else None


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except (OSError, ValueError):
        return set()
