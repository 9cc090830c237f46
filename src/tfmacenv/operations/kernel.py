"""Registering a venv as a Jupyter kernel."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from tfmacenv import process
from tfmacenv.environments.environment import Environment
from tfmacenv.errors import InputError, InstallError
from tfmacenv.files import free_name, read_text, write_atomic
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.log import InstallLog
from tfmacenv.operations.plan import KERNEL_PACKAGE

_FOLDER = """
import sys, jupyter_core.paths
print(jupyter_core.paths.jupyter_data_dir(), "kernels", sys.argv[1], sep="/")
"""


def register_kernel(python: Interpreter, log: InstallLog) -> str:
    """Register the venv, and return the kernel's name. It is the same each time."""
    venv, pair = python.prefix, Environment.of(python).pair
    project = venv.parent.name if venv.name.lstrip(".") in ("venv", "env") else venv.name
    digest = hashlib.sha256(os.fsencode(venv)).hexdigest()[:6]
    name = re.sub(r"[^a-z0-9]+", "-", f"tfmacenv-{project}-{digest}".lower())
    title = f"--display-name={project} (TensorFlow {pair and pair.tensorflow})"
    folder = process.output([*python.command, "-c", _FOLDER, name])
    # `ipykernel install` would empty that folder, where people add settings and scripts.
    with TemporaryDirectory(prefix="tfmacenv-") as prefix:
        argv = [*python.command, "-m", KERNEL_PACKAGE, "install", f"--prefix={prefix}"]
        action = "register the Jupyter kernel"
        log.run([*argv, f"--name={name}", title], action, env=process.child_env(), cwd=Path(venv))
        if not folder:
            raise InstallError(f"Could not {action}: Jupyter did not name its folder.")
        _merge(Path(prefix, "share/jupyter/kernels", name), Path(folder), python)
    return name


def _merge(made: Path, folder: Path, python: Interpreter) -> None:
    """Add the files and settings that the folder lacks, and keep the user's changes."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in made.iterdir():
        if not (folder / file.name).exists():
            write_atomic(folder / file.name, file.read_bytes())
    spec, fresh = folder / "kernel.json", json.loads((made / "kernel.json").read_bytes())
    try:
        settings = {**fresh, **json.loads(read_text(spec, "kernel's settings"))}
        argv = [*settings["argv"]]
    except (InputError, ValueError, TypeError):
        spec.rename(free_name(spec, ".kept"))
        settings, argv = fresh, fresh["argv"]
    if re.search(r" \(TensorFlow [\w.]+\)$", str(settings["display_name"])):
        settings["display_name"] = fresh["display_name"]
    if argv[2:3] == fresh["argv"][:1] and str(argv[0]).endswith("arch"):
        argv = argv[2:]  # an earlier `arch -arm64`, which is put back below if it is still needed
    if argv[:1] == fresh["argv"][:1]:  # Jupyter may run under Rosetta, and the kernel must not
        argv = [*python.launcher, *argv]
    write_atomic(spec, json.dumps({**settings, "argv": argv}, indent=1))
