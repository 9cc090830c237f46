"""A crash before each file operation of a replacement, and the recovery after it."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

from tests.support.site import install
from tests.support.user_files import SITE, found, plant
from tfmacenv.environments.transaction import VenvTransaction

FILES = ("pyvenv.cfg", f"{SITE}/pkg/a.py", f"{SITE}/pkg/b.py", "share/pkg.txt")
MINE = (".env", "share/model.keras", "runs/1/log", f"{SITE}/mylib.py", f"{SITE}/pkg/patch.py")


def fill(venv, text):
    (venv / "pyvenv.cfg").write_text(text)
    info = venv / SITE / "pkg-1.dist-info"
    for folder in (info, venv / SITE / "pkg", venv / "share"):
        folder.mkdir(parents=True, exist_ok=True)
    listed = ("pkg/a.py", "pkg/b.py", "../../../share/pkg.txt", "pkg-1.dist-info/RECORD")
    (info / "RECORD").write_text("".join(f"{path},,\n" for path in listed))
    for name in FILES:
        (venv / name).write_text(text)


def old_venv(path):
    path.mkdir(parents=True)
    fill(path, "old")
    return plant(path, MINE)


def dies_at(step, action):
    """Run it in a forked child, which ends without any cleaning up, as under kill -9."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps = itertools.count()

    def dying(operation):
        return lambda *a, **k: os._exit(9) if next(steps) == step else operation(*a, **k)

    for name in ("rename", "unlink", "rmdir", "mkdir", "open"):
        setattr(os, name, dying(getattr(os, name)))
    try:
        action()
    finally:
        os._exit(0)


def replace(slot, fails=False):
    with slot.locked(print), slot.replacing():
        fill(slot.path, "new")
        if fails:
            raise KeyboardInterrupt


def settle(slot):
    with slot.locked(print):
        pass


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fails", [False, True])
def test_the_next_run_finds_one_whole_venv_and_every_file_of_the_users(tmp_path, fails):
    outcomes = set()
    for step in itertools.count():
        slot = VenvTransaction(tmp_path / str(step) / "venv")
        mine = old_venv(slot.path)
        died = dies_at(step, lambda slot=slot: replace(slot, fails))
        assert found(slot.path, mine).keys() == mine.keys()
        dies_at(step % 9, lambda slot=slot: settle(slot))
        settle(slot)
        (outcome,) = {Path(slot.path, name).read_text() for name in FILES}
        outcomes.add(outcome)
        places = found(slot.path, mine)
        assert {path: place == "venv" for path, place in places.items()} == {
            path: outcome == "old" or SITE not in path for path in mine
        }
        assert set(os.listdir(slot.path.parent)) - {"venv-kept", "venv-kept-2"} <= set(
            places.values()
        )
        beside = [p for p in slot.path.parent.glob("venv-kept*/**/*") if p.is_file()]
        beside = [p for p in beside if p.name != ".gitignore"]
        assert len(beside) == (0 if outcome == "old" else 2)
        if not died:
            break
    assert outcomes == ({"old"} if fails else {"old", "new"})


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_kill_an_installers_loose_files_go_and_later_ones_stay(tmp_path):
    def killed_while_installing():
        with slot.locked(print), slot.replacing():
            plant(slot.path, [f"{SITE}/half/unlisted.py"])
            os._exit(9)

    slot = VenvTransaction(tmp_path / "venv")
    assert dies_at(-1, killed_while_installing)
    mark = slot.path / "tfmacenv-unfinished"
    while not mark.read_text():
        continue
    Path("clock").touch()
    while Path("clock").stat().st_mtime <= mark.stat().st_mtime:
        Path("clock").touch()
    mine = plant(slot.path, [".env", f"{SITE}/half/mine.py"])
    settle(slot)
    assert found(slot.path, mine) == dict.fromkeys(mine, "venv-kept")
    assert (os.listdir(slot.path), list(tmp_path.rglob("unlisted.py"))) == ([], [])


def test_after_a_power_cut_no_unlisted_file_is_deleted(tmp_path):
    slot = VenvTransaction(tmp_path / "venv")
    mine = old_venv(slot.path)
    (slot.path / "tfmacenv-unfinished").touch()
    settle(slot)
    assert found(slot.path, mine) == dict.fromkeys(mine, "venv-kept")


@pytest.mark.parametrize("role", ["old", "trash"])
def test_files_in_the_first_releases_hidden_folders_are_saved(tmp_path, role):
    slot = VenvTransaction(tmp_path / "venv")
    mine = old_venv(tmp_path / f".venv.tfmacenv-{role}")
    slot.path.mkdir()
    fill(slot.path, "new")
    settle(slot)
    assert found(slot.path, mine).keys() == mine.keys()
    assert sorted(os.listdir()) == ["venv", "venv-kept"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_venv_that_the_user_made_after_a_kill_is_not_overwritten(tmp_path):
    def killed():
        with slot.locked(print), slot.replacing():
            os._exit(9)

    slot = VenvTransaction(tmp_path / "venv")
    mine = old_venv(slot.path)
    dies_at(-1, killed)
    shutil.rmtree(slot.path)
    install(slot.path / SITE, "theirs", "1")
    later = plant(slot.path, ["pyvenv.cfg", ".env"])
    settle(slot)
    assert found(slot.path, later) == dict.fromkeys(later, "venv")
    assert found(slot.path, mine)[".env"] == "venv-kept"
