"""The project file and the folder's other files, as resolve and `create --dry-run` see them."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.mac_venv import mac_venv

PYPROJECT = '[project]\nrequires-python = "{}"\ndependencies = ["pandas"]\n[tool.tfmacenv]\n'


def resolve(*flags):
    return invoke("resolve", "--macos", "15", "--json", *flags)


@pytest.mark.parametrize("command", [("resolve",), ("create", "--dry-run")])
@pytest.mark.parametrize(
    ("name", "header"), [("tfmacenv.toml", ""), ("pyproject.toml", "[tool.tfmacenv]\n")]
)
def test_the_project_file_is_read_and_named(command, name, header):
    Path(name).write_text(f'{header}profile = "keras2"\nrequirements = ["pandas"]')
    result = invoke(*command, "--macos", "15", "--json").result
    assert (result["profile"], result["extras"]) == ("keras2", ["pandas"])
    assert name in invoke(*command, "--macos", "15").text


def test_flags_replace_the_stack_and_add_to_the_packages():
    Path("tfmacenv.toml").write_text('profile = "keras2"\nrequirements = ["pandas"]')
    done = resolve("--tensorflow", "2.19", "--with", "six")
    assert (done.result["packages"]["tensorflow"], done.result["extras"]) == (
        "2.19.1",
        ["pandas", "six"],
    )
    assert "except profile, tensorflow" in done.finding("project-file-used")["summary"]


@pytest.mark.parametrize(
    ("name", "text", "python"),
    [
        ("tfmacenv.toml", 'pythons = ["3.10"]', "3.10"),
        ("tfmacenv.toml", 'pythons = ["3.10", "3.11", "3.13"]', "3.11"),
        ("pyproject.toml", PYPROJECT.format("<3.12"), "3.11"),
        ("pyproject.toml", PYPROJECT.format("<3.10") + 'profile = "cpu"', "3.9"),
    ],
)
def test_the_python_is_the_newest_that_the_project_allows(name, text, python):
    Path(name).write_text(text)
    assert resolve().result["python"] == python


@pytest.mark.parametrize(
    ("name", "text", "flags", "cause"),
    [
        ("tfmacenv.toml", 'tensorflow = "2.20"\nwith = "six"', (), "plugin-abi-mismatch"),
        ("tfmacenv.toml", 'profile = "keras2"\npython = "3.13"', (), "python-too-new"),
        ("tfmacenv.toml", 'metal = "1.1.0"', (), "plugin-abi-mismatch"),
        ("pyproject.toml", PYPROJECT.format(">=3.13"), (), "python-not-allowed"),
        ("pyproject.toml", PYPROJECT.format(">=3.11"), ("--python", "3.9"), "python-not-allowed"),
    ],
)
def test_a_refusal_names_the_file_and_its_offers_work_beside_it(name, text, flags, cause):
    Path(name).write_text(text)
    done = resolve(*flags)
    assert (done.code, done.ids) == (3, [cause, "project-file-used"])
    assert done.finding(cause)["fix"]
    for fix in done.finding(cause)["fix"]:
        assert "--with" not in fix
        assert resolve(*shlex.split(fix)[2:]).code == 0, fix


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "pandas"),
        ("Requirements.TXT", "pandas"),
        ("environment.yml", "dependencies: [pandas]"),
        ("pyproject.toml", '[project]\ndependencies = ["pandas"]'),
    ],
)
def test_another_dependency_file_is_offered_and_not_taken(name, text):
    Path(name).write_text(text)
    done = resolve()
    assert done.result["extras"] == []
    assert done.finding("requirements-not-read")["fix"] == [f"tfmacenv create -r {name}"]
    assert "requirements-not-read" not in resolve("-r", name).ids


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[tool.ruff]"),
        ("pylock.toml", 'lock-version = "1.0"'),
        ("requirements.txt", ""),
    ],
)
def test_a_file_with_nothing_for_us_is_not_mentioned(name, text):
    expected = resolve().ids
    Path(name).write_text(text)
    assert resolve().ids == expected


def test_doctor_uses_the_projects_matrix():
    row = '[[stack]]\ntensorflow = "2.18.1"\nmetal = "1.2.0"\narch = "arm64"\n'
    Path("team.toml").write_text(row + 'broken = "known-bad-pair"\nnote = "It diverges."')
    Path("tfmacenv.toml").write_text('matrix = "team.toml"')
    mac_venv(".venv")
    assert invoke("doctor", "--macos", "15", "--json").ids[0] == "known-bad-pair"


@pytest.mark.parametrize("path", ["project", "project/.venv", "project/.venv/bin/python"])
def test_a_path_means_the_same_to_doctor_and_verify(path):
    mac_venv("project/.venv")
    Path("project/bin").mkdir()
    examined = invoke("doctor", path, "--json").result["environment"]["path"]
    verified = invoke("verify", path, "--json", "--leak-seconds", 0).result["path"]
    assert Path(examined).absolute() == Path(verified) == Path("project/.venv").absolute()


@pytest.mark.parametrize("info", ["tensorflow-2.13.0-py3.11.egg-info", "tensorflow.egg-info"])
def test_a_package_that_setup_py_installed_is_seen(info):
    site = Path("venv/lib/python3.11/site-packages")
    (site / info).mkdir(parents=True)
    (site / info / "PKG-INFO").write_text("Name: tensorflow\nVersion: 2.13.0\n")
    (site / info / "requires.txt").write_text("six\n")
    done = invoke("doctor", "venv", "--macos", "15", "--json")
    assert done.result["environment"]["packages"] == {"tensorflow": "2.13.0"}
    assert "six" in done.finding("missing-dependency")["summary"]


def test_a_requirements_file_stands_for_dynamic_dependencies():
    Path("pyproject.toml").write_text('[project]\ndynamic = ["dependencies"]\n[tool.tfmacenv]\n')
    Path("needs.txt").write_text("pandas\n")
    assert "editable" in resolve().finding("input-source")["summary"]
    assert resolve("-r", "needs.txt").result["extras"] == ["pandas"]


def test_a_merge_conflict_in_an_unrelated_pyproject_stops_nothing():
    Path("pyproject.toml").write_text("<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> other\n")
    assert resolve().result["profile"] == "stable"


def test_an_error_names_the_project_file_that_may_be_its_cause():
    Path("tfmacenv.toml").write_text('profile = "nope"')
    assert resolve().ids == ["bad-usage", "project-file-used"]


def test_a_python_that_overrides_the_project_is_named():
    Path("tfmacenv.toml").write_text('python = "3.10"')
    assert "except pythons" in resolve("--python", "3.11").finding("project-file-used")["summary"]
    assert "except" not in resolve("--python", "3.10").finding("project-file-used")["summary"]
