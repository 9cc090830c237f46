"""After any fault, the lock, the venv and the bundle are each the old one or the new one, whole."""

import errno
import os
import platform
import random
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.index import make_wheel
from tests.support.team import LOCK, lock, serve_here
from tests.support.venvs import is_whole, snapshot, start, survivors, versions

VENV, WHEELS = Path(".venv"), Path("wheels")
RELOCK = ("lock", "--with", "extra", "--json")
SYNC = ("sync", "--no-verify", "--json")
BUNDLE = ("bundle", WHEELS, "--json")
STOPS = (signal.SIGINT, signal.SIGKILL)
REFUSALS = [
    (401, "/simple/", "index-unreachable", "login"),
    (403, "/simple/", "index-unreachable", "login"),
    (503, "/simple/", "index-unreachable", "503"),
    ("stall", "/extra", "index-unreachable", "time"),
]


@pytest.fixture
def locked(index, monkeypatch):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    lock(*serve_here(index))
    return LOCK.read_bytes()


@pytest.fixture
def outdated(locked):
    """A snapshot of a venv that the lock has moved on from."""
    assert invoke(*SYNC).code == 0
    lock("--with", "extra")
    return snapshot(VENV)


def each_fault(index, monkeypatch, command, faults):
    monkeypatch.setenv("PIP_TIMEOUT", "1")
    for fault, on, cause, words in faults:
        index.fault, index.fault_on = fault, on
        done = invoke(*command)
        assert (fault, done.code, done.ids[:1]) == (fault, 4, [cause]), done.text
        assert words in done.text
        yield


def stopped(index, command, on, stop):
    """Stop the command while the index keeps it waiting."""
    index.fault, index.fault_on = "stall", on
    index.reached.clear()
    child = start(*command)
    assert index.reached.wait(60)
    child.send_signal(stop)
    child.communicate(timeout=20)
    assert (child.returncode, survivors(child)) == (130 if stop == signal.SIGINT else -stop, [])
    index.fault = None


def test_lock_names_index_faults_and_keeps_the_old_file(index, locked, monkeypatch):
    for _ in each_fault(index, monkeypatch, RELOCK, REFUSALS):
        assert (LOCK.read_bytes(), os.listdir()) == (locked, [LOCK.name])


def test_sync_names_index_faults_and_keeps_the_old_venv(index, outdated, monkeypatch):
    files = [
        ("truncated", "/files/extra", "download-corrupt", "cut short"),
        ("wrong-hash", "/files/extra", "hash-mismatch", "hash"),
    ]
    for _ in each_fault(index, monkeypatch, SYNC, [*REFUSALS, *files]):
        assert (snapshot(VENV), sorted(os.listdir())) == (outdated, [".venv", LOCK.name])


@pytest.mark.parametrize("engine", ["uv", "pip"])
def test_a_release_that_the_index_has_replaced_is_refused(index, locked, engine):
    index.add("shared", "1.0", files={"other.py": ""})
    done = invoke(*SYNC, "--engine", engine)
    assert (done.code, done.ids[0], VENV.exists()) == (4, "hash-mismatch", False)


def glibc_wheel(name, minor):
    """The arguments for a wheel whose one module is named after it and its glibc."""
    tag = f"py3-none-manylinux_2_{minor}_{platform.machine()}"
    return {"name": name, "version": "1.0", "files": {f"{name}_{minor}.py": ""}, "tag": tag}


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
@pytest.mark.parametrize("engine", ["uv", "pip"])
def test_only_wheels_from_an_index_are_held_to_the_locks_glibc(index, monkeypatch, engine):
    index.add(**glibc_wheel("native", 28))
    name, data = make_wheel(**glibc_wheel("native", 31))
    folder = Path("simple/native").absolute()
    folder.mkdir(parents=True)
    (folder / name).write_bytes(data)
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", folder.parent.as_uri())
    own, data = make_wheel(**glibc_wheel("own", 31))
    Path(own).write_bytes(data)
    index.add_sdist(**glibc_wheel("built", 31))
    extras = ("--with", "native", "--with", f"./{own}", "--with", "built", "--build", "Built")
    lock(*serve_here(index), *extras)
    done = invoke(*SYNC, "--engine", engine)
    assert done.code == 0, done.text
    modules = sorted(path.name for path in VENV.glob("lib/*/site-packages/*_[0-9][0-9].py"))
    assert modules == ["built_31.py", "native_28.py", "own_31.py"]


