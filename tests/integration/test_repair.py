"""repair, on small environments that real pip has broken."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.in_place import (
    VENV,
    changes,
    contents,
    create,
    installed,
    on_linux,
    pip,
    run,
    serve,
    site,
)
from tests.support.mac_venv import mac_venv, scripted_tensorflow
from tests.support.other_locks import uv
from tests.support.site import install
from tests.support.stacks import add_module
from tests.support.team import run_fix
from tests.support.venvs import is_whole, versions
from tfmacenv.host.pythons import find_python

pytestmark = on_linux
index = pytest.fixture(serve, name="index")


@pytest.fixture(params=["ours", "foreign"])
def venv(index, request):
    """TensorFlow 2.18.1, with packages of the user's that are not the newest."""
    if request.param == "ours":
        create("--no-protect")
    else:
        python = find_python([(3, 11)], "x86_64").path
        subprocess.run([python, "-m", "venv", VENV], check=True)
    pip("install", "tensorflow-cpu==2.18.1", "tool", "helper==1.0", "other==1.0")
    return request.param


def repair(*flags, code=0):
    return run("repair", "--yes", *flags, code=code)


def faults(done):
    return [fault["id"] for fault in done.result["faults"]]


def two_owners():
    pip("install", "--no-deps", "tensorflow==2.15.1")


def shared_files_removed():
    two_owners()
    pip("uninstall", "--yes", "tensorflow")


def installed_twice():
    shutil.copytree(site() / "shared-2.0.dist-info", site() / "shared-1.0.dist-info")


@pytest.mark.parametrize(
    ("damage", "id"),
    [
        (lambda: pip("install", "shared==1.0"), "dependency-conflict"),
        (lambda: pip("uninstall", "--yes", "shared"), "missing-dependency"),
        (two_owners, "files-owned-twice"),
        (shared_files_removed, "missing-files"),
        (installed_twice, "files-owned-twice"),
        (lambda: shutil.rmtree(site() / "helper"), "missing-files"),
        (lambda: (site() / "helper-1.0.dist-info/RECORD").unlink(), "missing-files"),
    ],
)
def test_a_fault_is_mended_and_the_rest_stays(venv, damage, id):
    before = versions(VENV)
    damage()
    offered = [finding["fix"][0] for finding in invoke("doctor", "--json").json["findings"]]
    done = repair()
    assert id in faults(done)
    assert (done.checks["import"], versions(VENV), is_whole(VENV)) == ("pass", before, True)
    assert "tfmacenv repair .venv" in offered or damage is installed_twice
    assert (changes(repair()), invoke("doctor", "-q").code) == ({}, 0)


@pytest.mark.parametrize("engine", ["uv", "pip"])
def test_a_twin_goes_back_to_the_pair_that_it_was_built_with(index, engine):
    create("--no-protect", "--with", "tool")
    pip("install", "--upgrade", "tensorflow-cpu", "other==1.0")
    done = repair("--engine", engine)
    assert changes(done) == {"tensorflow-cpu": ("2.20.0", "2.18.1")}
    assert not (site() / "tensorflow/new.py").exists()
    assert not create("--with", "tool").result["changed"]


def test_a_sound_pair_stays_although_it_is_not_the_one_that_was_built(index):
    create("--no-protect")
    pip("install", "tensorflow-cpu==2.19.1")
    assert not repair().result["changed"]


def test_a_package_that_was_asked_for_comes_back(index):
    create("--with", "other<2")
    pip("uninstall", "--yes", "other")
    assert changes(repair()) == {"other": (None, "1.0")}


def test_a_companion_gets_the_version_for_this_tensorflow(venv, index):
    for minor in ("2.18", "2.20"):
        add_module(index, "tf-keras", f"{minor}.0", requires=[f"tensorflow-cpu=={minor}.*"])
    pip("install", "--no-deps", "tf-keras")
    assert changes(repair()) == {"tf-keras": ("2.20.0", "2.18.0")}


