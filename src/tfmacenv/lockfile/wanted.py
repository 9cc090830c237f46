"""What is to be locked: the flags, over the team's file, over the flags that the lock remembers."""

from __future__ import annotations

import hashlib
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError
from tfmacenv.files import read_text, read_toml
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.model import Lock, digest, flag_words, lock_command, portable
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.project.settings import Config, Settings, find_config
from tfmacenv.project.user_requirements import LocalProject, UserRequirements, read_requirements
from tfmacenv.project_urls import PROJECT_FILES
from tfmacenv.resolver.request import DEFAULT_PROFILE
from tfmacenv.target import PLATFORMS, dotted
from tfmacenv.variables import selections

DEFAULT_PLATFORMS = PLATFORMS[:3]
# Flags add to these lists of the team's file, and replace its other settings.
_ADDED = ("requirements", "requirements_files", "build")
_STACK = ("profile", "tensorflow", "metal")


@dataclass(frozen=True)
class Wanted:
    path: Path  # the lock's
    settings: Settings  # with its platforms filled in
    flags: Settings  # the part of it that came from flags, now or before
    config: Config | None
    extras: UserRequirements
    findings: tuple[Finding, ...]
    switches: tuple[str, ...] = ()  # this run's other flags, which the lock does not remember

    @property
    def files(self) -> list[Path]:
        """Every file that the lock is made from."""
        own = (self.config.path if self.config else None, self.settings.matrix)
        return [path for path in (*own, *self.extras.files) if path]

    def command(self, *more: str, label: str, **changed: Any) -> Fix:
        """This run's command with `more` flags, and with those settings `changed`."""
        words = flag_words(replace(self.flags, **changed))
        return lock_command(self.path, *words, *self.switches, *more, label=label)

    @property
    def requires_python(self) -> SpecifierSet:
        return (self.config and self.config.requires_python) or SpecifierSet()

    def inputs(self) -> dict[str, Any]:
        """All that decides the lock, without what does not: order, spelling and comments."""
        settings, extras = self.settings, self.extras
        lines = (*extras.requirements, *extras.constraints)
        by_version = settings.tensorflow or any(_name(line) in DISTRIBUTIONS for line in lines)
        profile = settings.profile or (None if by_version else DEFAULT_PROFILE)
        inputs = {
            "profile": profile,
            "tensorflow": settings.tensorflow,
            "metal": settings.metal,
            "matrix": settings.matrix and digest(read_toml(settings.matrix, "matrix file")),
            "requirements": sorted(set(map(_normal, extras.requirements))),
            "selections": selections(extras.requirements),
            "constraints": sorted(set(map(_normal, extras.constraints))),
            "local": sorted(
                f"{project.written(self.path.parent)} ({_declared(project)})"
                for project in extras.local
            ),
            "build": sorted(set(settings.build)),
            "platforms": list(settings.platforms),
            "pythons": [dotted(python) for python in settings.pythons],
            "requires-python": str(self.requires_python),
            "macos": settings.macos and dotted(settings.macos),
        }
        return {key: value for key, value in inputs.items() if value}


def gather(
    path: Path, given: Settings, previous: Lock | None, forget: bool = False, offline: bool = False
) -> Wanted:
    """`offline` is for checking `previous`, which needs no value for a variable in a URL."""
    config = _config(path, previous)
    base = config.settings if config else Settings()
    ruled = {key for key in base.given() if key not in _ADDED}
    ruled |= set(_STACK) if base.profile or base.tensorflow else set()
    remembered = previous.flags.given() if previous and not forget else {}
    flags = given.over(Settings(**{k: v for k, v in remembered.items() if k not in ruled}))
    settings = flags.over(base)
    overridden = [key for key in sorted(ruled) if _differ(settings, base, key)]
    added: dict[str, Any] = {key: getattr(base, key) + getattr(flags, key) for key in _ADDED}
    settings = replace(settings, **added)

    source = str(config.path) if config and not flags.requirements else "--with"
    try:
        # A lock with no checksum is from release 0.1.0, which stored the values.
        fetching = not (offline and previous and previous.checksum)
        extras = read_requirements(
            settings.requirements, settings.requirements_files, source=source, fetching=fetching
        )
    except InputError as error:
        if flags == given:
            raise
        advice = (f"{path} remembers: {shlex.join(flag_words(flags))}. --forget drops them.",)
        raise InputError.of([replace(error.findings[0], advice=advice)]) from None
    platforms = tuple(p for p in PLATFORMS if p in (settings.platforms or DEFAULT_PLATFORMS))
    pythons = settings.pythons or ((extras.python,) if extras.python else ())
    settings = replace(settings, platforms=platforms, pythons=tuple(sorted(set(pythons))))

    findings = list(extras.notes)
    if config and overridden:
        findings.append(
            Finding(
                "settings-overridden",
                "warning",
                f"Flags override {', '.join(overridden)} in {config.path}, for this run only.",
                advice=(
                    "Change the file too, or `tfmacenv lock --check` will find the lock stale.",
                ),
            )
        )
    return Wanted(path, settings, flags, config, extras, tuple(findings))


def _config(path: Path, previous: Lock | None) -> Config | None:
    folders = [previous.config.parent] if previous and previous.config else []
    folders = [Path(os.path.normpath(folder)) for folder in (*folders, Path(), path.parent)]
    return next(filter(None, map(find_config, dict.fromkeys(folders))), None)


def _differ(one: Settings, other: Settings, key: str) -> bool:
    values = getattr(one, key), getattr(other, key)
    first, second = map(set, values) if key in ("platforms", "pythons") else values
    return bool(first != second)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _normal(requirement: Requirement) -> str:
    extras = ",".join(sorted(map(canonicalize_name, requirement.extras)))
    limit = f" @ {portable(requirement.url)}" if requirement.url else str(requirement.specifier)
    condition = f" ; {requirement.marker}" if requirement.marker else ""
    return f"{_name(requirement)}{f'[{extras}]' if extras else ''}{limit}{condition}"


def _declared(project: LocalProject) -> str:
    """A digest that changes when what a local project requires may have."""
    path = project.path
    if path.is_file():
        return file_sha256(path)[:12]
    table = path / "pyproject.toml"
    declared = read_toml(table, "project file").get("project") if table.is_file() else None
    if isinstance(declared, dict) and "dependencies" not in str(declared.get("dynamic")):
        return digest([declared.get(key) for key in ("dependencies", "optional-dependencies")])
    files = [path / name for name in PROJECT_FILES]
    return digest([read_text(file, "project file") for file in files if file.is_file()])


def file_sha256(path: Path) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            sha256.update(chunk)
    return sha256.hexdigest()
