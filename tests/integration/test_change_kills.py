"""add and repair, stopped at random moments."""

import random
import signal
import time

import pytest

from tests.support.cli import invoke
from tests.support.in_place import (
    HERE,
    PROJECT,
    QUICK,
    VENV,
    contents,
    create,
    installed,
    on_linux,
    pip,
    run,
    serve,
    site,
)
from tests.support.stacks import add_module
from tests.support.team import lock
from tests.support.venvs import is_whole, start, survivors, versions

pytestmark = on_linux
index = pytest.fixture(serve, name="index")


KILLS = 20


@pytest.fixture
def project(index):
    """Packages with enough files that a kill may fall among the renames."""
    for version in ("1.0", "2.0"):
        files = {f"large/part_{n}/module_{m}.py": version for n in range(30) for m in range(30)}
        index.add("large", version, files={**files, f"large/only_{version[0]}.py": ""})
    index.add("shared", "1.0", files={f"small_shared/{n}.py": "" for n in range(900)})
    PROJECT.write_text('requirements = ["large<2"]  # ours\n')
    lock(*HERE)
    create()
    run("repair", "--no-protect")
    pip("install", "other==1.0")
    (VENV / "notes.txt").write_text("mine")


def stop_at_random(command, chance, number=signal.SIGKILL):
    """Stop it a random time after its journal appears, or after its first rename."""
    child = start(*command, *QUICK)
    pattern, most = chance.choice([(".tfmacenv-change", 1.0), (".tfmacenv-change/*/old", 0.06)])
    while child.poll() is None and not any(VENV.glob(pattern)):
        time.sleep(0.002)
    time.sleep(chance.uniform(0, most))
    child.send_signal(number)
    child.communicate()
    assert not survivors(child)
    return child.returncode


def without_record(files):
    """It has the time of day in it."""
    return {path: data for path, data in files.items() if not path.endswith("tfmacenv.json")}


def undo_by_next_run():
    """Any command that changes the venv undoes the killed one first, even if it then fails."""
    was_killed = (VENV / ".tfmacenv-change").exists()
    if was_killed:
        assert "incomplete-install" in invoke("doctor", "--json").ids
    run("remove", "absent", code=2)
    return was_killed


def test_killing_add_loses_nothing(project):
    chance, undone = random.Random(1), 0
    run("add", "large>=2")
    after = without_record(contents())
    for _ in range(KILLS):
        run("add", "large<2")
        before = contents()
        stop_at_random(("add", "large>=2"), chance)
        if undo_by_next_run():
            undone += 1
            assert contents() == before
        else:
            assert without_record(contents()) == after
    assert undone > KILLS / 4


def break_it():
    pip("install", "--no-deps", "--no-compile", "tensorflow-cpu==2.20.0", "shared==1.0")


def test_killing_repair_loses_nothing(project):
    chance, undone, healthy = random.Random(2), 0, versions(VENV)
    break_it()
    before = contents()
    for _ in range(KILLS):
        stop_at_random(("repair", "--yes"), chance)
        if undo_by_next_run():
            undone += 1
            assert contents() == before
        else:
            assert (versions(VENV), is_whole(VENV)) == (healthy, True)
            break_it()
            before = contents()
    run("repair", "--yes")
    assert (versions(VENV), (VENV / "notes.txt").read_text()) == (healthy, "mine")
    assert undone > KILLS / 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_restores_at_once(project, index, number):
    add_module(index, "slow", "1.0", "import time; time.sleep(60)", ["other>=2"])
    before = contents()
    child = start("add", "slow")
    while child.poll() is None and not (site() / "slow-1.0.dist-info").exists():
        time.sleep(0.01)
    child.send_signal(number)
    child.communicate()
    assert (child.returncode, survivors(child)) == (130, [])
    assert contents() == before


def test_what_the_user_does_after_a_kill_is_kept(project, index):
    add_module(index, "slow", "1.0", "import time; time.sleep(60)", ["other>=2"])
    add_module(index, "other", "3.0")
    child = start("add", "slow")
    while child.poll() is None and not (site() / "slow-1.0.dist-info").exists():
        time.sleep(0.01)
    child.kill()
    child.communicate()
    pip("install", "--no-deps", "other==2.0")
    PROJECT.write_text('requirements = ["large<2", "plain"]\n')
    assert undo_by_next_run()
    assert (installed("slow", "other"), is_whole(VENV)) == ([None, "2.0"], True)
    assert PROJECT.read_text() == 'requirements = ["large<2", "plain"]\n'
