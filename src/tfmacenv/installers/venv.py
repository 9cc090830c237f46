"""Making an empty venv, and proving afterwards that an install is whole."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_version

from tfmacenv import process
from tfmacenv.environments.environment import PATHS_PTH, Environment, is_venv, require_environment
from tfmacenv.environments.scripts import requote_activation, write_pip_launchers
from tfmacenv.errors import InstallerFailed
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.log import InstallLog

_ACTION = "create the venv"
_NO_DISTUTILS = "import sysconfig; sysconfig._PIP_USE_SYSCONFIG = True\n"
_BUNDLED_PIP = """
import ensurepip, pathlib
print(max(pathlib.Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")))
"""


def make_venv(path: Path, base: Interpreter, log: InstallLog) -> Interpreter:
    """Returns the venv's own interpreter. pip is seeded, so that `pip install` works inside."""
    # Another venv's link would tie this one to it.
    python = os.path.realpath(base.path) if is_venv(base.prefix) else str(base.path)
    env = {k: v for k, v in process.child_env().items() if not k.startswith("VIRTUALENV_")}
    env["VIRTUALENV_CONFIG_FILE"] = os.devnull
    env["PYTHONUTF8"] = "1"  # in an ASCII locale it would refuse a path with an accent
    argv = [sys.executable, "-m", "virtualenv", "--python", python, str(path)]
    argv += ["--no-setuptools", "--no-periodic-update", "--no-download", "--no-venv-redirect"]
    try:
        log.run(argv, _ACTION, env=env, cwd=path)
    except InstallerFailed:
        # virtualenv drops old Pythons over time, but never the one that it runs on.
        if base.minor >= sys.version_info[:2]:
            raise
        _with_own_module(path, python, base, env, log)
    site_packages = require_environment(path).site_packages
    if "$" in str(path) and base.minor < (3, 10):
        # Through distutils, pip and uv would read it as a variable, and install elsewhere.
        (site_packages / PATHS_PTH).write_text(_NO_DISTUTILS)
    return replace(base, path=path / "bin/python", prefix=path, site_packages=site_packages)


def _with_own_module(
    path: Path, python: str, base: Interpreter, env: dict[str, str], log: InstallLog
) -> None:
    """Make the venv with `python -m venv`, and leave it as virtualenv would: with pip alone."""

    def run(program: str | Path, *arguments: str | Path) -> None:
        log.run([*base.launcher, program, "-m", *arguments], _ACTION, env=env, cwd=Path("/"))

    prompt = re.sub(r"[^\w. -]", "_", path.name)  # a shell would expand `$` in it at each line
    run(python, "venv", "--without-pip", f"--prompt={prompt}", path)
    requote_activation(path)
    (path / ".gitignore").write_text("*\n")
    # ensurepip takes seconds, and before Python 3.10 it reads a `$` in the path as a variable.
    if wheel := process.output([*base.launcher, python, "-I", "-c", _BUNDLED_PIP]):
        shutil.unpack_archive(wheel, require_environment(path).site_packages, "zip")
        write_pip_launchers(path, base.minor)
    else:  # some Linux distributions keep the wheel elsewhere
        run(path / "bin/python", "ensurepip", "--default-pip")
        run(
            path / "bin/python",
            "pip",
            "--isolated",
            "uninstall",
            "-y",
            "setuptools",
            "pkg-resources",
        )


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
