"""No command that replaces a venv loses a file of the user's."""

import os
import random
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, Outcome, invoke
from tests.support.team import LOCK, lock, serve_here
from tests.support.user_files import found, plant
from tests.support.venvs import STACK, is_whole, serve_stack, start, survivors
from tfmacenv.environments.locate import find_environment

VENV = Path(".venv")
QUICK = ("--no-verify", "--json")
CREATE = ("create", *STACK, *QUICK)
NAMES = ("model", ".env", "caf\u00e9 1", "it's", "-r", "README", "__init__", "activate_x", "lib")
SUFFIXES = ("", ".py", ".npy", ".sh", ".md", ".keras", ".txt", ".so", ".json", ".pth.txt", ".tmp")


@pytest.fixture
def site(index):
    """The site-packages of a venv that create built."""
    serve_stack(index)
    assert invoke(*CREATE).code == 0
    return find_environment(VENV).site_packages.relative_to(VENV)


def damage():
    (find_environment(VENV).site_packages / "tensorflow/__init__.py").unlink(missing_ok=True)


def random_paths(dice, count):
    """New paths under any of the venv's folders, up to three new folders deep."""
    folders = sorted(p for p in VENV.rglob("*") if p.is_dir() and not p.is_symlink())
    folders = [f for f in folders if "pip" not in f.parts] + [VENV] * 8
    for number in range(count):
        deeper = (f"{dice.choice(NAMES)} {dice.randrange(3)}" for _ in range(dice.randrange(4)))
        name = f"{dice.choice(NAMES)}{dice.random():.6f}{number}{dice.choice(SUFFIXES)}"
        yield str(dice.choice(folders).joinpath(*deeper, name).relative_to(VENV))


REPLACING = {
    "create --force": (*CREATE, "--force"),
    "create on a damaged venv": CREATE,
    "create --lock": ("create", "--lock", LOCK, "--force", *QUICK),
    "sync": ("sync", *QUICK),
    "sync --yes on another tool's venv": ("sync", "--yes", *QUICK),
}


@pytest.mark.parametrize("name", REPLACING)
def test_random_files_survive_each_replacement_with_and_without_a_kill(index, name):
    command, dice, mine = REPLACING[name], random.Random(name), {}
    serve_stack(index)
    lock(*serve_here(index))
    if "--yes" in command:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    else:
        assert invoke(*CREATE).code == 0
    duration = 0
    for killed in (False, True, True, True, True):
        mine |= plant(VENV, random_paths(dice, 25))
        damage()
        if "--yes" in command:
            (VENV / "tfmacenv.json").unlink(missing_ok=True)
        began, child = time.monotonic(), start(*command)
        if killed:
            time.sleep(dice.uniform(0.3, 1) * duration)
            child.kill()
        output = child.communicate(timeout=120)
        if killed:
            assert survivors(child) == []
            assert found(VENV, mine).keys() == mine.keys()
            done = invoke(*command)
        else:
            duration, done = time.monotonic() - began, Outcome(child.returncode, *output)
            assert {"files-carried", "files-set-aside"} <= set(done.ids)
        assert (done.code, is_whole(VENV)) == (0, True), done.text
        assert found(VENV, mine).keys() == mine.keys()
        kept = [path for path in Path().glob("venv-kept*/**/*") if path.is_file()]
        assert {str(Path(*path.parts[1:])) for path in kept} <= {*mine, ".gitignore"}
        assert [n for n in sorted(os.listdir()) if "-kept" not in n] == [".venv", LOCK.name]


def test_sync_carries_the_files_at_the_top_and_says_so(index):
    lock(*serve_here(index))
    assert invoke("sync", *QUICK).code == 0
    mine = plant(VENV, [".env", "notes.md", "train.sh", "weights.npy"])
    (VENV / "train.sh").chmod(0o750)
    (VENV / "data").symlink_to("/somewhere")
    lock("--with", "extra")
    done = invoke("sync", *QUICK)
    assert (done.code, found(VENV, mine)) == (0, dict.fromkeys(mine, ".venv"))
    assert set(done.finding("files-carried")["evidence"]) == {*mine, "data"}
    assert (VENV / "train.sh").stat().st_mode & 0o777 == 0o750
    assert (os.readlink(VENV / "data"), sorted(os.listdir())) == (
        "/somewhere",
        [".venv", LOCK.name],
    )


@pytest.mark.parametrize("more", [(), (".gitignore", ".git/HEAD", "train.py"), (".git/HEAD",)])
def test_a_project_that_is_also_a_venv_keeps_every_file_in_its_place(index, more):
    serve_stack(index)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "proj"], check=True)
    Path("proj/.gitignore").unlink(missing_ok=True)
    mine = plant("proj", ["lib/model.py", "bin/train.py", "etc/config.toml", "README.md", *more])
    assert invoke(*CREATE, "proj", "--force").code == 0
    assert (found("proj", mine), os.listdir()) == (dict.fromkeys(mine, "proj"), ["proj"])
    assert Path("proj/.gitignore").exists() == (more != (".git/HEAD",))


