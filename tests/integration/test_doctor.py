"""doctor on this machine, real venvs, and Macs whose commands are synthetic."""

import sys
import venv
from pathlib import Path

import pytest

from tests.support.cli import invoke, tfmacenv
from tests.support.fake_mac import INTEL_GPU, fake_mac
from tests.support.macho import plugin_files, write_files
from tests.support.site import install, install_pair
from tfmacenv.doctor import machine
from tfmacenv.environments.environment import UNFINISHED
from tfmacenv.environments.locate import find_environment
from tfmacenv.environments.record import Record, write_record
from tfmacenv.host.interpreter import Interpreter

not_on_a_mac = pytest.mark.skipif(sys.platform == "darwin", reason="stands in for a Mac")


@pytest.fixture
def pythons(monkeypatch):
    """Fill this list instead of searching the machine, which is slow and differs."""
    found = []
    monkeypatch.setattr(machine, "find_pythons", lambda: found)
    return found


def python(minor, arch):
    return Interpreter(Path(f"/{arch}/3.{minor}"), (3, minor, 0), arch, True, Path(), Path())


@pytest.fixture
def site(tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    return find_environment(tmp_path / ".venv").site_packages


def test_the_default_venv_is_examined_without_importing_tensorflow(site):
    install(site, "tensorflow", "2.18.1", {"tensorflow/__init__.py": b"import os; os.abort()"})
    outcome = tfmacenv("doctor", env={"LC_ALL": "C"})
    assert outcome.code == 0
    assert "pass environment .venv: venv, Python 3." in outcome.text
    assert ".".join(map(str, sys.version_info[:3])) in outcome.stdout
    assert all(len(line) < 80 for line in outcome.stdout.splitlines() if "/" not in line)


def test_a_removed_base_interpreter_is_named(site, tmp_path, pythons):
    (tmp_path / ".venv/bin/python").unlink()
    (tmp_path / ".venv/bin/python").symlink_to(tmp_path / "gone/python3")
    outcome = invoke("doctor", "--json")
    assert (outcome.code, outcome.ids[0]) == (1, "base-python-missing")
    assert "gone/python3" in outcome.json["findings"][0]["summary"]
    assert outcome.json["findings"][0]["fix"][0].startswith("tfmacenv create .venv-2")
    write_record(tmp_path / ".venv", Record("sync", {}, {}))
    assert invoke("doctor", "--json").json["findings"][0]["fix"] == ["tfmacenv sync .venv"]


@pytest.mark.parametrize("path", [".venv", "barely-begun"])
def test_a_half_built_venv_is_named(site, tmp_path, pythons, path):
    write_files(tmp_path / path, {UNFINISHED: b""})
    outcome = invoke("doctor", path, "--json", "--macos", "14")
    assert (outcome.code, outcome.ids) == (1, ["incomplete-install"])
    assert outcome.finding("incomplete-install")["fix"][0].startswith(f"tfmacenv create {path}")


@not_on_a_mac
@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_a_macs_files_are_judged_for_that_mac(tmp_path, pythons, arch):
    install_pair(
        tmp_path / "copy/lib/python3.10/site-packages",
        "2.9.0",
        "0.5.0",
        arch,
        "tensorflow-macos",
        "310",
    )
    write_files(tmp_path / "copy", {"pyvenv.cfg": b"home = /opt/homebrew/bin\n"})
    outcome = invoke("doctor", "copy", "--json")
    assert (outcome.code, outcome.checks["pair"]) == (0, "pass")
    assert outcome.checks["gpu-visible"] == "skipped"
    assert outcome.result["environment"]["target"]["platform"] == f"macos-{arch}"


def test_a_windows_site_packages_is_read(tmp_path, pythons):
    site, tag = tmp_path / "env/Lib/site-packages", "cp311-cp311-win_amd64"
    install(site, "tensorflow", "2.14.0", requires=["tensorflow-intel==2.14.0"], tag=tag)
    install(site, "tensorflow-intel", "2.14.0", {"tensorflow/a.pyd": b"MZ"}, tag=tag)
    install(site, "numpy", "2.0.0", tag=tag)
    outcome = invoke("doctor", "env", "--json")
    assert (outcome.ids[0], outcome.checks["binaries"]) == ("numpy-abi", "skipped")


@not_on_a_mac
@pytest.mark.parametrize(("shared", "status"), [("true", "fail"), ("false", "pass")])
def test_the_users_own_plugin_counts_if_the_venv_sees_it(
    tmp_path, monkeypatch, pythons, shared, status
):
    fake_mac(tmp_path / "bin", monkeypatch)
    monkeypatch.setenv("HOME", str(tmp_path))
    install_pair(tmp_path / "env/lib/python3.11/site-packages")
    write_files(tmp_path, {"env/pyvenv.cfg": f"include-system-site-packages = {shared}".encode()})
    write_files(tmp_path / ".local/lib/python3.11/site-packages", plugin_files())
    assert invoke("doctor", "env", "--json").checks["plugin-once"] == status


@not_on_a_mac
def test_each_python_is_judged(tmp_path, monkeypatch, pythons):
    fake_mac(tmp_path / "bin", monkeypatch, rosetta=True)
    pythons += [python(13, "arm64"), python(11, "x86_64"), python(7, "arm64")]
    outcome = invoke("doctor", "--json")
    assert (outcome.code, outcome.ids) == (0, ["rosetta-python", "no-fitting-python"])
    assert (outcome.checks["gpu-visible"], outcome.checks["environment"]) == ("pass", "skipped")
    pythons.append(python(12, "arm64"))
    [check] = [c for c in invoke("doctor", "--json").result["checks"] if c["id"] == "pythons"]
    verdicts = [found["verdict"] for found in check["pythons"]]
    assert verdicts == ["fits cpu", "under Rosetta", "too old", "fits stable"]
    assert check["status"] == "pass"


@not_on_a_mac
@pytest.mark.parametrize(
    ("gpus", "status", "fixes"),
    [([INTEL_GPU], "warn", ["tfmacenv create --profile cpu"]), ([], "skipped", [])],
)
def test_an_intel_macs_gpu(tmp_path, monkeypatch, pythons, gpus, status, fixes):
    fake_mac(tmp_path / "bin", monkeypatch, hardware="x86_64", gpus=gpus)
    pythons.append(python(10, machine.read_machine().hardware))
    outcome = invoke("doctor", "--json")
    if outcome.result["target"]["hardware"] != "x86_64":
        pytest.skip("an Intel Mac can be stood in for on x86_64 only")
    assert outcome.checks["gpu-visible"] == status
    assert [fix for finding in outcome.json["findings"] for fix in finding["fix"]] == fixes


@pytest.mark.parametrize(("version", "status"), [("21.0", "warn"), ("21.0.1", "pass")])
def test_an_old_pip(tmp_path, version, status):
    site = install(install_pair(tmp_path / "site-packages"), "pip", version)
    assert invoke("doctor", site, "--json", "--macos", "14").checks["pip"] == status


def test_the_report_holds_no_index_login(monkeypatch, pythons):
    monkeypatch.setenv("PIP_INDEX_URL", "https://someone:hunter22@mirror.invalid/simple")
    outcome = invoke("doctor", "--report")
    assert "custom index" in outcome.stdout
    assert not any(word in outcome.text for word in ("someone", "hunter22", "mirror.invalid"))
