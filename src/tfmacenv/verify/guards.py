"""Guards: graph options that an environment sets for itself when TensorFlow is imported.

A guard is active as long as its .pth file exists. That file is written last and removed
first, both atomically, so an interruption leaves the old state or the new.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfmacenv.environments.environment import GUARD_MODULE, GUARD_PTH
from tfmacenv.files import os_error, read_toml, shipped, write_atomic
from tfmacenv.probes import guard_hook


class Guard(NamedTuple):
    id: str
    summary: str  # reads after "a guard that"
    options: Mapping[str, bool]
    cost: str


def load_guards() -> list[Guard]:
    """Return the shipped guards, the least costly first."""
    return [Guard(**row) for row in read_toml(shipped("guards.toml"), "matrix file")["guard"]]


def installed_guards(site_packages: Path) -> list[str]:
    """Return the ids of the guards in an environment, without running its Python."""
    try:
        text = (site_packages / GUARD_PTH).read_text("utf-8", errors="replace")
    except OSError:
        return []
    complete = (site_packages / f"{GUARD_MODULE}.py").is_file()
    return re.findall(r"(?m)^# guard = (\S+)", text) if complete else []


def install_guard(site_packages: Path, guard: Guard) -> None:
    """Install a guard, replacing any other."""
    write_atomic(site_packages / f"{GUARD_MODULE}.py", Path(guard_hook.__file__).read_bytes())
    write_atomic(
        site_packages / GUARD_PTH,
        "# Written by tfmacenv. To undo: tfmacenv verify --remove-guards\n"
        "# schema = 1\n"
        f"# guard = {guard.id}\n"
        f"import {GUARD_MODULE}; {GUARD_MODULE}.arm({dict(guard.options)!a})\n",
    )


def remove_guards(site_packages: Path) -> list[str]:
    """Remove guards and what an interrupted install left. Returns the ids of the guards."""
    removed = installed_guards(site_packages)
    files = (GUARD_PTH, f"{GUARD_MODULE}.py")
    leftovers = (f"__pycache__/{GUARD_MODULE}.*.pyc", *(f".{name}.*.tmp" for name in files))
    try:
        for pattern in (*files, *leftovers):
            for path in site_packages.glob(pattern):
                path.unlink(missing_ok=True)
    except OSError as error:
        raise os_error(error, f"remove the guard from {site_packages}") from error
    return removed