def test_rebuilding_a_damaged_venv_keeps_importable_files_beside_it(site):
    mine = plant(VENV, [f"{site}/mylib.py", f"{site}/mine.egg-link", "share/model.keras"])
    damage()
    done = invoke(*CREATE)
    assert (done.code, list(found(VENV, mine).values())) == (0, ["venv-kept"] * 2 + [".venv"])
    assert "now in venv-kept" in done.finding("files-set-aside")["summary"]


def test_git_ignores_what_is_set_aside_as_it_did_in_the_venv(site):
    mine = plant(VENV, [f"{site}/keys.py"])
    subprocess.run(["git", "init", "-q"], check=True)
    assert invoke(*CREATE, "--force").code == 0
    assert found(VENV, mine) == dict.fromkeys(mine, "venv-kept")
    assert b"venv-kept" not in subprocess.check_output(["git", "status", "--short"])


@pytest.mark.parametrize("flag", ["--lock", "-r"])
def test_the_same_command_works_after_a_kill_that_moved_its_input(index, monkeypatch, flag):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "proj"], check=True)
    name = f"proj/{LOCK}" if flag == "--lock" else "proj/requirements.txt"
    Path("proj/requirements.txt").write_text("extra\n")
    lock(*serve_here(index), "-o", f"proj/{LOCK}")
    words = ("sync", "--yes", *QUICK) if flag == "--lock" else (*CREATE, "--force")
    index.fault, index.fault_on = "stall", "/files/shared"
    index.fault_when = Path("tfmacenv-old-proj").exists  # resolving reads the wheel earlier
    child = start(*words, "proj", flag, name)
    assert index.reached.wait(60)
    child.kill()
    child.communicate(timeout=60)
    assert (survivors(child), os.path.exists(name)) == ([], False)
    index.fault = None
    assert invoke(*words, "proj", flag, name).code == 0
    assert (os.path.exists(name), os.listdir()) == (True, ["proj"])


def test_a_file_whose_place_a_new_package_takes_is_kept_beside_earlier_ones(index, site):
    index.add("tool", "1.0", files={"tool-1.0.data/data/share/notes.txt": "theirs"})
    earlier, mine = plant("venv-kept", ["share/notes.txt"]), plant(VENV, ["share/notes.txt"])
    assert invoke(*CREATE, "--force", "--with", "tool").code == 0
    assert (VENV / "share/notes.txt").read_text() == "theirs"
    places = [found(VENV, files)["share/notes.txt"] for files in (earlier, mine)]
    assert places == ["venv-kept", "venv-kept-2"]


def test_an_interrupted_validation_still_says_where_the_files_went(site, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    plant(VENV, [f"{site}/mylib.py"])
    monkeypatch.setattr("tfmacenv.verify.validate.validate", interrupted)
    assert invoke("create", *STACK, "--force", "--json").ids == ["interrupted", "files-set-aside"]


def test_a_file_written_during_a_build_that_fails_is_kept(index, site, monkeypatch):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    index.fault, index.fault_on = "stall", "/files/absl-py"
    child = start(*CREATE, "--force")
    assert index.reached.wait(60)
    mine = plant(VENV, ["runs/checkpoint"])
    child.terminate()
    assert "files-set-aside" in child.communicate(timeout=60)[0]
    assert (found(VENV, mine).keys(), is_whole(VENV)) == (mine.keys(), True)


def test_a_venv_that_holds_a_project_to_install_is_left_alone(site):
    mine = plant(VENV, ["src/lib/setup.py"])
    done = invoke(*CREATE, "--force", "--with", "-e .venv/src/lib")
    assert (done.code, done.ids, found(VENV, mine).keys()) == (2, ["not-a-venv"], mine.keys())


@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root on Linux")
@pytest.mark.parametrize("listed", [True, False], ids=["a package", "loose files"])
def test_another_users_folder_is_named_once_and_blocks_nothing(site, listed):
    def as_a_user():
        powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        argv = [*powerless, *COMMAND, *CREATE, "--force"]
        done = subprocess.run(argv, capture_output=True, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    folder = f"{site}/{'tensorflow' if listed else 'theirs'}"
    theirs = plant(VENV, [] if listed else [f"{folder}/a.py"])
    os.chown(VENV / folder, 12345, 12345)
    first, second = as_a_user(), as_a_user()
    assert (first.code, second.code, "leftover" in second.ids) == (0, 0, False)
    assert found(VENV, theirs) == dict.fromkeys(theirs, "venv-leftover")
    assert len([path for path in Path("venv-leftover").rglob("*") if path.is_file()]) == 1
    sudo, *remove = shlex.split(first.finding("leftover")["fix"][0])
    subprocess.run(remove, check=True)
    assert (sudo, os.listdir()) == ("sudo", [".venv"])


def test_old_logs_are_pruned_without_the_users_own(site):
    mine = plant(os.environ["TFMACENV_CACHE_DIR"], [f"logs/{n}.log" for n in range(40)])
    invoke(*CREATE)
    assert found(os.environ["TFMACENV_CACHE_DIR"], mine).keys() == mine.keys()
