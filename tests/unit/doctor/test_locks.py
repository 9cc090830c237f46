"""doctor on the locks of other tools. The locks are synthetic."""

from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.other_locks import pipfile, poetry, pylock, uv

GOOD = {"tensorflow": "2.18.1", "tensorflow-metal": "1.2.0"}
BAD = {"tensorflow": "2.20.0", "tensorflow-metal": "1.2.0"}


def doctor(*arguments):
    return invoke("doctor", "--json", *arguments)


@pytest.mark.parametrize("make", [uv, poetry, lambda pins: poetry(pins, "2.0"), pylock, pipfile])
def test_only_a_pair_that_cannot_load_fails(make):
    done = doctor(make(GOOD))
    assert (done.code, done.checks, done.ids) == (0, {"lock": "pass"}, [])
    done = doctor(make(BAD))
    assert (done.code, done.checks, done.ids) == (1, {"lock": "fail"}, ["plugin-abi-mismatch"])
    assert done.json["findings"][0]["fix"][0].startswith("tfmacenv constraints")


def test_each_mac_that_the_lock_covers_is_judged():
    [lock] = doctor(uv(GOOD)).result["checks"][0]["locks"]
    assert [(target["platform"], target["python"]) for target in lock["targets"]] == [
        ("macos-arm64", python) for python in ("3.10", "3.11", "3.12")
    ]
    path = uv(BAD, "python_full_version >= '3.12'")
    assert "with Python 3.12:" in doctor(path).finding("plugin-abi-mismatch")["summary"]
    assert doctor(path, "--python", "3.11").code == 0


@pytest.mark.parametrize(("pins", "marker"), [(BAD, "sys_platform == 'linux'"), ({"six": "1"}, "")])
def test_a_lock_with_no_tensorflow_for_a_mac_is_skipped(pins, marker):
    done = doctor(uv(pins, marker))
    assert (done.code, done.checks) == (0, {"lock": "skipped"})


def test_a_pair_in_an_extra_is_judged():
    done = doctor(uv(BAD, key="optional-dependencies.gpu"))
    assert "with the extra gpu" in done.finding("plugin-abi-mismatch")["summary"]


def test_a_stub_without_its_code_fails():
    pins = {"tensorflow": "2.15.0", "tensorflow-metal": "1.1.0"}
    assert doctor(poetry(pins)).ids == ["installer-metadata-mismatch"]
    assert doctor(poetry({**pins, "tensorflow-macos": "2.15.0"})).code == 0


def test_the_projects_own_locks_are_judged_unasked():
    uv(GOOD)
    poetry(BAD)
    done = doctor()
    assert (done.code, done.checks["lock"]) == (1, "fail")
    assert done.finding("plugin-abi-mismatch")["fix"][1] == "poetry lock"
    assert doctor("uv.lock", "poetry.lock").ids == ["plugin-abi-mismatch"]


@pytest.mark.parametrize("text", ["", "version = 1\n[[package", "version = 1\npackage = 3\n"])
def test_a_damaged_lock_is_an_error_only_if_it_was_named(text):
    Path("uv.lock").write_text(text)
    assert (doctor("uv.lock").code, doctor().code) == (2, 0)
    assert "uv.lock" in doctor("uv.lock").json["findings"][0]["summary"]


def test_a_lock_that_is_not_there_is_named():
    assert doctor("poetry.lock").ids == ["no-lock"]
