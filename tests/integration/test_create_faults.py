"""After any fault the user has the old venv whole, or the new one whole."""

import errno
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.venvs import STACK, is_whole, serve_stack, snapshot, start, survivors, versions
from tfmacenv.environments.transaction import VenvTransaction

VENV = Path(".venv")
CREATE = ("create", *STACK, "--no-verify", "--json")
REPLACE = (*CREATE, "--force", "--with", "extra")


@pytest.fixture
def old(index):
    """A finished venv, as a snapshot."""
    serve_stack(index)
    index.add("extra", "1.0")
    assert invoke(*CREATE).code == 0
    return snapshot(VENV)


def settle():
    """What any next run does first."""
    with VenvTransaction(VENV).locked(print):
        pass


def test_index_faults_are_named_and_the_old_venv_comes_back(
    index, old, monkeypatch, tmp_path_factory
):
    for fault, on, cause, words in [
        (401, "/simple/", "index-unreachable", "login"),
        (403, "/simple/", "index-unreachable", "login"),
        (403, "/files/extra", "index-unreachable", "login"),
        (503, "/simple/", "index-unreachable", "server"),
        ("stall", "/files/extra", "index-unreachable", "time"),
        ("truncated", "/files/extra", "download-corrupt", "cut short"),
        ("wrong-hash", "/files/extra", "hash-mismatch", "hash"),
    ]:
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.mktemp("uv")))
        monkeypatch.setenv("PIP_TIMEOUT", "1" if fault == "stall" else "60")
        index.fault, index.fault_on = fault, on
        done = invoke(*REPLACE)
        assert (fault, on, done.code, done.ids[0]) == (fault, on, 4, cause), done.text
        assert words in done.json["findings"][0]["summary"]
        assert (snapshot(VENV), os.listdir()) == (old, [".venv"])


def test_a_refused_login_is_named_beside_an_extra_index(index, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", tmp_path_factory.mktemp("extra").as_uri())
    index.fault = 401
    done = invoke(*CREATE)
    assert (done.code, done.ids) == (4, ["index-unreachable"])
    assert "login" in done.json["findings"][0]["summary"]


def test_no_password_reaches_the_screen_the_log_or_the_venv(index, monkeypatch):
    serve_stack(index)
    index.login = ("ann", "right-horse-battery")
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("right", "wrong"))
    refused = invoke(*CREATE, "-v")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    built = invoke(*CREATE, "-v")
    assert (refused.code, refused.ids[0], built.code) == (4, "index-unreachable", 0)
    stored = [*Path(os.environ["TFMACENV_CACHE_DIR"]).rglob("*.log"), VENV / "tfmacenv.json"]
    assert "horse" not in refused.text + built.text + "".join(path.read_text() for path in stored)


@pytest.mark.parametrize("flags", [("--with", "extra"), ()], ids=["resolving", "installing"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_stop_in_the_installer_loses_nothing_and_leaves_no_child(
    index, old, stop, flags, monkeypatch
):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    index.fault, index.fault_on = "stall", "/files/absl-py"
    child = start(*CREATE, "--force", *flags)  # without extras there is nothing to resolve
    assert index.reached.wait(60)
    child.send_signal(stop)
    child.communicate(timeout=60)
    assert survivors(child) == []
    if stop == signal.SIGINT:
        assert child.returncode == 130
    else:
        assert is_whole(VENV) == bool(flags)  # resolving comes before the venv is touched
        index.fault = None
        assert invoke(*CREATE).result["changed"] is False
    assert (snapshot(VENV), os.listdir()) == (old, [".venv"])


def test_20_kills_at_random_moments_lose_nothing(old):
    began = time.monotonic()
    assert start(*REPLACE).wait() == 0
    duration, dice = time.monotonic() - began, random.Random(20)
    for _ in range(20):
        before = snapshot(VENV)
        child = start(*REPLACE)
        time.sleep(dice.uniform(0.25, 1.05) * duration)  # before that, Python is still starting
        child.send_signal(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        child.communicate(timeout=60)
        settle()
        assert survivors(child) == []
        assert snapshot(VENV) == before or (is_whole(VENV) and "extra" in versions(VENV))
        assert os.listdir() == [".venv"], list(Path().glob("venv-*/**/*"))


def test_two_runs_on_one_path_take_turns(index):
    serve_stack(index)
    index.fault, index.fault_on = "stall", "/files/absl-py"
    first = start(*CREATE)
    assert index.reached.wait(60)
    second = start(*CREATE)
    assert "Waiting for another" in second.stderr.readline()
    index.released.set()
    assert '"changed": true' in first.communicate(timeout=60)[0]
    assert '"changed": false' in second.communicate(timeout=60)[0]
    assert is_whole(VENV)


def test_too_little_space_is_found_before_anything_is_touched(old, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    done = invoke(*REPLACE)
    assert (done.code, done.ids, snapshot(VENV)) == (4, ["disk-full"], old)


def test_a_disk_that_fills_during_the_build(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    done = invoke(*REPLACE)
    assert (done.code, done.ids, snapshot(VENV)) == (4, ["disk-full"], old)


def test_a_folder_that_cannot_be_written(tmp_path):
    tmp_path.chmod(0o555)
    # Permissions do not stop root, but nobody may make a folder in /sys.
    path = Path("/sys/tfmacenv/venv") if os.geteuid() == 0 else tmp_path / "venv"
    done = invoke(*CREATE, path)
    assert (done.code, done.ids) == (2, ["permission-denied"])
