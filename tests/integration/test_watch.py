import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, invoke, tfmacenv
from tests.support.fake_mac import fake_mac, script
from tfmacenv.watch import detectors, watcher

COUNT_SIGNALS = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
sys.exit(40 + len(seen))
"""


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(watcher, "PERIOD", 0.02)


def report(path="run.json"):
    return json.loads(Path(path).read_text())


def test_input_output_environment_arguments_and_exit_code_pass_through():
    job = 'cat; echo "$PYTHONPATH $1" >&2; exit 7'
    done = tfmacenv(
        *("watch", "--report", "run.json", "--", "sh", "-c", job, "sh", "--json $HOME"),
        input="one\ntwo",
        env={"PYTHONPATH": "mine"},
    )
    assert (done.code, done.stdout, done.stderr) == (7, "one\ntwo", "mine --json $HOME\n")
    assert (report()["command"], report()["ok"]) == ("watch", False)
    assert report()["result"]["exit_code"] == 7
    assert {check["status"] for check in report()["result"]["checks"]} == {"skipped"}


def test_exit_codes_are_a_shells():
    Path("train.py").touch()
    assert invoke("watch", "sh", "-c", "kill -TERM $$").code == 143
    assert invoke("watch", "--", "no-such-program").code == 127
    done = invoke("watch", "--", "./train.py")
    assert done.code == 126
    assert "python train.py" in done.text
    assert invoke("watch").code == 2


def test_a_report_that_cannot_be_written_is_refused_before_the_job_starts():
    assert invoke("watch", "--report", "no/run.json", "--", "touch", "ran").code == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGINT), (os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
)
def test_a_signal_reaches_the_job_exactly_once(send, number):
    argv = [*COMMAND, "watch", "--", sys.executable, "-c", COUNT_SIGNALS, str(int(number))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as running:
        assert running.stdout.readline() == b"ready\n"
        send(running.pid, number)
    assert running.returncode == 41


def test_growth_in_a_grandchild_warns(quick, monkeypatch):
    monkeypatch.setattr(detectors, "_SCALES", ((1.08, 10 << 20),))
    monkeypatch.setattr("tfmacenv.watch.process_tree._MIN_SEARCH_PERIOD", 0)
    monkeypatch.setattr("tfmacenv.watch.process_tree._SEARCH_SHARE", 1)
    monkeypatch.setattr(watcher, "_MIN_SECONDS", 0)
    grow = """
import os, time
kept, began = [], time.monotonic()
while time.monotonic() < began + 15 and not os.path.exists("warned"):
    kept += [b"x" * 99999 for _ in range(int((time.monotonic() - began) * 300) - len(kept))]
    time.sleep(0.01)
"""
    monkeypatch.setattr(watcher, "memory_forecast", lambda rate: Path("warned").touch() or "grows")
    job = ("sh", "-c", '"$0" -c "$1"; true', sys.executable, grow)
    done = invoke("watch", "--report", "run.json", "--", *job)
    assert done.code == 0
    assert "[memory-growth]" in done.stderr
    assert [finding["id"] for finding in report()["findings"]] == ["memory-growth"]


@pytest.mark.parametrize(("load", "stalls"), [(0, True), (90, False)])
def test_an_idle_job_has_stalled_unless_the_gpu_is_busy(quick, tmp_path, monkeypatch, load, stalls):
    mac = fake_mac(tmp_path / "mac", monkeypatch)
    table = f"<dict><key>Device Utilization %</key><integer>{load}</integer></dict>"
    gpu = f"<dict><key>PerformanceStatistics</key>{table}</dict>"
    script(mac, "ioreg", f"echo '<plist><array>{gpu}</array></plist>'")
    script(mac, "log", "exit 77")
    done = invoke("watch", "--stall-seconds", 0.1, "--", "sleep", 0.6)
    assert (done.code, "[stall]" in done.stderr) == (0, stalls)


def test_a_rising_kernel_count_warns_and_is_plotted(quick, tmp_path, monkeypatch):
    line = 'echo "PID $(cat pid) likely leaking IOGPUResource (count=%d)"'
    steps = ["until [ -s pid ]; do sleep 0.02; done", line % 101000, "sleep 0.2", line % 102000]
    script(fake_mac(tmp_path / "mac", monkeypatch), "log", "\n".join([*steps, "touch said"]))
    job = "echo $$ > pid; until [ -e said ]; do sleep 0.02; done; sleep 0.3"
    secret = "<script>https://me:hunter22@example.org/"
    done = invoke("watch", "--report", "run.HTML", "--", "sh", "-c", job, secret)
    assert "[gpu-resource-leak]" in done.stderr
    page = Path("run.HTML").read_text()
    assert page.count("<polyline") >= 3
    assert "102,000" in page
    assert not [text for text in ("<script", "hunter22", "src=", "href=") if text in page]
