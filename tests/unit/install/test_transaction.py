"""A crash before each file operation of a replacement, and the recovery after it."""

import itertools
import os
from pathlib import Path

import pytest

from tfmacenv.findings import silent
from tfmacenv.install.transaction import Slot

FILES = ("pyvenv.cfg", "lib/a", "lib/b")


def fill(venv, text):
    (venv / "lib").mkdir(parents=True)
    for name in FILES:
        (venv / name).write_text(text)


def replace_and_die_at(step, slot, fails):
    """In a forked child, which ends without any cleaning up, as under kill -9."""
    steps = itertools.count()

    def dying(operation):
        return lambda *a, **k: os._exit(9) if next(steps) == step else operation(*a, **k)

    for name in ("rename", "unlink", "rmdir", "mkdir", "open"):
        setattr(os, name, dying(getattr(os, name)))
    try:
        with slot.held(silent), slot.replacing():
            fill(slot.path, "new")
            if fails:
                raise KeyboardInterrupt
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fails", [False, True])
def test_the_next_run_finds_the_old_venv_whole_or_the_new_one(tmp_path, fails):
    outcomes = set()
    for step in itertools.count():
        slot = Slot(tmp_path / str(step) / "venv")
        fill(slot.path, "old")
        if (child := os.fork()) == 0:
            replace_and_die_at(step, slot, fails)
        finished = os.waitpid(child, 0)[1] == 0
        with slot.held(silent):
            pass
        (outcome,) = {Path(slot.path, name).read_text() for name in FILES}
        outcomes.add(outcome)
        assert os.listdir(slot.path.parent) == ["venv"]
        assert sorted(os.listdir(slot.path)) == ["lib", "pyvenv.cfg"]
        if finished:
            break
    assert outcomes == ({"old"} if fails else {"old", "new"})
