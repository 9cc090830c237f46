"""doctor judges the Keras settings and the PYTHONPATH that the user's own script will get."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.fake_mac import fake_mac
from tests.support.site import install, install_pair


@pytest.fixture
def site(tmp_path):
    return stack(tmp_path / "site-packages", "2.18.1", "3.8.0")


def stack(site, tensorflow, keras):
    install(site, "keras", keras)
    install(site, "tensorflow", tensorflow, {"tensorflow/__init__.py": b""})
    return site


def settings(site, document, encoding="utf-8"):
    Path(os.environ["KERAS_HOME"], "keras.json").write_text(json.dumps(document), encoding)
    done = invoke("doctor", site, "--json")
    assert done.code == (done.checks.get("settings") == "fail")
    return done


@pytest.mark.parametrize(
    ("document", "variables", "status"),
    [
        ({"backend": "torch"}, {}, "fail"),
        ({"backend": "torch"}, {"KERAS_BACKEND": "tensorflow"}, "pass"),
        ({"backend": "keras"}, {}, "fail"),
        ({}, {"KERAS_BACKEND": "jax"}, "fail"),
        ({}, {"TF_USE_LEGACY_KERAS": "1"}, "fail"),
        ({}, {"TF_USE_LEGACY_KERAS": "0", "TF_DETERMINISTIC_OPS": "1"}, "pass"),
        ({"floatx": "float64"}, {}, "pass"),
        ({"floatx": "double"}, {}, "fail"),
        ({"image_data_format": "channels_first"}, {}, "pass"),
        (["torch"], {}, "fail"),
    ],
)
def test_keras_settings(site, monkeypatch, document, variables, status):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = settings(site, document)
    assert ("keras-settings" in done.ids, done.checks["settings"]) == (status != "pass", status)


def test_another_backend_only_warns_if_it_is_installed(site):
    install(site, "torch", "2.6.0")
    found = settings(site, {"backend": "torch"}).finding("keras-settings")
    assert (found["severity"], found["fix"]) == ("warning", ["export KERAS_BACKEND=tensorflow"])


def test_the_offered_move_cures_it_and_overwrites_nothing(site):
    earlier = Path(os.environ["KERAS_HOME"], "keras.json.old")
    earlier.write_text("mine")
    (fix,) = settings(site, {"floatx": "double"}).finding("keras-settings")["fix"]
    subprocess.run(shlex.split(fix), check=True)
    assert (invoke("doctor", site).code, earlier.read_text()) == (0, "mine")


def test_the_numpy_backend_needs_jax(site):
    install(site, "numpy", "2.0.2")
    assert settings(site, {"backend": "numpy"}).checks["settings"] == "fail"
    install(site, "jax", "0.4.38")
    assert settings(site, {"backend": "numpy"}).checks["settings"] == "warn"


def test_a_backend_that_keras_will_not_read_is_no_fault(site, tmp_path):
    assert settings(site, {"backend": "torch"}, "utf-8-sig").checks["settings"] == "pass"
    keras2 = stack(tmp_path / "old/site-packages", "2.15.1", "2.15.0")
    assert settings(keras2, {"backend": "torch"}).checks["settings"] == "pass"


def test_float64_warns_on_the_mac_and_is_not_judged_from_another_machine(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    install_pair(site)
    fake_mac(tmp_path / "mac", monkeypatch)
    assert settings(site, {"floatx": "float64"}).checks["settings"] == "warn"
    assert invoke("doctor", site, "--json", "--macos", "14").checks["settings"] == "skipped"


def test_a_package_on_pythonpath_that_wins_over_the_environments(site, tmp_path, monkeypatch):
    Path("keras.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert settings(site, {}).finding("pythonpath-conflict")["evidence"] == [f"{tmp_path}/keras.py"]
