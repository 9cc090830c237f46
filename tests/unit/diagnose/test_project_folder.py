"""The `create` that diagnose offers builds what its label says, with the project's packages."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.cli import invoke

SAMPLE_LOCK = Path(__file__).parents[2] / "samples/locks/with-checksum/pylock.toml"
MAC = ("--macos", "15", "--arch", "arm64")
NO_PLUGIN = "ERROR: No matching distribution found for tensorflow-metal"
NO_TEXT = "ERROR: No matching distribution found for tensorflow-text"


def offers(log, python="3.13"):
    Path("log").write_text(log)
    done = invoke("diagnose", "log", *MAC, "--python", python, "--json")
    return [fix for fix in done.json["findings"][0]["fix"] if fix.startswith("tfmacenv create")]


def plan(command):
    done = invoke(*shlex.split(command)[1:], *MAC, "--dry-run", "--json")
    assert done.code == 0, done.text
    return done.result


@pytest.mark.parametrize(
    "settings", ['profile = "cpu"', 'tensorflow = "2.13"', 'with = "tensorflow==2.15.1"']
)
def test_the_projects_own_stack_does_not_change_what_an_offer_builds(settings):
    alone = [plan(command)["packages"] for command in offers(NO_PLUGIN)]
    Path("tfmacenv.toml").write_text(settings)
    assert len(alone) == 2
    assert [plan(command)["packages"] for command in offers(NO_PLUGIN)] == alone


def test_beside_a_lock_an_offer_keeps_its_packages_and_on_its_stack_its_pins():
    shutil.copy(SAMPLE_LOCK, ".")
    log = "ERROR: No matching distribution found for tensorflow-macos==2.13.0"
    assert offers(NO_PLUGIN) == [
        "tfmacenv create --python 3.10",
        "tfmacenv create --profile cpu --python 3.13 --with 'tqdm>=4'",
    ]
    assert [plan(command)["extras"] for command in offers(log)] == [["tqdm>=4"]] * 2


def test_beside_a_lock_an_offer_keeps_a_python_that_is_not_the_cause():
    shutil.copy(SAMPLE_LOCK, ".")
    log = "ERROR: No matching distribution found for tensorflow-macos==2.9.0"
    assert offers(log, "3.12")[-1] == "tfmacenv create --python 3.12"


def test_beside_a_lock_of_another_stack_an_offer_names_its_profile():
    flags = "[tool.tfmacenv.flags]\n"
    Path("pylock.toml").write_text(
        SAMPLE_LOCK.read_text().replace(flags, f'{flags}profile = "cpu"\n')
    )
    assert offers(NO_PLUGIN)[0] == "tfmacenv create --profile stable --python 3.12 --with 'tqdm>=4'"


def test_an_offer_keeps_to_the_projects_requires_python():
    project = '[project]\nrequires-python = "<3.12"\ndependencies = ["pandas"]\n[tool.tfmacenv]'
    Path("pyproject.toml").write_text(project)
    (command,) = offers(NO_PLUGIN)
    assert (plan(command)["python"], plan(command)["extras"]) == ("3.11", ["pandas"])


@pytest.mark.parametrize("listed", ["pandas", "tensorflow-text"])
def test_an_offer_adds_a_package_only_if_the_project_lacks_it(listed):
    Path("tfmacenv.toml").write_text(f'with = "{listed}"')
    assert plan(offers(NO_TEXT)[0])["extras"] == sorted({listed, "tensorflow-text"})


def test_an_offer_adds_a_package_that_the_project_lists_for_another_platform():
    Path("tfmacenv.toml").write_text("with = \"tensorflow-text; sys_platform == 'linux'\"")
    assert plan(offers(NO_TEXT)[0])["extras"] == ["tensorflow-text"]


@pytest.mark.parametrize(
    "text", ["[[[", "with = \"foo; python_version ~= '3'\"", 'requirements-files = "a\\u0000b"']
)
def test_a_broken_project_file_does_not_stop_an_offer(text):
    alone = offers(NO_PLUGIN)
    Path("tfmacenv.toml").write_text(text)
    assert offers(NO_PLUGIN) == alone
