"""lock beside the files of other tools."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.readers import write
from tests.support.team import LOCK, lock, pins, run_fix, serve_team

ARM = ("--platform", "macos-arm64")
FOREIGN = 'lock-version = "1.0"\n[[packages]]\nname = "extra"\nversion = "1.0"\n'


@pytest.fixture(autouse=True)
def team(index):
    serve_team(index)


def test_a_bare_lock_offers_the_file_that_it_left_out():
    write("Pipfile", '[packages]\nextra = "*"')
    done = lock(*ARM)
    assert pins("extra") == [None]
    assert run_fix(done, "requirements-not-read").code == 0
    assert pins("extra") == ["1.0"]
    assert "requirements-not-read" not in lock().ids


def test_a_lock_remembers_its_groups_and_follows_the_projects_pythons():
    text = '[project]\nrequires-python = "{}"\n[dependency-groups]\ndev = ["extra"]'
    write("pyproject.toml", text.format(">=3.9"))
    lock(*ARM, "-r", "pyproject.toml", "--group", "dev")
    assert (lock().result["changed"], pins("extra")) == (False, ["1.0"])
    write("pyproject.toml", text.format(">=3.10"))
    assert invoke("lock", "--check").code == 0
    write("pyproject.toml", text.format("<3.11"))
    stale = invoke("lock", "--check", "--json").finding("lock-stale")
    assert stale["evidence"] == ["Python 3.12 does not meet <3.11"]


@pytest.mark.parametrize("flags", [(), ("-r", LOCK), ("-r", LOCK, "--force"), ("-r", ".")])
def test_another_tools_pylock_is_kept_and_the_offer_works(flags):
    write(LOCK, FOREIGN)
    done = invoke("lock", "--json", *ARM, *flags)
    assert done.code == 2
    assert invoke(*shlex.split(done.json["findings"][0]["fix"][-1])[1:]).code == 0
    assert (LOCK.read_text(), pins("extra", Path("pylock.team.toml"))) == (FOREIGN, ["1.0"])
