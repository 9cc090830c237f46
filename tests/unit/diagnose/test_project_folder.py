"""The `create` that diagnose offers builds what its label says, with the project's packages."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import invoke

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


def test_beside_a_lock_an_offer_names_its_profile():
    assert offers(NO_PLUGIN)[0] == "tfmacenv create --python 3.12"
    Path("pylock.toml").touch()
    assert offers(NO_PLUGIN)[0] == "tfmacenv create --profile stable --python 3.12"


def test_an_offer_keeps_to_the_projects_requires_python():
    project = '[project]\nrequires-python = "<3.12"\ndependencies = ["pandas"]\n[tool.tfmacenv]'
    Path("pyproject.toml").write_text(project)
    (command,) = offers(NO_PLUGIN)
    assert (plan(command)["python"], plan(command)["extras"]) == ("3.11", ["pandas"])


@pytest.mark.parametrize("listed", ["pandas", "tensorflow-text"])
def test_an_offer_adds_a_package_only_if_the_project_lacks_it(listed):
    Path("tfmacenv.toml").write_text(f'with = "{listed}"')
    assert plan(offers(NO_TEXT)[0])["extras"] == sorted({listed, "tensorflow-text"})


def test_a_broken_project_file_does_not_stop_an_offer():
    alone = offers(NO_PLUGIN)
    Path("tfmacenv.toml").write_text("[[[")
    assert offers(NO_PLUGIN) == alone
