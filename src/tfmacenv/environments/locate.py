"""Finding the environment that a PATH means. It means the same to every command."""

from __future__ import annotations

import os
from pathlib import Path

from tfmacenv.actions import DEFAULT_VENV, Create
from tfmacenv.environments.environment import UNFINISHED, Environment, is_venv, site_folders
from tfmacenv.errors import InputError
from tfmacenv.files import list_folder
from tfmacenv.findings import Fix
from tfmacenv.host.pythons import python_at


def default_path() -> Path | None:
    """What a command means when given no PATH: ./.venv, or else the active environment."""
    if DEFAULT_VENV.is_dir():
        return DEFAULT_VENV
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return Path(active) if active else None


def locate(path: Path) -> Environment:
    """The environment of a venv, a conda prefix, an interpreter, a project or a site-packages."""
    path = Path(os.path.expanduser(path))
    if not os.path.isdir(path):
        return _of_interpreter(path)
    found = find_environment(path) or find_environment(path / DEFAULT_VENV)
    if found is None:
        raise InputError(f"{path} is not a Python environment.", id="no-environment")
    return found


def find_environment(folder: Path) -> Environment | None:
    """The environment at exactly this prefix or site-packages folder, if there is one."""
    # conda links python3.1 to python3.10.
    sites = [site for site in site_folders(folder) if not site.parent.is_symlink()]
    if sites:
        return Environment(max(sites, key=lambda site: len(list_folder(site))), folder)
    if is_venv(folder) or (folder / UNFINISHED).exists():  # its build was cut short
        return Environment(folder / "lib/site-packages", folder)
    # A project's folder may hold its own .egg-info, so that is no sign.
    named = folder.name in ("site-packages", "dist-packages") and folder.is_dir()
    return Environment(folder) if named or any(folder.glob("*.dist-info")) else None


def _of_interpreter(path: Path) -> Environment:
    in_bin = path.parent.name == "bin" and path.name.startswith("python")
    around = find_environment(path.parent.parent) if in_bin else None
    if around and (around.venv_settings or around.is_conda):
        return around
    if python := python_at(str(path)):
        return Environment.of(python)
    if around:
        return around
    if os.path.lexists(path):
        raise InputError(f"{path} does not run as a Python 3.", id="no-environment")
    fix = Fix(Create(path), "Build it")
    raise InputError(f"{path} does not exist.", id="no-environment", fix=[fix])
