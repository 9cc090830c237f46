"""repair, on real TensorFlow that real pip has broken."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import invoke
from tests.support.in_place import QUICK, changes, pip
from tests.support.standin_gpu import install_standin, site_packages, write_bytecode
from tests.support.venvs import versions
from tfmacenv.host.pythons import find_python
from tfmacenv.matrix.pair import PAIR_NAMES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the twins are for Linux")


@pytest.fixture(scope="module")
def venv(make_twin):
    """Not one of ours, and with packages of the user's that are not the newest."""
    venv = make_twin("--profile", "stable", "--no-protect")
    (venv / "tfmacenv.json").unlink()
    pip("install", "tqdm==4.66.0", "toolz==0.12.0", venv=venv)
    write_bytecode(venv)
    return venv


def force(venv, *pins):
    pip("install", "--no-deps", "--no-compile", *pins, venv=venv)


def repair(venv, *flags):
    done = invoke("repair", venv, "--yes", "--json", *QUICK, *flags)
    assert done.code == 0, done.text
    return done


def faults(done):
    return {fault["id"] for fault in done.result["faults"]}


def runs(venv, code):
    return subprocess.run([venv / "bin/python", "-c", code], capture_output=True).returncode == 0


def test_broken_bounds_and_missing_files(venv):
    before = versions(venv)
    force(venv, "numpy==2.3.0", "protobuf==6.31.0")
    shutil.rmtree(site_packages(venv) / "absl/logging")
    assert not runs(venv, "import tensorflow")
    done = repair(venv)
    assert changes(done).keys() == {"numpy", "protobuf", "absl-py"}
    assert (done.checks["import"], done.checks["matmul"]) == ("pass", "pass")
    assert {**versions(venv), "numpy": 0, "protobuf": 0} == {**before, "numpy": 0, "protobuf": 0}


def test_a_companion_that_does_not_import(venv):
    before = versions(venv)
    pip("install", "--no-compile", "tensorflow-probability==0.25.0", venv=venv)
    assert not runs(venv, "from tensorflow_probability import distributions as d; d.Normal")
    done = repair(venv)
    assert (faults(done), done.checks["packages-import"]) == ({"companion-mismatch"}, "pass")
    assert changes(done)["tf-keras"] == (None, "2.18.0")
    assert {("tqdm", "4.66.0"), ("keras", before["keras"])} <= versions(venv).items()
    pip("uninstall", "--yes", "tensorflow-probability", venv=venv)


@pytest.mark.long
def test_a_missing_guard(make_twin, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("the stand-in GPU needs a C compiler")
    venv = make_twin("--profile", "stable")
    write_bytecode(venv)
    install_standin(venv)
    monkeypatch.setenv("STANDIN_FAULT", "wrong-graph")
    done = repair(venv)
    assert (faults(done), changes(done)) == ({"gpu-wrong-results"}, {})
    assert done.result["guards"] == ["no-plugin-optimizers"]


@pytest.mark.long
def test_a_pair_that_cannot_load_and_two_owners_of_one_folder(make_twin):
    venv = make_twin("--profile", "stable", "--no-protect", "--with", "tqdm==4.66.0")
    before = versions(venv)
    force(venv, "tensorflow-cpu==2.20.0")
    done = repair(venv, "--no-verify")
    assert (faults(done), versions(venv)) == ({"plugin-abi-mismatch"}, before)
    force(venv, "tensorflow==2.16.2")
    done = repair(venv)
    assert ("files-owned-twice" in faults(done), versions(venv)) == (True, before)
    assert done.checks["matmul"] == "pass"


@pytest.mark.parametrize(
    ("pins", "planned"),
    [
        ("tensorflow==2.20.0 tensorflow-metal==1.2.0", {"tensorflow": ("2.20.0", "2.19.1")}),
        ("tensorflow==2.15.0 tensorflow-metal==1.1.0", {"tensorflow-macos": (None, "2.15.0")}),
    ],
)
def test_a_macs_pair_and_a_stub_without_its_code(tmp_path, pins, planned):
    """The macOS wheels cannot be imported here, so the link check stands for that."""
    venv, mac = tmp_path / "venv", ("--macos", "14", "--hardware", "arm64")
    if not (python := find_python([(3, 11)], "x86_64")):
        pytest.skip("needs Python 3.11")
    subprocess.run([python.path, "-m", "venv", venv], check=True)
    target = ("--platform", "macosx_14_0_arm64", "--target", site_packages(venv))
    force(venv, *target, *pins.split(), "tqdm==4.66.0")
    found = changes(repair(venv, *mac, "--dry-run"))
    assert {name: found[name] for name in found.keys() & PAIR_NAMES} == planned
    done = repair(venv, *mac)
    assert (changes(done), versions(venv)["tqdm"]) == (found, "4.66.0")
    assert (done.checks["plugin-links"], done.checks["import"]) == ("pass", "skipped")
    assert invoke("doctor", venv, *mac).code == 0
    shutil.rmtree(venv)


@pytest.mark.long
def test_a_conda_prefix(tmp_path, monkeypatch):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    for name, value in {"ALWAYS_YES": "1", "CHANNELS": "conda-forge"}.items():
        monkeypatch.setenv(f"CONDA_{name}", value)
    prefix = tmp_path / "conda"
    create = ["micromamba", "create", "-qyp", prefix, "python=3.11", "pip", "numpy>=2.2"]
    subprocess.run(create, check=True)
    pins = invoke("resolve", "--json", "--profile", "stable", "--python", "3.11").result["pins"]
    pins = {**pins, "protobuf": "6.31.0", "tqdm": "4.66.0"}
    before = versions(prefix)
    force(prefix, *(f"{name}=={pins[name]}" for name in pins.keys() - before.keys()))

    done = invoke("repair", prefix, "--yes", "--json", *QUICK)
    assert (done.code, [*changes(done)]) == (1, ["protobuf"]), done.text
    assert before.items() <= versions(prefix).items()
    subprocess.run(shlex.split(done.finding("conda-package")["fix"][0]), check=True)
    assert repair(prefix).checks["packages-import"] == "pass"
    assert (runs(prefix, "import tensorflow"), versions(prefix)["tqdm"]) == (True, "4.66.0")
    shutil.rmtree(prefix)
