from pathlib import Path

import pytest

from tfmacenv.errors import InputError
from tfmacenv.project.settings import Settings, find_config, parse_settings
from tfmacenv.tables import Table

SAMPLES = Path(__file__).parents[2] / "samples" / "inputs"
TEAM = Settings(
    profile="stable",
    requirements=("pandas>=2", "tqdm"),
    platforms=("macos-arm64", "linux-x86_64"),
    pythons=((3, 10), (3, 11)),
    macos=(13, 0),
)


def config(text, name="tfmacenv.toml"):
    Path(name).write_text(text)
    return find_config(Path())


def test_the_first_format_still_reads():
    assert find_config(SAMPLES).settings == TEAM


def test_loose_spellings():
    text = 'Profile =\u00a0" Stable"\nwith = ["pandas>=2", "tqdm"]\nMACOS = "Ventura"\n'
    text += 'platform = ["OSX_aarch64", "linux/amd64"]\npython = ["py310", "3.11.2"]'
    assert config("[tool.tfmacenv]\n" + text).settings == config(text).settings == TEAM


def test_pyproject_brings_its_dependencies():
    project = '[project]\nrequires-python = "<3.12"\ndependencies = ["six"]\n'
    assert config(project, "pyproject.toml") is None
    found = config(project + '[tool.tfmacenv]\nrequirements = ["tqdm"]', "pyproject.toml")
    assert (found.settings.requirements, found.requires_python) == (("six", "tqdm"), "<3.12")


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
    old = Settings(tensorflow="2.9", metal="0.5.0", requirements=("six",))
    assert Settings(profile="cpu").over(old) == Settings(profile="cpu", requirements=("six",))
    assert Settings(metal="0.5.1").over(old).tensorflow == "2.9"


def test_stored_paths_are_relative(tmp_path):
    table = Settings(requirements_files=(tmp_path / "a.txt",)).over(TEAM).to_table(Path("locks"))
    assert table["requirements-files"] == ["../a.txt"]
    again = parse_settings(Table(table, "lock"), Path("locks"))
    assert again == Settings(requirements_files=(Path("locks/../a.txt"),)).over(TEAM)
