"""pip and uv leave the pair of one of our venvs alone, and nothing else."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.cli import invoke
from tests.support.in_place import (
    VENV,
    create,
    installed,
    on_linux,
    pip,
    run,
    serve,
)

pytestmark = on_linux
index = pytest.fixture(serve, name="index")


ODD = Path("Ana's my venv")


def in_shell(shell, venv, script):
    name = "activate.fish" if shell == "fish" else "activate"
    command = f"source {shlex.quote(str(venv / 'bin' / name))}; {script}"
    done = subprocess.run([shell, "-c", command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("program", ["pip", "python -m pip"])
def test_pip_upgrades_everything_but_the_pair(index, program):
    create(ODD, "--with", "other==1.0")
    command = [ODD.absolute() / "bin" / program.split()[0], *program.split()[1:]]
    subprocess.run([*command, "install", "-q", "-U", "tensorflow-cpu", "other"], check=True)
    assert installed("tensorflow-cpu", "other", venv=ODD) == ["2.18.1", "2.0"]
    assert pip("install", "tensorflow==2.20.0", venv=ODD, check=False).returncode == 1
    pip("uninstall", "--yes", "other", venv=ODD)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_uv_is_held_while_the_venv_is_active(index, monkeypatch, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    create(ODD, "--with", "other==1.0", "--with", "helper==1.0")
    Path("mine.txt").write_text("helper<2\n")
    monkeypatch.setenv("UV_CONSTRAINT", "mine.txt")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    upgrade = f"{shlex.quote(find_uv_bin())} pip install -q -U tensorflow-cpu other helper"
    assert in_shell(shell, ODD, f"{upgrade}; deactivate; echo $UV_CONSTRAINT") == "mine.txt\n"
    assert installed("tensorflow-cpu", "other", "helper", venv=ODD) == ["2.18.1", "2.0", "1.0"]


@pytest.mark.parametrize("way", ["variable", "config", "flag"])
def test_the_users_own_constraints_stay_in_force(index, monkeypatch, tmp_path, way):
    create()
    Path("mine.txt").write_text("other<2\n")
    if way == "variable":
        monkeypatch.setenv("PIP_CONSTRAINT", "mine.txt")
    if way == "config":
        Path("pip.conf").write_text("[global]\nconstraint = mine.txt\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    pip("install", "-U", "tensorflow-cpu", "other", *(["-c", "mine.txt"] if way == "flag" else []))
    assert installed("tensorflow-cpu", "other") == ["2.18.1", "1.0"]


def test_one_flag_turns_it_off_and_on(index):
    create()
    assert run("repair", "--no-protect").ids == ["protection-changed"]
    run("add", "plain")
    assert "UV_CONSTRAINT" not in (VENV / "bin/activate").read_text()
    pip("install", "tensorflow-cpu==2.19.1")
    run("repair", "--protect")
    pip("install", "-U", "tensorflow-cpu")
    assert installed("tensorflow-cpu") == ["2.19.1"]


def test_a_venv_without_a_plugin_is_free(index):
    index.add_stack(
        invoke("resolve", "--json", "--profile", "cpu", "--python", "3.11").result["pins"]
    )
    create("--profile", "cpu")
    pip("install", "--no-deps", "tensorflow-cpu==2.18.1")
    assert installed("tensorflow-cpu") == ["2.18.1"]
