"""What a lock is made from: its Spec, and the summary of that which the lock stores."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.actions import LOCK_NAMES, WriteLock
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.files import file_sha256, read_text, read_toml
from tfmacenv.lockfile.model import Lock, digest
from tfmacenv.lockfile.store import read_lock
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.project.load import load_spec
from tfmacenv.project.spec import DEFAULT_PROFILE, LocalProject, Spec
from tfmacenv.project_urls import PROJECT_FILES
from tfmacenv.target import PLATFORMS, dotted
from tfmacenv.variables import portable, selections

DEFAULT_PLATFORMS = PLATFORMS[:3]


def load_lock_spec(action: WriteLock, previous: Lock | None, offline: bool = False) -> WriteLock:
    """The action with its Spec loaded. `offline` is for checking `previous`, not replacing it."""
    folders = [previous.config.parent] if previous and previous.config else []
    folders = [Path(os.path.normpath(folder)) for folder in (*folders, Path(), action.path.parent)]
    remembered = previous.flags if previous and not action.forget else None
    # A lock with no checksum is from release 0.1.0, which stored the values of variables.
    fetching = not (offline and previous and previous.checksum)
    spec = load_spec(action.spec, remembered, list(dict.fromkeys(folders)), fetching)
    return replace(action, spec=replace(spec, cures=previous.cures if previous else ()))


def remembered_action(lock: Lock) -> WriteLock | None:
    """What a bare `lock` would do for this file. None if its inputs cannot be read."""
    try:
        return load_lock_spec(WriteLock(lock.path), lock, offline=True)
    except InputError:  # a lock may be copied without its inputs
        return None


def read_folder_lock() -> Lock | None:
    """Our lock in the working directory. None if there is none, or only another tool's."""
    for path in filter(os.path.lexists, LOCK_NAMES.values()):
        try:
            return read_lock(path)
        except TfmacenvError as error:
            if error.cause.id != "foreign-lock":
                raise
    return None


def load_folder_lock() -> tuple[Lock, WriteLock] | None:
    """The folder's lock, and what a bare `lock` would do for it. Raises if that cannot be read."""
    lock = read_folder_lock()
    return (lock, load_lock_spec(WriteLock(lock.path), lock, offline=True)) if lock else None


def platforms_of(spec: Spec) -> tuple[str, ...]:
    return tuple(name for name in PLATFORMS if name in (spec.platforms or DEFAULT_PLATFORMS))


def input_files(spec: Spec) -> list[Path]:
    return [path for path in (spec.project_file, spec.matrix, *spec.parsed.files) if path]


def lock_inputs(spec: Spec, folder: Path) -> dict[str, Any]:
    """Summarise what decides a lock in `folder`, ignoring order, spelling and comments."""
    user = spec.parsed
    names = {canonicalize_name(line.name) for line in (*user.requirements, *user.constraints)}
    names |= {canonicalize_name(line.name) for line in user.locked}
    by_version = spec.tensorflow or not names.isdisjoint(DISTRIBUTIONS)
    inputs = {
        "profile": spec.profile or (None if by_version else DEFAULT_PROFILE),
        "tensorflow": spec.tensorflow,
        "metal": spec.metal,
        "matrix": spec.matrix and digest(read_toml(spec.matrix, "matrix file")),
        "requirements": sorted(set(map(_normal, user.requirements))),
        "selections": selections(user.requirements),
        "constraints": sorted(set(map(_normal, user.constraints))),
        "locked": user.locked and digest(sorted(set(map(_normal, user.locked)))),
        "local": sorted(f"{p.written(folder)} ({_declared(p)})" for p in user.local),
        "build": sorted(set(spec.build)),
        "platforms": list(platforms_of(spec)),
        "pythons": [dotted(python) for python in spec.named_pythons],
        "requires-python": str(spec.requires_python),
        "macos": spec.macos and dotted(spec.macos),
    }
    return {key: value for key, value in inputs.items() if value}


def _normal(requirement: Requirement) -> str:
    extras = ",".join(sorted(map(canonicalize_name, requirement.extras)))
    limit = f" @ {portable(requirement.url)}" if requirement.url else str(requirement.specifier)
    condition = f" ; {requirement.marker}" if requirement.marker else ""
    return f"{canonicalize_name(requirement.name)}{extras and f'[{extras}]'}{limit}{condition}"


def _declared(project: LocalProject) -> str:
    """A digest of the files or keys that declare a local project's dependencies."""
    path = project.path
    if path.is_file():
        return file_sha256(path)[:12]
    table = path / "pyproject.toml"
    declared = read_toml(table, "project file").get("project") if table.is_file() else None
    if isinstance(declared, dict) and "dependencies" not in str(declared.get("dynamic")):
        return digest([declared.get(key) for key in ("dependencies", "optional-dependencies")])
    files = [path / name for name in PROJECT_FILES]
    return digest([read_text(file, "project file") for file in files if file.is_file()])
