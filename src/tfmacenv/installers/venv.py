"""Making an empty venv."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfmacenv import process
from tfmacenv.environments.environment import PATHS_PTH, Environment, is_venv
from tfmacenv.environments.locate import locate
from tfmacenv.environments.scripts import requote_activation, write_pip_launchers
from tfmacenv.errors import InstallError
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Package
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.log import InstallLog, tool_env

_ACTION = "create the venv"
_NO_DISTUTILS = "import sysconfig; sysconfig._PIP_USE_SYSCONFIG = True\n"
_BUNDLED_PIP = """
import ensurepip, pathlib
print(max(pathlib.Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")))
"""


def make_venv(path: Path, base: Interpreter, log: InstallLog) -> Interpreter:
    """Create a venv with only pip in it, and return its interpreter."""
    # Another venv's link would tie this one to it.
    python = os.path.realpath(base.path) if is_venv(base.prefix) else str(base.path)
    # Without PYTHONUTF8, virtualenv refuses a path with an accent in an ASCII locale.
    env = tool_env("VIRTUALENV_", {"VIRTUALENV_CONFIG_FILE": os.devnull, "PYTHONUTF8": "1"})
    argv = [sys.executable, "-m", "virtualenv", "--python", python, str(path)]
    argv += ["--no-setuptools", "--no-periodic-update", "--no-download", "--no-venv-redirect"]
    try:
        log.run(argv, _ACTION, env=env, cwd=path)
    except InstallerFailed:
        # virtualenv drops old Pythons over time, but never the one that it runs on.
        if base.minor >= sys.version_info[:2]:
            raise
        _with_own_module(path, python, base, env, log)
    site_packages = locate(path).site_packages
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
        shutil.unpack_archive(wheel, locate(path).site_packages, "zip")
        write_pip_launchers(path, base.minor)
    else:  # some Linux distributions keep the wheel elsewhere
        run(path / "bin/python", "ensurepip", "--default-pip")
        seeded = ("setuptools", "pkg-resources")
        run(path / "bin/python", "pip", "--isolated", "uninstall", "-y", *seeded)


def require_installed(
    environment: Environment, packages: Sequence[Package], log: InstallLog
) -> None:
    """Raise unless the packages that an installer has just reported are there, and whole."""
    if problems := environment.check_installed_files({p.name: p.version for p in packages}):
        raise InstallError(
            "The installer reported success, but files are missing.",
            id="install-incomplete",
            evidence=problems,
            advice=[f"Its cache may be damaged: retry with UV_NO_CACHE=1. Full log: {log.path}"],
        )
