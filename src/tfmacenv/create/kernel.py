"""Registering a venv as a Jupyter kernel."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from tfmacenv import process
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.install.log import Log

KERNEL_PACKAGE = "ipykernel"


def register_kernel(python: Interpreter, tensorflow: str, log: Log) -> str:
    """Returns the kernel's name, which is the same each time for one venv."""
    venv = python.prefix
    project = venv.parent.name if venv.name.lstrip(".") in ("venv", "env") else venv.name
    digest = hashlib.sha256(os.fsencode(venv)).hexdigest()[:6]
    name = re.sub(r"[^a-z0-9]+", "-", f"tfmacenv-{project}-{digest}".lower())
    title = f"--display-name={project} (TensorFlow {tensorflow})"
    argv = [*python.command, "-m", KERNEL_PACKAGE, "install", "--user", f"--name={name}", title]
    log.run(argv, "register the Jupyter kernel", env=process.child_env(), cwd=Path(venv))
    return name
