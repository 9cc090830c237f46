"""Release 0.1.0's locks, bundle and venv records, with real installers and the loopback index."""

import platform
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import released
from tests.support.released import CREATE, INSTALLING, LOCKS, SAMPLES, SYNC, Scenario, run
from tests.support.venvs import is_whole, snapshot

VENV = Path(".venv")

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="the samples were recorded on Linux x86_64",
)


@pytest.fixture(autouse=True)
def python_311():
    if "python-not-found" in run("create --dry-run --profile cpu --python 3.11").ids:
        pytest.skip("the samples were recorded with Python 3.11, which is not installed")


@pytest.mark.parametrize("name", INSTALLING)
def test_every_json_key_is_still_there(name, monkeypatch, index):
    answer = Scenario(monkeypatch, index).play(INSTALLING[name])
    assert released.missing_keys(name, answer) == [], answer


@pytest.mark.parametrize(("lock", "engine"), list(zip(LOCKS, ("uv", "pip"))))
def test_a_lock_installs_its_pins(lock, engine, index):
    released.copy_project()
    released.serve_bundle(index)
    index.add("extra", "2.0")
    done = run(f"{SYNC} --lock {lock} --engine {engine}")
    assert (done.code, done.ids, is_whole(VENV)) == (0, ["cpu-twin"], True)
    pins = {"extra": "1.0", "shared": "1.0", "tensorflow-cpu": "2.16.2"}
    assert pins.items() <= done.result["installed"].items()


@pytest.mark.parametrize("lock", LOCKS)
def test_a_bundle_installs_offline(lock, index):
    released.copy_project()
    done = run(f"{SYNC} --lock {lock} --wheelhouse wheels")
    assert (done.code, done.ids, is_whole(VENV), index.requests) == (0, ["cpu-twin"], True, [])


def build_with_released_record(index, command):
    """A snapshot of the venv that the command builds, with the record that 0.1.0 wrote for it."""
    released.serve_bundle(index)
    assert run(f"{command} --no-verify").code == 0
    shutil.copy(SAMPLES / f"record-of-{command.split()[0]}.json", VENV / "tfmacenv.json")
    index.requests.clear()
    return snapshot(VENV)


def test_create_keeps_its_venv_without_validating_again(index):
    before = build_with_released_record(index, CREATE)
    done = run(CREATE)
    assert (done.code, done.result["changed"], done.checks["import"]) == (0, False, "skipped")
    assert (snapshot(VENV), index.requests) == (before, [])


def test_create_refuses_another_request_for_its_venv(index):
    before = build_with_released_record(index, CREATE)
    done = run(f"{CREATE} --with shared")
    assert (done.code, done.ids, snapshot(VENV)) == (2, ["venv-exists"], before)


def test_sync_keeps_its_venv_without_validating_again(index):
    released.copy_project()
    before = build_with_released_record(index, SYNC)
    done = run(SYNC)
    assert (done.code, done.result["changed"], done.checks["import"]) == (0, False, "skipped")
    assert (snapshot(VENV), index.requests) == (before, [])


def test_sync_rebuilds_its_venv_without_asking(index):
    released.copy_project()
    build_with_released_record(index, SYNC)
    next(VENV.glob("lib/*/site-packages/tensorflow/__init__.py")).unlink()
    done = run(SYNC)
    assert (done.code, done.result["changed"], is_whole(VENV)) == (0, True, True)