def test_a_package_that_does_not_import_is_cured(venv, index):
    add_module(index, "dated", "1.0", "from base import old", ["base", "tensorflow-cpu"])
    add_module(index, "base", "1.0", "old = 1", date="2025-01-01")
    add_module(index, "base", "2.0", date="2026-01-01")
    pip("install", "dated")
    done = repair()
    assert (faults(done), changes(done)) == (["package-broken"], {"base": ("2.0", "1.0")})


def test_a_failure_restores_everything_and_offers_to_mend_the_rest(venv, index):
    add_module(index, "hopeless", "1.0", "raise ValueError('no')", ["tensorflow-cpu"])
    pip("install", "hopeless", "--no-deps")
    pip("install", "shared==1.0")
    before = contents()
    done = repair(code=1)
    assert contents() == before
    assert run_fix(done, "package-broken").code == 0
    assert installed("shared", "hopeless") == ["2.0", "1.0"]


def test_a_package_that_no_stack_allows_is_named(index):
    create("--no-protect")
    add_module(index, "newer", "1.0", requires=["tensorflow-cpu>=2.20"])
    pip("install", "newer")
    done = repair(code=4)
    assert "--ignore newer" in done.json["findings"][0]["fix"][0]
    assert run_fix(done, done.ids[0]).code == 0
    assert installed("tensorflow-cpu", "newer") == ["2.18.1", "1.0"]


def test_nothing_changes_without_consent_or_before_all_is_fetched(venv, index):
    two_owners()
    pip("install", "shared==1.0")
    before = contents()
    planned = changes(run("repair", "--dry-run"))
    assert planned["shared"] == ("1.0", "2.0")
    assert changes(run("repair", code=2)) == planned
    assert "shared" in invoke("repair").stdout
    index.fault, index.fault_on = 503, "/files/shared/"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_NO_CACHE", "1")
        repair(code=4)
    assert contents() == before


def test_a_file_of_the_users_that_is_in_the_way_is_set_aside(venv):
    pip("uninstall", "--yes", "shared")
    (site() / "small_shared").mkdir()
    (site() / "small_shared/__init__.py").write_text("mine = 1")
    assert "files-set-aside" in repair().ids
    assert [path.read_text() for path in Path("venv-kept").rglob("*.py")] == ["mine = 1"]


def test_a_missing_guard_is_installed(index):
    source = scripted_tensorflow(wrong=["dense-relu"])
    index.add("tensorflow-cpu", "2.18.1", files={"tensorflow/__init__.py": source})
    create()
    (site() / "tensorflow-plugins").mkdir()
    (site() / "tensorflow-plugins/libstandin.so").write_bytes(Path(sys.executable).read_bytes())
    offered = run("verify", code=1).finding("gpu-wrong-results")["fix"]
    assert "tfmacenv repair .venv" in offered
    done = repair()
    assert (faults(done), changes(done)) == (["gpu-wrong-results"], {})
    assert done.result["guards"] == ["no-plugin-optimizers"]


def conda_prefix(*owned):
    """Synthetic: the venv, with records that say that conda installed some of its packages."""
    (VENV / "conda-meta").mkdir()
    for name in owned:
        info = next(site().glob(f"{name}-*.dist-info"))
        record = {"name": f"py-{name}", "files": [f"{info.relative_to(VENV)}/METADATA"]}
        (VENV / f"conda-meta/py-{name}.json").write_text(json.dumps(record))


@pytest.mark.parametrize("venv", ["foreign"], indirect=True)
def test_what_conda_installed_is_left_to_conda(venv):
    pip("install", "shared==1.0")
    shutil.rmtree(site() / "helper")
    conda_prefix("shared")
    done = repair(code=1)
    assert (changes(done), installed("shared")) == ({"helper": ("1.0", "1.0")}, ["1.0"])
    command = done.finding("conda-package")["fix"][0]
    assert command.endswith(f"install --prefix {VENV.absolute()} py-shared=2.0")
    assert done.checks["import"] == "skipped"


def test_a_python_that_is_not_an_environment_is_never_touched(index):
    python = find_python([(3, 11)], "x86_64").path
    done = run("repair", os.path.realpath(python), "--dry-run", code=2)
    assert done.ids == ["system-python"]


