"""What one Python says about itself."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from tfmacenv import process
from tfmacenv.host.machine import read_machine, system_tool
from tfmacenv.target import Arch, Minor, parse_arch

# Runs on any Python that a Mac may hold, so it keeps to the oldest syntax.
_ASK = """
import json, platform, sys, sysconfig
print(json.dumps({
    "version": list(sys.version_info[:3]),
    "machine": platform.machine(),
    "cpython": platform.python_implementation() == "CPython",
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "executable": sys.executable,
    "prefix": sys.prefix,
    "site_packages": sysconfig.get_paths()["purelib"],
}))
"""


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: tuple[int, int, int]
    arch: Arch
    standard: bool  # CPython with the GIL, the only kind that TensorFlow's wheels are for
    prefix: Path
    site_packages: Path
    launcher: tuple[str, ...] = ()  # goes before the path to get `arch` from a universal2 build

    @property
    def minor(self) -> Minor:
        return self.version[0], self.version[1]

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def command(self) -> tuple[str, ...]:
        return (*self.launcher, str(self.path))


def inspect(path: Path) -> Interpreter | None:
    """Ask a Python, natively if it can run so. None if it does not run, or is no Python."""
    found = _ask(path, ())
    if found and found.arch == "x86_64" and read_machine().translated:
        # A universal2 Python follows its Rosetta parent unless it is told otherwise.
        native = _ask(path, (system_tool("arch"), "-arm64"))
        return native if native and native.arch == "arm64" else found
    return found


def _ask(path: Path, launcher: tuple[str, ...]) -> Interpreter | None:
    # -I keeps a json.py in the working directory out of it.
    answer = process.output([*launcher, os.path.abspath(path), "-I", "-B", "-c", _ASK], timeout=30)
    try:
        facts = json.loads((answer or "").splitlines()[-1])
        major, minor, micro = facts["version"]
        return Interpreter(
            path=Path(facts["executable"] or os.path.abspath(path)),
            version=(major, minor, micro),
            arch=parse_arch(facts["machine"]),
            standard=facts["cpython"] and not facts["free_threaded"],
            prefix=Path(facts["prefix"]),
            site_packages=Path(facts["site_packages"]),
            launcher=launcher,
        )
    except (ValueError, LookupError, TypeError):
        return None