def test_bundle_names_index_faults_and_keeps_no_bad_file(index, locked, monkeypatch):
    lock("--with", "extra")
    files = [
        (fault, "/files/extra", "hash-mismatch", "hash") for fault in ("truncated", "wrong-hash")
    ]
    for _ in each_fault(index, monkeypatch, BUNDLE, [*REFUSALS, *files]):
        assert list(WHEELS.glob("extra*")) == []


def test_no_password_reaches_the_screen_a_log_or_a_file(index, locked, monkeypatch):
    index.login, said = ("ann", "right-horse-battery"), ""
    for url, code in [(index.url.replace("right", "wrong"), 4), (index.url, 0)]:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        for command in (RELOCK, BUNDLE, SYNC):
            done = invoke(*command, "-v")
            assert done.code == code, done.text
            said += done.text
    stored = [LOCK, VENV / "tfmacenv.json", *Path(os.environ["TFMACENV_CACHE_DIR"]).rglob("*.log")]
    assert "horse" not in said + "".join(path.read_text() for path in stored)


def test_a_stopped_lock_keeps_the_old_file(index, locked):
    for stop in STOPS:
        stopped(index, RELOCK, "/simple/extra", stop)
        assert (LOCK.read_bytes(), os.listdir()) == (locked, [LOCK.name])


def test_a_stopped_sync_loses_nothing(index, outdated):
    stopped(index, SYNC, "/files/extra", signal.SIGINT)
    assert snapshot(VENV) == outdated
    stopped(index, SYNC, "/files/extra", signal.SIGKILL)
    assert invoke("sync", "--check").code == 1
    index.fault = 503
    assert (invoke(*SYNC).code, snapshot(VENV)) == (4, outdated)


def test_a_stopped_bundle_resumes(index, locked):
    assert invoke(*BUNDLE).code == 0
    lock("--with", "extra")
    for on, stop in zip(("/simple/extra", "/files/extra"), STOPS):
        stopped(index, BUNDLE, on, stop)
    done = invoke(*BUNDLE)
    assert done.result["fetched"] == ["extra-1.0-py3-none-any.whl"]
    assert sorted(os.listdir(WHEELS)) == done.result["files"]


def test_kills_at_random_moments_of_a_sync_lose_nothing(index, outdated):
    began = time.monotonic()
    assert start(*SYNC, "elsewhere").wait() == 0
    duration, dice = time.monotonic() - began, random.Random(5)
    for _ in range(4):
        child = start(*SYNC)
        time.sleep(dice.uniform(0.3, 1) * duration)
        child.kill()
        child.communicate(timeout=60)
        assert survivors(child) == []
        if invoke("sync", "--check").code == 0:
            assert is_whole(VENV)
    assert invoke(*SYNC).code == 0
    assert is_whole(VENV) and "extra" in versions(VENV)
    assert sorted(os.listdir()) == [".venv", "elsewhere", LOCK.name]


def test_a_disk_that_fills_keeps_the_old_lock(locked, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    done = invoke(*RELOCK)
    assert (done.ids, LOCK.read_bytes(), os.listdir()) == (["disk-full"], locked, [LOCK.name])


def test_a_folder_that_cannot_be_written(index, locked, monkeypatch):
    folder = Path("closed")
    folder.mkdir(0o555)
    if os.geteuid() == 0:  # permissions do not stop root, so the system's refusal is played

        def refusing(function):
            def call(path, *arguments, **more):
                if Path(os.path.abspath(path)).parent.name == folder.name:
                    raise PermissionError(errno.EACCES, "Permission denied", str(path))
                return function(path, *arguments, **more)

            return call

        for owner, name in [(os, "open"), (Path, "mkdir"), (Path, "open")]:
            monkeypatch.setattr(owner, name, refusing(getattr(owner, name)))
    for command in [
        ("lock", "-o", folder / LOCK, *serve_here(index)),
        ("sync", folder / "venv", "--no-verify"),
        ("bundle", folder / "wheels"),
    ]:
        done = invoke(*command, "--json")
        assert (done.code, done.ids, os.listdir(folder)) == (2, ["permission-denied"], [])
