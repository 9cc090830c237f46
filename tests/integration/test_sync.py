"""sync and bundle with real virtualenv, uv and pip, on small wheels from the loopback index."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest
from packaging.tags import sys_tags

from tests.support.cli import invoke
from tests.support.fake_mac import fake_mac
from tests.support.index import SmallIndex, make_project, make_wheel, tampered
from tests.support.team import lock, pins, run_fix, serve_here, serve_team
from tests.support.venvs import is_whole, snapshot, versions
from tfmacenv.environments.locate import find_environment
from tfmacenv.host.machine import host_target

VENV = Path(".venv")


@pytest.fixture
def here(index):
    return serve_here(index)


def sync(*flags):
    return invoke("sync", "--no-verify", "--json", *flags)


def test_the_venv_follows_the_lock_from_the_teammates_own_mirror(
    index, here, monkeypatch, tmp_path_factory
):
    lock(*here, "--with", "extra")
    mirror = SmallIndex()
    mirror.projects, index.fault = index.projects, 503
    mirror.add("extra", "2.0")
    mirror.use(monkeypatch, tmp_path_factory.mktemp("teammate"))
    assert sync("--check").code == 1
    assert (sync().result["changed"], versions(VENV)["extra"], is_whole(VENV)) == (
        True,
        "1.0",
        True,
    )

    before = snapshot(VENV)
    again = invoke("sync", "--json")
    assert (again.result["changed"], again.checks["import"]) == (False, "skipped")
    assert sync("--check").checks == {"lock": "pass"}

    lock("--forget", *here)
    assert sync("--check").result["drift"]["remove"] == ["extra 1.0"]
    assert snapshot(VENV) == before
    assert "to be removed: extra 1.0" in invoke("sync", "--no-verify").text
    assert "extra" not in versions(VENV)
    mirror.close()

    (find_environment(VENV).site_packages / "tensorflow/__init__.py").unlink()
    assert "lacks 1 of its files" in sync("--check").text


def test_a_newer_machine_takes_the_locked_wheel_and_not_its_own_best(index, here):
    best = next(tag.platform for tag in sys_tags() if not tag.platform.startswith("linux_"))
    index.add("native", "1.0", files={"native.py": "locked"})
    lock(*here, "--with", "native")
    index.add("native", "1.0", files={"native.py": "best"}, tag=f"py3-none-{best}")
    assert sync().code == 0
    assert (find_environment(VENV).site_packages / "native.py").read_text() == "locked"


def test_a_validation_that_was_interrupted_or_failed_is_not_forgotten(here, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    lock(*here)
    with monkeypatch.context() as patch:
        patch.setattr("tfmacenv.verify.validate.validate", interrupted)
        assert invoke("sync").code == 130
    for _ in range(2):  # the small wheel is no TensorFlow
        assert invoke("sync", "--json", "--leak-seconds", "0").checks["import"] == "fail"


def test_a_venv_that_is_not_ours_is_replaced_only_on_request(here):
    lock(*here)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    (find_environment(VENV).site_packages / "mine-1.0.dist-info").mkdir()
    before, refused = snapshot(VENV), sync()
    assert (refused.code, refused.result["drift"]["remove"]) == (2, ["mine 1.0"])
    assert invoke("create", "--lock", "pylock.toml", "--json").ids == ["venv-exists"]
    assert snapshot(VENV) == before
    assert run_fix(refused, "venv-exists", "--no-verify").code == 0
    assert is_whole(VENV)
    Path("notes").mkdir()
    Path("notes/thesis.txt").touch()
    assert sync("notes", "--yes").ids == ["not-a-venv"]


def test_the_offered_command_keeps_every_flag(here):
    lock(*here)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    refused = sync("--python", sys.executable, "--engine", "pip")
    words = shlex.split(refused.finding("venv-exists")["fix"][0])
    assert {"--no-verify", "--python", sys.executable, "--engine", "pip", "--yes"} <= set(words)
    assert run_fix(refused, "venv-exists").code == 0


@pytest.mark.parametrize("name", ["old-1.0-py3.9.egg-info/PKG-INFO", "old-1.0.egg-info"])
def test_a_package_that_setup_py_installed_is_a_difference(here, name):
    lock(*here)
    sync()
    info = find_environment(VENV).site_packages / name
    info.parent.mkdir(exist_ok=True)
    info.write_text("Metadata-Version: 1.1\nName: old\nVersion: 1.0\n")
    done = sync("--check")
    assert (done.code, done.result["drift"]["remove"]) == (1, ["old 1.0"])
    assert (sync().code, sync("--check").code) == (0, 0)


def test_create_takes_a_lock_on_an_odd_symlinked_path(here):
    lock(*here, "--format", "requirements")
    real = Path("caf\u00e9 [1] & co")
    real.mkdir()
    Path("link").symlink_to(real)
    create = ("create", "link/my env", "--lock", "requirements-lock.txt", "--no-verify")
    assert invoke(*create, "--with", "extra").code == 2
    assert (invoke(*create, "--dry-run").code, os.listdir(real)) == (0, [])
    assert invoke(*create).code == 0
    assert is_whole(real / "my env")


def test_a_machine_that_is_not_covered_is_told_the_command_that_adds_it(index, here):
    other = "linux-x86_64" if sys.platform == "darwin" else "macos-arm64"
    packages = invoke("resolve", "--json", *here[:4], "--macos", "15").result["packages"]
    for name in ("tensorflow", "tensorflow-cpu"):
        index.add(name, next(iter(packages.values())))
    lock(*here[:4], "--platform", other, "--with", "extra")
    refused = sync()
    assert (refused.code, refused.ids) == (3, ["not-covered"])
    assert run_fix(refused, "not-covered").code == 0
    assert (sync("--check").ids, pins("extra")) == (["venv-drift"], ["1.0", "1.0"])


@pytest.mark.skipif(sys.platform == "darwin", reason="it is a real Mac")
def test_a_mac_gets_its_own_wheels_if_it_is_new_enough(index, tmp_path_factory, monkeypatch):
    arch, tools = host_target().arch, tmp_path_factory.mktemp("mac")
    fake_mac(tools, monkeypatch, arch, "15.1")
    here = serve_here(index)
    index.add("native", "1.0", files={"mac.py": ""}, tag=f"py3-none-macosx_13_0_{arch}")
    lock(*here, "--with", "native", "--macos", "14")
    assert sync().result["target"]["platform"] == f"macos-{arch}"
    assert (find_environment(VENV).site_packages / "mac.py").exists()
    fake_mac(tools, monkeypatch, arch, "13.6")
    assert sync().finding("not-covered")["fix"] == ["tfmacenv lock --macos 13.6"]


def test_the_pip_engine_and_pip_sync_take_the_requirements_format(here):
    lock(*here, "--with", "extra", "-o", "all.txt")
    assert sync("--lock", "all.txt", "--engine", "pip").code == 0
    built, site = versions(VENV), find_environment(VENV).site_packages
    for gone in (site / "extra-1.0.dist-info", site / "pip"):
        shutil.rmtree(gone)
    (site / "pip").symlink_to(Path(pip.__file__).parent)  # pip-sync wants one as new as its own
    pip_sync = [sys.executable, "-m", "piptools", "sync", "all.txt"]
    subprocess.run([*pip_sync, "--python-executable", VENV / "bin/python"], check=True)
    assert versions(VENV) == built


@pytest.mark.parametrize("name", ["pylock.toml", "requirements-lock.txt"])
def test_a_bundle_installs_offline_and_a_tampered_wheel_is_refused(index, here, name, monkeypatch):
    direct = index.url.replace("simple/", f"files/direct/{index.add('direct', '1.0')}")
    lock(*here, "-o", name, "--with", f"direct @ {direct}")
    folder = Path("wheels, caf\u00e9 [1]")
    assert len(invoke("bundle", folder, "--json").result["fetched"]) == 4
    index.fault = 503
    index.requests.clear()
    monkeypatch.setenv("UV_NO_CACHE", "1")
    assert invoke("bundle", folder, "--json").result["fetched"] == []
    assert (sync("--wheelhouse", folder).code, is_whole(VENV), index.requests) == (0, True, [])

    index.fault = None
    lock("--with", "extra")
    assert sync("--wheelhouse", folder).ids == ["wheelhouse-incomplete"]
    filename, data = make_wheel("extra", "1.0")
    (folder / filename).write_bytes(tampered(data))
    before, refused = snapshot(VENV), sync("--wheelhouse", folder)
    assert (refused.code, refused.ids, snapshot(VENV)) == (4, ["hash-mismatch"], before)
    index.fault, index.fault_on = 503, "/files/"
    assert run_fix(refused, "hash-mismatch").code == 4
    assert (folder / filename).read_bytes() == tampered(data)
    index.fault = None
    mended = run_fix(refused, "hash-mismatch", "--json")
    (kept,) = mended.finding("files-set-aside")["evidence"]
    assert (mended.result["fetched"], Path(kept).read_bytes()) == ([filename], tampered(data))
    assert sync("--wheelhouse", folder).code == 0


def test_a_bundle_takes_the_wheels_for_the_oldest_macos_of_the_chosen_platform(index):
    serve_team(index)
    tags = ("macosx_11_0_arm64", "macosx_14_0_arm64", "macosx_10_9_x86_64", "manylinux1_x86_64")
    names = [index.add("native", "1.0", tag=f"py3-none-{tag}") for tag in tags]
    lock("--with", "native")
    done = invoke("bundle", "wheels", "--json", "--platform", "macos-arm64")
    assert [name for name in done.result["files"] if name.startswith("native")] == names[:1]
    assert list(done.checks) == ["plugin-links"]


@pytest.mark.parametrize(("name", "engine"), [("pylock.toml", "pip"), ("locked.txt", "uv")])
def test_an_editable_project_is_locked_with_what_it_requires(here, name, engine):
    project = Path("my lib")
    build = make_project(project, "lib", "0.1", ["extra"])
    lock(*here, "-o", name, "--engine", engine, "--with", "-e './my lib'")
    assert sync("--lock", name).code == 0
    assert (versions(VENV)["lib"], versions(VENV)["extra"]) == ("0.1", "1.0")
    assert sync("--lock", name).result["changed"] is False
    (project / "pyproject.toml").write_text(build + '[project]\ndependencies = ["more"]')
    assert sync("--lock", name).ids == ["lock-stale"]
