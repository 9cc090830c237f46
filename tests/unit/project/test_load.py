from pathlib import Path

import pytest

from tfmacenv.errors import InputError
from tfmacenv.project.load import read_project_file
from tfmacenv.project.spec import Spec
from tfmacenv.project.table import parse_spec, spec_table
from tfmacenv.tables import Table

SAMPLES = Path(__file__).parents[2] / "samples" / "inputs"
TEAM = Spec(
    profile="stable",
    requirements=("pandas>=2", "tqdm"),
    platforms=("macos-arm64", "linux-x86_64"),
    pythons=((3, 10), (3, 11)),
    macos=(13, 0),
)


def config(text, name="tfmacenv.toml"):
    Path(name).write_text(text)
    return read_project_file(Path())


def test_the_first_format_still_reads():
    assert read_project_file(SAMPLES) == TEAM


def test_loose_spellings():
    text = 'Profile =\u00a0" Stable"\nwith = ["pandas>=2", "tqdm"]\nMACOS = "Ventura"\n'
    text += 'platform = ["OSX_aarch64", "linux/amd64"]\npython = ["py310", "3.11.2"]'
    assert config("[tool.tfmacenv]\n" + text) == config(text) == TEAM


def test_pyproject_brings_its_dependencies():
    project = '[project]\nrequires-python = "<3.12"\ndependencies = ["six"]\n'
    assert config(project, "pyproject.toml") is None
    found = config(project + '[tool.tfmacenv]\nrequirements = ["tqdm"]', "pyproject.toml")
    assert (found.requirements, found.requires_python) == (("six", "tqdm"), "<3.12")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('profil = "cpu"', "Did you mean profile?"),
        ('profile = ""', "it is empty"),
        ("pythons = [3.10]", "must be in quotes"),
        ('platforms = ["windows"]', "not a platform"),
        ("schema = 2\nnovel = 1", "newer format"),
        ("profile = stable", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(text, cause):
    with pytest.raises(InputError) as caught:
        config(text)
    assert cause in str(caught.value)


def test_a_new_stack_replaces_all_of_the_old_one():
    old = Spec(tensorflow="2.9", metal="0.5.0", requirements=("six",))
    assert Spec(profile="cpu").over(old) == Spec(profile="cpu", requirements=("six",))
    assert Spec(metal="0.5.1").over(old).tensorflow == "2.9"


def test_stored_paths_are_relative(tmp_path):
    table = spec_table(Spec(requirements_files=(tmp_path / "a.txt",)).over(TEAM), Path("locks"))
    assert table["requirements-files"] == ["../a.txt"]
    again = parse_spec(Table(table, "lock"), Path("locks/pylock.toml"))
    assert again == Spec(requirements_files=(Path("locks/../a.txt"),)).over(TEAM)