MAC = ("--macos", "15", "--hardware", "arm64")


@pytest.mark.parametrize(
    ("installed", "flags", "planned"),
    [
        (("2.20.0", "1.2.0"), (), {"tensorflow": ("2.20.0", "2.19.1")}),
        (("2.18.1", "1.1.0"), (), {"tensorflow-metal": ("1.1.0", "1.2.0")}),
        (("2.18.1", None), ("--require-gpu",), {"tensorflow-metal": (None, "1.2.0")}),
        (("2.20.0", None), (), {}),
    ],
)
def test_a_macs_pair_gets_the_nearest_that_loads(index, installed, flags, planned):
    site = mac_venv("mac", *installed)
    install(site, "shared", "2.0")
    assert changes(run("repair", "mac", "--dry-run", *MAC, *flags)) == planned


@pytest.mark.parametrize(
    ("more", "id"),
    [({"python": "3.13"}, "python-too-new"), ({"arch": "x86_64"}, "rosetta-python")],
)
def test_where_it_cannot_be_mended_a_new_venv_carries_the_packages(index, more, id):
    site = mac_venv("mac", "2.20.0", **more)
    install(site, "tool", "1.0", requires=["helper"])
    install(site, "helper", "1.0")
    install(site, "unpublished", "1.0")
    done = run("repair", "mac", *MAC, code=3)
    words = shlex.split(done.finding(id)["fix"][0])
    assert (words[:3], words[-2:]) == (["tfmacenv", "create", ".venv"], ["--with", "tool"])
    assert "without unpublished" in invoke("repair", "mac", *MAC).text
    assert "tfmacenv repair" not in invoke("doctor", "mac", *MAC).text


def test_a_package_that_moves_stays_current_although_its_dependencies_then_move(venv, index):
    needs = {"1.0": [], "4.0": ["helper>=2"], "5.0": ["helper<2", "shared<2"]}
    for version, requires in needs.items():
        add_module(index, "models", version, requires=requires, date=f"202{version[0]}-01-01")
    pip("install", "models")
    assert changes(repair()) == {
        "shared": ("1.0", "2.0"),
        "models": ("5.0", "4.0"),
        "helper": ("1.0", "2.0"),
    }


def test_a_rule_is_not_given_up_for_a_newer_dependency(venv, index):
    for version, year in (("1.0", 2020), ("2.0", 2025), ("3.0", 2026)):
        add_module(index, "tokenizers", version, date=f"{year}-06-01")
    for version, needs in (("4.54.1", "1.0"), ("4.57.0", "2.0"), ("5.0", "3.0")):
        add_module(index, "transformers", version, requires=[f"tokenizers=={needs}"])
    add_module(index, "tf-keras", "2.18.0")
    pip("install", "transformers")
    assert changes(repair())["transformers"] == ("5.0", "4.54.1")


def test_a_dependency_that_is_no_longer_needed_is_left_as_it_is(venv, index):
    add_module(index, "core", "0.1")
    add_module(index, "core", "2.0", requires=["shared<2"])
    add_module(index, "schema", "1.0")
    add_module(index, "schema", "2.0", requires=["core>=2"])
    pip("install", "schema")
    assert changes(repair()) == {"shared": ("1.0", "2.0"), "schema": ("2.0", "1.0")}


def test_a_failed_import_behind_another_fault_is_cured_too(venv, index):
    add_module(index, "dated", "1.0", "from base import old", ["base", "tensorflow-cpu"])
    add_module(index, "base", "1.0", "old = 1", date="2025-01-01")
    add_module(index, "base", "2.0", date="2026-01-01")
    pip("install", "dated")
    pip("install", "shared==1.0")
    assert changes(repair()) == {"base": ("2.0", "1.0"), "shared": ("1.0", "2.0")}


def test_a_lock_that_would_undo_the_repair_is_named(venv):
    pip("install", "shared==1.0")
    uv({"tensorflow-cpu": "2.18.1", "shared": "1.0"})
    finding = repair().finding("lock-undoes-repair")
    assert ("shared 1.0" in finding["summary"], finding["fix"][1]) == (True, "uv lock")
