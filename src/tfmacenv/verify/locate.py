"""From the PATH that a user gives to the interpreter that it means."""

from __future__ import annotations

import os
from pathlib import Path

from tfmacenv.environments.environment import Environment, default_environment, require_environment
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Fix, Shell
from tfmacenv.host.interpreter import Interpreter, inspect
from tfmacenv.host.pythons import python_at


def locate(path: Path | None) -> Interpreter:
    """A venv, a conda prefix or an interpreter. With no path: ./.venv, else the active one."""
    path = default_environment() if path is None else Path(os.path.expanduser(path))
    if path is None:
        raise InputError(
            "There is no .venv here, and no environment is active.",
            id="no-environment",
            fix=[
                Fix(Shell("tfmacenv create"), "Build one"),
                Fix(Shell("tfmacenv verify PATH"), "Name one"),
            ],
        )
    python = None if path.is_dir() else python_at(str(path))
    if python is None:
        python = _interpreter_of(path)
    if python.minor < (3, 8):
        raise InputError(f"{path} is Python {python.release}, and verify needs 3.8 or later.")
    return python


def require_finished(python: Interpreter) -> None:
    if Environment(python.site_packages, python.prefix).unfinished:
        raise TfmacenvError(
            f"{python.prefix} is half built: its install is still running, or was cut short.",
            id="incomplete-install",
            fix=[Fix.of("tfmacenv", "create", python.prefix, label="Build it again")],
        )


def _interpreter_of(path: Path) -> Interpreter:
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} does not run as a Python 3.", id="no-environment")
    if (path / ".venv").is_dir() and not (path / "bin").is_dir():
        path /= ".venv"  # a project's folder
    executable = require_environment(path).python
    if executable is None:
        raise InputError(
            f"{path} has no bin/python. Name the environment's folder, or its interpreter.",
            id="no-environment",
        )
    if python := inspect(executable):
        return python
    gone = "" if executable.exists() else ": the Python that it was built on has been removed"
    raise TfmacenvError(
        f"{executable} does not run{gone}.",
        id="base-python-missing" if gone else "broken-interpreter",
        fix=[Fix.of("tfmacenv", "create", path, "--force", label="Build it again")],
    )
