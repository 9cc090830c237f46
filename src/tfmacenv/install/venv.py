"""Making an empty venv, and proving afterwards that an install is whole."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_version

from tfmacenv import process
from tfmacenv.host.environment import Environment, is_venv, require_environment
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.install.log import Log


def make_venv(path: Path, base: Interpreter, log: Log) -> Interpreter:
    """Returns the venv's own interpreter. pip is seeded, so that `pip install` works inside."""
    # Another venv's link would tie this one to it.
    python = os.path.realpath(base.path) if is_venv(base.prefix) else str(base.path)
    env = {k: v for k, v in process.child_env().items() if not k.startswith("VIRTUALENV_")}
    env["VIRTUALENV_CONFIG_FILE"] = os.devnull
    env["PYTHONUTF8"] = "1"  # in an ASCII locale it would refuse a path with an accent
    argv = [sys.executable, "-m", "virtualenv", "--python", python, str(path)]
    argv += ["--no-setuptools", "--no-periodic-update", "--no-download"]
    log.run(argv, "create the venv", env=env, cwd=path)
    for script in (path / "bin").glob("pip*"):
        _requote(script, path / "bin/python")
    site_packages = require_environment(path).site_packages
    return replace(base, path=path / "bin/python", prefix=path, site_packages=site_packages)


def _requote(script: Path, python: Path) -> None:
    """For a path with a space, pip's launcher uses double quotes, in which a shell expands `$`."""
    text, quoted = script.read_bytes(), os.fsencode(f'"{python}"')
    if quoted in text:
        script.write_bytes(text.replace(quoted, os.fsencode(shlex.quote(str(python)))))


def damage(environment: Environment, expected: Iterable[tuple[str, str]]) -> list[str]:
    """What is wrong with these packages, by their RECORD files. An empty version means any.

    An installer that was killed, and then run again, exits 0 with half the files missing.
    """
    installed = {dist.name: dist for dist in environment.distributions()}
    problems = []
    for name, version in expected:
        dist = installed.get(name)
        if dist is None:
            problems.append(f"{name} is not installed")
        elif version and canonicalize_version(dist.version) != canonicalize_version(version):
            problems.append(f"{name} is {dist.version}, not {version}")
        elif missing := dist.missing_files():
            problems.append(f"{name} lacks {len(missing)} of its files, such as {missing[0]}")
    return problems
