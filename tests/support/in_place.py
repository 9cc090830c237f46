"""A small project whose venv is changed in place, and ways to break and examine it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.mac_venv import scripted_tensorflow
from tests.support.stacks import add_module, serve_stacks
from tests.support.venvs import versions
from tfmacenv.environments.locate import find_environment
from tfmacenv.host.pythons import find_python

VENV = Path(".venv")
PROJECT = Path("tfmacenv.toml")
HERE = ("--platform", "linux-x86_64", "--python", "3.11")
QUICK = ("--leak-seconds", "0")
on_linux = pytest.mark.skipif(
    sys.platform != "linux" or not find_python([(3, 11)], "x86_64"),
    reason="needs Python 3.11 on x86_64 Linux",
)


def serve(index):
    """Several stacks, one that no plugin loads, and packages with and without dependencies."""
    source = scripted_tensorflow(gpus=())
    serve_stacks(index, dated=True, source=source)
    files = {"tensorflow/__init__.py": source.replace("2.18.1", "2.20.0"), "tensorflow/new.py": ""}
    for name in ("tensorflow", "tensorflow-cpu"):
        index.add(name, "2.20.0", ["shared>=2"], files)
    for version in ("1.0", "2.0"):
        add_module(index, "helper", version, f"version = {version}")
        add_module(index, "other", version)
    add_module(index, "tool", "1.0", "import helper", ["helper"])
    add_module(index, "plain", "1.0")
    return index


def create(*flags):
    done = invoke("create", "--json", "--no-verify", "--python", "3.11", *flags)
    assert done.code == 0, done.text
    return done


def run(command, *arguments, code=0):
    done = invoke(command, *arguments, "--json", *QUICK)
    assert done.code == code, done.text
    return done


def changes(done):
    return {change["name"]: (change["from"], change["to"]) for change in done.result["changes"]}


def installed(*names, venv=VENV):
    return [versions(venv).get(name) for name in names]


def site(venv=VENV):
    return find_environment(venv).site_packages


def pip(*arguments, venv=VENV, check=True):
    command = [venv.absolute() / "bin/python", "-m", "pip", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


def contents(folder=Path()):
    """Every file's bytes, and every folder. Bytecode does not count."""
    found = {}
    for path in folder.rglob("*"):
        if "__pycache__" not in path.parts:
            is_file = path.is_file() and not path.is_symlink()
            found[str(path)] = path.read_bytes() if is_file else os.path.islink(path)
    return found
