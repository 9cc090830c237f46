"""Whose each file of a venv is, on venvs from the real tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.site import install
from tests.support.user_files import SITE, plant
from tfmacenv.environments.ownership import classify_files
from tfmacenv.verify.guards import install_guard, load_guards

VENV = Path("venv")
CREATORS = {
    "venv": [sys.executable, "-m", "venv", "--copies", "--without-pip"],
    "virtualenv": [sys.executable, "-m", "virtualenv", "--no-periodic-update"],
    "uv": [find_uv_bin(), "venv", "--python", sys.executable],
}


@pytest.mark.parametrize("creator", CREATORS)
def test_a_new_guarded_venv_holds_nothing_of_the_users(creator):
    subprocess.run([*CREATORS[creator], VENV], check=True)
    install_guard(next(VENV.glob("lib/*/site-packages")), load_guards()[0])
    subprocess.run([VENV / "bin/python", "-E", "-c", ""], check=True)
    assert classify_files(VENV).user_files == []


def test_an_edited_activation_script_is_the_users():
    subprocess.run([*CREATORS["venv"], VENV], check=True)
    later = (VENV / "bin/activate").stat().st_mtime + 60
    os.utime(VENV / "bin/activate", (later, later))
    assert classify_files(VENV).user_files == ["bin/activate"]


@pytest.mark.parametrize("creator", CREATORS)
def test_a_variable_added_to_each_script_is_noticed_whatever_their_times(creator):
    subprocess.run([*CREATORS[creator], VENV], check=True)
    lines = {
        "activate": "export KEY=1",
        "activate.csh": "setenv KEY 1",
        "activate.fish": "set -gx KEY 1",
    }
    for name, line in lines.items():
        script = VENV / "bin" / name
        script.write_text(f"{script.read_text()}\n{line}\n")
    assert classify_files(VENV).user_files == [f"bin/{name}" for name in lines]


@pytest.mark.parametrize(
    "path",
    [
        *(".gitignore", ".lock", "CACHEDIR.TAG", ".DS_Store", "lib64", "only-copy.pyc"),
        *("bin/activate_gpu.sh", "bin/python_tool", "bin/pipeline", "include/mine.h"),
        *("bin/pypy", "bin/python3.7", "bin/python3", "bin/pip", "bin/pip3.12"),
        *(f"{SITE}/{name}" for name in ("sitecustomize.py", "mine.pth", "mine.egg-link")),
        *(f"{SITE}/pkg/added.py", f"{SITE}/pkg/__pycache__/notes", f"{SITE}/pkg-1.dist-info/x"),
    ],
)
def test_a_file_that_only_resembles_a_venvs_is_the_users(path):
    install(VENV / SITE, "pkg", "1", {"pkg/a.py": b"", "pkg/__pycache__/a.pyc": b""})
    plant(VENV, [path])
    assert classify_files(VENV).user_files == [path]


def test_bytecode_is_disposable():
    install(VENV / SITE, "pkg", "1", {"pkg/a.py": b""})
    plant(VENV / SITE, ["pkg/a.pyc", "gone/__pycache__/a.cpython-312.pyc", "__pycache__/b.pyc.77"])
    assert classify_files(VENV).user_files == []


def test_a_folder_in_a_record_does_not_make_its_files_disposable():
    install(VENV / SITE, "pkg", "1")
    (VENV / SITE / "pkg-1.dist-info/RECORD").write_text("pkg-1.dist-info/RECORD,,\n../../../runs,,")
    plant(VENV, ["runs/1"])
    assert "runs" in classify_files(VENV).user_files


def test_a_linked_site_packages_is_not_entered():
    install(Path("elsewhere"), "pkg", "1", {"pkg/a.py": b""})
    (VENV / SITE).parent.mkdir(parents=True)
    (VENV / SITE).symlink_to(Path("elsewhere").absolute())
    contents = classify_files(VENV)
    assert (contents.user_files, contents.disposable) == ([SITE], [])
