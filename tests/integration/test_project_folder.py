"""What create and resolve take from the project's folder: its settings, its lock, and no more."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.site import install
from tests.support.team import PYTHON, lock, run_fix, serve_here, serve_team
from tests.support.venvs import serve_stack, versions
from tfmacenv.environments.locate import find_environment
from tfmacenv.host.machine import host_target
from tfmacenv.matrix.pair import DISTRIBUTIONS

VENV = Path(".venv")
CPU = ("--profile", "cpu", "--python", PYTHON)
needs_stable = pytest.mark.skipif(sys.version_info >= (3, 13), reason="stable ends at Python 3.12")


def create(*flags):
    return invoke("create", "--no-verify", "--json", *flags)


@pytest.fixture
def locked(index):
    """A current lock with `extra` 1.0, and an index that has moved on to 2.0."""
    lock(*serve_here(index), "--with", "extra")
    index.add("extra", "2.0")


def test_create_builds_what_the_project_file_asks_for(index):
    serve_here(index)
    Path("tfmacenv.toml").write_text(f'profile = "cpu"\npython = "{PYTHON}"\nwith = "extra"')
    done = create()
    assert (done.code, done.result["profile"], versions(VENV)["extra"]) == (0, "cpu", "1.0")
    assert "tfmacenv.toml" in done.finding("project-file-used")["summary"]


def test_a_bare_create_installs_the_pins_of_a_current_lock(locked):
    done = create()
    assert (done.code, versions(VENV)["extra"], "lock-used" in done.ids) == (0, "1.0", True)
    assert invoke("sync", "--check").code == 0
    assert create().result["changed"] is False


def test_beside_a_lock_create_keeps_its_json_keys(locked):
    without_lock = create("--dry-run", *CPU).result
    result = create("--dry-run").result
    assert without_lock.keys() <= result.keys()
    assert (result["action"], result["pins"]["extra"]) == ("create", "1.0")
    assert invoke("resolve", "--json").result["pins"] == result["pins"]


def test_flags_that_choose_packages_leave_the_lock_out(locked):
    done = create(*CPU, "--with", "extra")
    assert (versions(VENV)["extra"], "lock-used" in done.ids) == ("2.0", False)


def test_a_venv_from_before_the_lock_moves_to_its_pins(locked):
    create(*CPU, "--with", "extra")
    done = create()
    assert (done.code, "venv-rebuilt" in done.ids, versions(VENV)["extra"]) == (0, True, "1.0")


def test_a_bare_create_does_not_remove_what_the_user_installed(locked):
    create()
    install(find_environment(VENV).site_packages, "mine", "1.0")
    done = create()
    assert (done.code, done.ids[0], "mine" in versions(VENV)) == (2, "venv-exists", True)
    assert done.finding("venv-exists")["fix"] == ["tfmacenv sync --no-verify"]


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        (lambda: Path("tfmacenv.toml").write_text('with = "shared"'), (), "out of date"),
        (lambda: Path("pylock.toml").write_text("[[["), (), "damaged"),
        (lambda: None, ("--macos", "15"), "does not cover macos-arm64"),
        (lambda: None, ("--kernel",), "needs ipykernel"),
    ],
)
def test_a_lock_that_cannot_be_used_is_named_with_the_reason(locked, index, change, flags, reason):
    serve_stack(index, *CPU, "--macos", "15")
    index.add("ipykernel", "1.0")
    change()
    done = create("--dry-run", *flags)
    assert (done.code, "lock" in done.result) == (0, False)
    assert reason in done.finding("lock-not-used")["summary"]


@pytest.mark.parametrize(("python", "can_be_added"), [("3.12", True), ("3.13", False)])
def test_on_a_python_that_the_lock_lacks_its_own_is_offered(index, python, can_be_added):
    serve_team(index)
    lock("--with", "extra")
    add = [f"tfmacenv lock --python 3.10 --python {python}"] * can_be_added
    done = create("--dry-run", "--macos", "15", "--python", python)
    use = "tfmacenv create --python 3.10 --no-verify"
    assert done.finding("lock-not-used")["fix"] == [*add, use]
    done = invoke("sync", "--python", python, "--json")
    assert done.finding("not-covered")["fix"][-1] == "tfmacenv sync --python 3.10"


@pytest.mark.parametrize("mac", ["--arch arm64 --python 3.13", "--arch x86_64 --python 3.12"])
def test_a_refused_python_is_answered_first_with_the_lock(index, mac):
    serve_team(index)
    lock("--with", "extra")
    serve_stack(index, "--profile", "cpu", "--macos", "14", *mac.split())
    first, *rest = create("--dry-run", "--macos", "14", *mac.split()).json["findings"][0]["fix"]
    assert first == "tfmacenv create --python 3.10 --no-verify"
    assert {fix.split()[2] for fix in rest} == {"--profile"}


@pytest.mark.parametrize("wanted", ["tensorflow-metal", "tensorflow==2.18.1"])
@pytest.mark.parametrize("flags", [(), ("--with", "tensorflow==2.18.1")])
def test_diagnose_offers_a_create_that_installs_the_lock(index, wanted, flags):
    serve_team(index)
    lock("--with", "extra", "--platform", "macos-arm64", "--python", "3.10", *flags)
    Path("log").write_text(f"ERROR: No matching distribution found for {wanted}")
    done = invoke("diagnose", "log", "--macos", "15", "--python", "3.13", "--json")
    built = run_fix(done, "python-too-new", "--macos", "15", "--dry-run", "--json")
    assert ("lock-used" in built.ids, built.result["pins"]["extra"]) == (True, "1.0")


def test_the_offer_of_a_requirements_file_works_after_the_build(index):
    serve_stack(index, *CPU)
    index.add("extra", "1.0")
    Path("requirements.txt").write_text("extra\n")
    done = create(*CPU)
    assert "extra" not in versions(VENV)
    assert (run_fix(done, "requirements-not-read").code, versions(VENV)["extra"]) == (0, "1.0")


def test_verify_offers_the_same_new_venv_as_doctor_beside_one_that_is_not_ours():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "mine"], check=True)
    fixes = [
        invoke(name, "mine", "--json").finding("no-tensorflow")["fix"]
        for name in ("verify", "doctor")
    ]
    assert fixes[0] == fixes[1] == [f"tfmacenv create --python {PYTHON}"]


def test_a_new_venv_on_offer_keeps_the_packages_of_the_old_one(index, tmp_path, monkeypatch):
    serve_here(index)
    Path("needs.txt").write_text("extra\n")
    create(*CPU, "-r", "needs.txt", "--build", "slow")
    (find_environment(VENV).site_packages / "tensorflow/__init__.py").unlink()
    monkeypatch.chdir(tmp_path.parent)
    folder = tmp_path.name
    fix = invoke("doctor", folder, "--json").finding("missing-files")["fix"][-1]
    assert shlex.split(fix)[-4:] == ["--build", "slow", "-r", f"{folder}/needs.txt"]


def test_a_stale_lock_still_gives_its_profile_and_packages(index):
    Path("needs.txt").write_text("extra\n")
    lock(*serve_here(index), "-r", "needs.txt")
    Path("needs.txt").write_text("extra\nshared\n")
    done = create("--dry-run")
    assert "lock-not-used" in done.ids
    assert (done.result["profile"], done.result["extras"]) == ("cpu", ["extra", "shared"])


def test_a_refusal_says_why_the_lock_was_not_used_and_keeps_its_packages(locked):
    create()
    done = create("--kernel")
    assert (done.code, done.ids) == (2, ["venv-exists", "lock-not-used"])
    assert "--with extra" in done.finding("venv-exists")["fix"][0]


def test_the_request_that_made_the_lock_keeps_a_venv_built_from_it(locked):
    create()
    assert create(*CPU, "--with", "extra").result["changed"] is False


def test_a_venv_from_sync_is_not_blamed_on_packages_that_it_has(locked):
    invoke("sync", "--no-verify")
    evidence = create(*CPU, "--with", "extra").finding("venv-exists")["evidence"]
    assert evidence == ["it was built from a lock"]


def test_flags_that_repeat_the_project_file_stay_in_the_next_step(locked):
    Path("tfmacenv.toml").write_text('profile = "cpu"')
    done = invoke("create", "--dry-run", "--profile", "cpu")
    assert "To build it:  tfmacenv create --profile cpu\n" in done.stdout


def test_another_tools_lock_does_not_hide_ours(index):
    lock(*serve_here(index), "--format", "requirements")
    Path("pylock.toml").write_text('lock-version = "1.0"\ncreated-by = "uv"\npackages = []\n')
    assert "requirements-lock.txt" in create("--dry-run").finding("lock-used")["summary"]


@needs_stable
def test_the_new_venv_offered_after_a_failed_import_keeps_the_packages(index):
    pins = serve_stack(index, *CPU)
    error = "A module that was compiled using NumPy 1.x cannot be run in NumPy 2.0.2"
    files = {"tensorflow/__init__.py": f"raise ImportError({error!r})"}
    for name in pins.keys() & DISTRIBUTIONS:
        index.add(name, pins[name], files=files)
    index.add("extra", "1.0")
    create(*CPU, "--with", "extra")
    fix = invoke("verify", "--json").json["findings"][0]["fix"][-1]
    assert fix == f"tfmacenv create .venv-2 --python {PYTHON} --with extra"


@pytest.mark.parametrize("text", ['profile = "nope"', "with = \"foo; python_version ~= '3'\""])
@pytest.mark.parametrize("command", ["doctor", "verify"])
def test_a_mistake_in_the_project_file_does_not_hide_a_venvs_fault(command, text):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    Path("tfmacenv.toml").write_text(text)
    assert invoke(command, "--json").finding("no-tensorflow")["fix"]


def test_no_other_stack_is_offered_when_the_users_own_package_fails_to_build(index, monkeypatch):
    monkeypatch.setenv("BREAK_BUILDS", "1")
    serve_stack(index, *CPU)
    index.add_sdist("slow", "1.0")
    done = create(*CPU, "--with", "slow", "--build", "slow")
    assert done.finding("source-build-failed")["fix"] == []


@pytest.fixture
def lock_that_fails_to_build(index, tmp_path, monkeypatch):
    """A lock of a team's stack, one of whose own dependencies no longer builds."""
    flags = ("--matrix", "team.toml", "--profile", "ours", "--build", "slow", "--python", PYTHON)
    Path("team.toml").write_text(
        '[profile.ours]\ncpu = true\narm64 = { tensorflow = "2.19.0" }\n'
        '[[stack]]\ntensorflow = "2.19.0"\narch = "arm64"\nbuild = "slow"\nadds = "slow"\n'
    )
    serve_stack(index, "--python", PYTHON)
    serve_stack(index, *flags)
    index.add("extra", "1.0")
    index.add_sdist("slow", "1.0")
    assert create("mine", "--python", PYTHON).code == 0
    lock(*flags, "--with", "extra", "--platform", host_target().platform)
    monkeypatch.setenv("BREAK_BUILDS", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty-cache"))


@needs_stable
@pytest.mark.usefixtures("lock_that_fails_to_build")
def test_when_a_stack_fails_to_build_the_offer_builds_another_in_its_place():
    done = invoke("sync", "mine", "--no-verify", "--json")
    assert done.finding("source-build-failed")["fix"][0].endswith("--force --no-verify")
    assert run_fix(done, "source-build-failed", "--json").result["profile"] == "stable"
    assert versions(Path("mine"))["extra"] == "1.0"


@needs_stable
@pytest.mark.usefixtures("lock_that_fails_to_build")
def test_a_lock_copied_without_its_matrix_still_reports_why_it_failed():
    Path("team.toml").unlink()
    done = invoke("sync", "mine", "--no-verify", "--json")
    assert (done.code, done.json["findings"][0]["id"]) == (4, "source-build-failed")
