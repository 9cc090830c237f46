"""Registering a venv as a Jupyter kernel."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path

from tfmacenv import process
from tfmacenv.files import read_text, write_atomic
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.install.log import Log

KERNEL_PACKAGE = "ipykernel"
_FOLDER = """
import sys, jupyter_core.paths
print(jupyter_core.paths.jupyter_data_dir(), "kernels", sys.argv[1], sep="/")
"""


def register_kernel(python: Interpreter, tensorflow: str, log: Log) -> str:
    """Returns the kernel's name, which is the same each time for one venv."""
    venv = python.prefix
    project = venv.parent.name if venv.name.lstrip(".") in ("venv", "env") else venv.name
    digest = hashlib.sha256(os.fsencode(venv)).hexdigest()[:6]
    name = re.sub(r"[^a-z0-9]+", "-", f"tfmacenv-{project}-{digest}".lower())
    title = f"--display-name={project} (TensorFlow {tensorflow})"
    argv = [*python.command, "-m", KERNEL_PACKAGE, "install", "--user", f"--name={name}", title]
    log.run(argv, "register the Jupyter kernel", env=process.child_env(), cwd=Path(venv))
    if python.launcher:  # Jupyter may run under Rosetta too, and the kernel must not
        spec = Path(process.output([*python.command, "-c", _FOLDER, name]) or "", "kernel.json")
        settings = json.loads(read_text(spec, "kernel's settings"))
        settings["argv"][:0] = python.launcher
        write_atomic(spec, json.dumps(settings, indent=1))
    return name
