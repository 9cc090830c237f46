"""What release 0.1.0 offered is still there, and what it wrote still works unchanged."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import released
from tests.support.cli import invoke
from tests.support.fake_mac import fake_mac
from tests.support.released import LOCKS, OFFLINE, SAMPLES, Scenario, run
from tests.support.venvs import snapshot

FLAGS = released.surface()["flags"]


def spellings(option):
    """The ways to pass an option such as "-r, --requirements FILE" or "--engine [uv|pip]"."""
    names, last = re.findall(r"(?<!\S)-[\w-]+", option), option.split()[-1]
    if last in names:
        return [[name] for name in names]
    return [[f"{name}=x" if name.startswith("--") else f"{name}x"] for name in names]


@pytest.mark.parametrize("command", FLAGS, ids=lambda command: command or "tfmacenv")
def test_every_flag_is_still_accepted(command):
    # --help ends the run after the line is parsed, and before any value is looked at.
    lines = [[*command.split(), "--help", *w] for o in FLAGS[command] for w in spellings(o)]
    assert [line for line in lines if invoke(*line).code != 0] == []


@pytest.mark.parametrize("command", FLAGS, ids=lambda command: command or "tfmacenv")
def test_every_short_flag_still_stands_for_the_same_long_one(command):
    pairs = re.findall(r"-\w, --[\w-]+", " ".join(FLAGS[command]))
    today = re.findall(r"-\w, --[\w-]+", invoke(*command.split(), "--help").stdout)
    assert set(pairs) <= set(today)


@pytest.mark.parametrize("name", OFFLINE)
def test_every_json_key_is_still_there(name, monkeypatch, index):
    answer = Scenario(monkeypatch, index).play(OFFLINE[name])
    assert released.missing_keys(name, answer) == [], answer


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_is_current(lock):
    released.copy_project()
    done = run(f"lock --check -o {lock}")
    assert (done.code, done.ids) == (0, [])


@pytest.mark.parametrize("lock", LOCKS)
def test_locking_again_leaves_a_lock_as_it_is(lock, index):
    released.copy_project()
    done = run(f"lock -o {lock}")
    assert (done.code, done.result["changed"], index.requests) == (0, False, [])
    assert Path(lock).read_bytes() == (SAMPLES / "project" / lock).read_bytes()


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_goes_stale_when_the_team_matrix_changes(lock):
    released.copy_project()
    Path("team.toml").write_text(Path("team.toml").read_text().replace("extra<3", "extra<2"))
    assert run(f"lock --check -o {lock}").ids == ["lock-stale"]


@pytest.mark.parametrize("lock", LOCKS)
def test_a_bundle_is_complete(lock, index):
    released.copy_project()
    before = snapshot(Path("wheels"))
    done = run(f"bundle wheels --lock {lock}")
    assert (done.code, done.result["fetched"], index.requests) == (0, [], [])
    assert snapshot(Path("wheels")) == before


@pytest.fixture
def team():
    """resolve's flags for a Mac of the team."""
    shutil.copy(SAMPLES / "project/team.toml", ".")
    return "--matrix team.toml --macos 14"


def test_a_team_matrix_is_valid(team):
    done = run("matrix check team.toml")
    assert (done.code, done.result["profiles"]) == (0, ["team"])


def test_a_team_matrix_adds_its_profile(team):
    packages = run(f"resolve {team} --profile team").result["packages"]
    assert packages == {"tensorflow": "2.16.2", "tensorflow-metal": "1.1.0"}


def test_a_team_matrix_refuses_its_broken_pair(team):
    assert run(f"resolve {team} --tensorflow 2.19.1 --metal 1.2.0").ids == ["known-bad-pair"]


def test_a_team_matrix_adds_its_bound(team):
    assert "extra<3" in [bound["requirement"] for bound in run(f"resolve {team}").result["bounds"]]


def test_a_team_matrix_adds_its_report(team):
    reports = run(f"resolve {team} --tensorflow 2.18.1 --metal 1.2.0").result["reports"]
    assert "made up" in [report["source"] for report in reports]


def test_a_report_of_verify_gives_the_same_evidence():
    report = invoke("matrix", "evidence", SAMPLES / "verify-report.json", "--json").result["report"]
    assert f'id = "{report["id"]}"' in (SAMPLES / "project/team.toml").read_text()
    assert (report["tensorflow"], report["metal"], report["outcome"]) == (
        "2.18.1",
        "1.2.0",
        "works",
    )


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """The site-packages of a .venv that computes wrong values without the guard that it has."""
    fake_mac(tmp_path / "mac", monkeypatch)
    site = released.wrong_in_graph_mode()
    shutil.copy(SAMPLES / "tfmacenv-guard.pth", site)
    shutil.copy(SAMPLES / "_tfmacenv_guard.py.txt", site / "_tfmacenv_guard.py")
    return site


def test_a_guard_sets_its_option(guarded):
    command = [".venv/bin/python", "-c", "import tensorflow; print(tensorflow.options)"]
    assert subprocess.check_output(command, text=True) == "{'use_plugin_optimizers': False}\n"


def test_a_guard_passes_verify(guarded):
    before = snapshot(guarded)
    done = run("verify --leak-seconds 0")
    assert (done.code, done.checks["guard"]) == (0, "pass")
    assert (done.result["guards"], snapshot(guarded)) == (["no-plugin-optimizers"], before)


def test_a_guard_is_seen_by_doctor(guarded):
    (check,) = [c for c in run("doctor --macos 14").result["checks"] if c["id"] == "guards"]
    assert check["guards"] == ["no-plugin-optimizers"]


def test_a_guard_can_be_removed(guarded):
    assert run("verify --remove-guards").result["removed"] == ["no-plugin-optimizers"]
    assert list(guarded.glob("*tfmacenv*")) == []
