"""Small venvs built by the real tools from the loopback index, and ways to examine them."""

import os
import subprocess
import sys
import time

import psutil

from tests.support.cli import COMMAND, invoke
from tfmacenv.environments.locate import find_environment

# The twin of this profile exists for every Python that the tests run on.
STACK = ("--profile", "cpu", "--python", sys.executable)


def serve_stack(index, *flags):
    """Small wheels for every pin of a stack. Returns the pins."""
    pins = invoke("resolve", "--json", *(flags or STACK)).result["pins"]
    index.add_stack(pins)
    return pins


def versions(venv):
    return find_environment(venv).versions()


def snapshot(folder):
    """Every file's identity and age, which a rename keeps and a rewrite does not."""
    stats = {path: path.lstat() for path in folder.rglob("*") if "__pycache__" not in path.parts}
    return {
        path: (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        for path, stat in stats.items()
        if path.is_symlink() or not path.is_dir()
    }


def is_whole(venv):
    environment = find_environment(venv)
    if environment is None or environment.unfinished:
        return False
    works = subprocess.run([venv / "bin/python", "-B", "-c", "import tensorflow"]).returncode == 0
    return works and not any(dist.missing_files() for dist in environment.distributions)


def start(*arguments):
    """tfmacenv in the background. Its descendants can be found by `survivors`."""
    mark = f"{os.getpid()}-{time.monotonic_ns()}"
    child = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, "TEST_RUN_MARK": mark},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    child.mark = mark
    return child


def survivors(child):
    """Processes that it started and that still run a moment after it ended."""
    for _ in range(100):
        alive = [
            process.info["cmdline"]
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("TEST_RUN_MARK") == child.mark
        ]
        if not alive:
            break
        time.sleep(0.05)
    return alive
