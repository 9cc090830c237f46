"""verify around a fake TensorFlow that fails to start in each way that a real one can."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.cli import COMMAND, invoke
from tests.support.fake_mac import fake_mac, script
from tests.support.fake_tensorflow import MINIMAL, fake_venv
from tfmacenv.host.interpreter import inspect
from tfmacenv.host.kernel_log import follow_kernel_log
from tfmacenv.verify import session


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@pytest.mark.parametrize(
    ("source", "id"),
    [
        (None, "no-tensorflow"),
        ("raise RuntimeError('odd')", "import-failed"),
        ("raise TypeError('Descriptors cannot be created directly.')", "protobuf-too-new"),
        ("import os; os.kill(os.getpid(), 11)", "probe-crashed"),
        ("print('[1]\\n{broken'); raise SystemExit(0)", "probe-crashed"),
    ],
)
def test_a_failed_import_is_explained_and_nothing_else_passes(tmp_path, source, id):
    done = invoke("verify", fake_venv(tmp_path / "env", source), "--json")
    assert (done.code, done.ids[0], done.checks["import"]) == (1, id, "fail")
    assert set(list(done.checks.values())[1:]) == {"skipped"}


def test_a_hang_is_a_stall(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "IMPORT_SECONDS", 0.3)
    done = invoke("verify", fake_venv(tmp_path / "env", "while True: pass"), "--json")
    assert (done.code, done.ids) == (1, ["stall"])


STARVED = """
import time
for _ in range(45):  # as on a busy machine, it gets a small share of a core
    until = time.process_time() + 0.015
    while time.process_time() < until:
        pass
    time.sleep(0.1)
"""


@pytest.mark.parametrize(
    ("start", "status"),
    [(STARVED, "pass"), ("import time; time.sleep(60)", "fail")],
    ids=["starved", "waiting"],
)
def test_an_import_that_is_starved_of_cpu_is_no_hang(tmp_path, monkeypatch, start, status):
    monkeypatch.setattr(session, "IMPORT_SECONDS", 2)
    done = invoke("verify", fake_venv(tmp_path / "env", start + MINIMAL), "--json")
    assert done.checks["import"] == status


def test_an_import_that_the_users_pythonpath_breaks(tmp_path, monkeypatch):
    venv = fake_venv(tmp_path / "env", f"import fractions{MINIMAL}")
    Path("mine").mkdir()
    Path("mine/fractions.py").write_text("raise ImportError('not the standard one')")
    monkeypatch.setenv("PYTHONPATH", "mine")
    done = invoke("verify", venv, "--json")
    assert (done.checks["import"], done.ids[0]) == ("fail", "pythonpath-conflict")


def test_a_runaway_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "GB", 20 << 20)
    venv = fake_venv(tmp_path / "env", "import time; kept = b'x' * (99 << 20); time.sleep(60)")
    assert invoke("verify", venv, "--json").ids == ["memory-growth"]


def test_repeated_crashes_end_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "GIVE_UP_SECONDS", 0)
    python = inspect(fake_venv(tmp_path / "env", "import os; os.abort()") / "bin/python")
    with session.open_session(python, write_bytecode=False) as probe:
        for gave_up in (False, True):
            with pytest.raises(session.ProbeFailed, match="SIGABRT"):
                probe.ask("devices")
            assert probe.gave_up == gave_up


@pytest.mark.parametrize("path", ["project", "project/.venv", "project/.venv/bin/python"])
def test_any_name_for_an_environment_works_and_nothing_in_it_changes(path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    venv = fake_venv(Path("project/.venv"), MINIMAL)
    Path("json.py").write_text("raise SystemExit('the working directory is on the path')")
    before = sorted(venv.rglob("*"))
    assert invoke("verify", path, "--json").checks["import"] == "pass"
    assert sorted(venv.rglob("*")) == before


def test_environments_that_cannot_run(tmp_path):
    assert invoke("verify", "--json").ids == ["no-environment"]
    Path("notes.txt").touch()
    assert "does not run as a Python" in invoke("verify", "notes.txt").text
    venv = fake_venv(tmp_path / "env")
    (venv / "bin/python").unlink()
    (venv / "bin/python").symlink_to(tmp_path / "removed")
    assert invoke("verify", venv, "--json").ids == ["base-python-missing"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_probe_outlives_an_interrupted_verify(tmp_path, number, code):
    mark = tmp_path / "pid"
    source = f"import os, time; os.symlink(str(os.getpid()), {str(mark)!r}); time.sleep(60)"
    argv = [*COMMAND, "verify", "-q", fake_venv(tmp_path / "env", source)]
    with subprocess.Popen(argv, env={**os.environ, "TMPDIR": str(tmp_path)}) as verify:
        until(mark.is_symlink)
        probe = psutil.Process(int(os.readlink(mark)))
        verify.send_signal(number)
    assert verify.returncode == code
    until(lambda: not probe.is_running() or probe.status() == psutil.STATUS_ZOMBIE)


def test_the_kernel_log_is_followed_for_our_processes_only(tmp_path, monkeypatch):
    line = """echo '{"eventMessage":"PID %d may be leaking IOGPUResource (count=%d)"}'"""
    body = "\n".join([line % (7, 150000), line % (42, 101000), "exec sleep 60"])
    script(fake_mac(tmp_path / "mac", monkeypatch), "log", body)
    with follow_kernel_log() as log:
        assert until(lambda: log.counts([42])) == [101000]
        assert log.problem is None


def test_a_kernel_log_that_needs_an_admin_says_so(tmp_path, monkeypatch):
    script(fake_mac(tmp_path / "mac", monkeypatch), "log", "echo 'Must be admin' >&2; exit 77")
    with follow_kernel_log() as log:
        assert until(lambda: log.counts([42]) or log.problem) == "it needs an admin account"
