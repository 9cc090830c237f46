"""Editing Poetry's table of dependencies."""

from pathlib import Path

import pytest
import tomlkit

from tfmacenv.project.line import Line
from tfmacenv.project.places import dependencies_in

TEXT = """[tool.poetry.dependencies]
numpy = [{version = "^1.26", python = "<3.12"}, {version = "^2.0", python = ">=3.12"}]
toml = "^0.10"  # config
lib = {git = "https://git.example.org/lib"}
tabulate = {version = "*", optional = true}

# The extras
[tool.poetry.extras]
viz = ["tabulate"]
"""


def added(*lines):
    document = tomlkit.parse(TEXT)
    place = dependencies_in(document, Path())
    for line in (Line.parse(text, Path()) for text in lines):
        assert place.replace(line) or place.append(line)
    return document.as_string()


def entry(text, name):
    return tomlkit.parse(text)["tool"]["poetry"]["dependencies"][name].unwrap()


def test_an_extra_keeps_the_versions_and_the_source():
    text = added("numpy[more]", "lib[more]")
    assert entry(text, "numpy") == [{**each, "extras": ["more"]} for each in entry(TEXT, "numpy")]
    assert entry(text, "lib") == {**entry(TEXT, "lib"), "extras": ["more"]}


@pytest.mark.parametrize(
    ("line", "value"),
    [("toml>=1", ">=1"), ("toml[more]", {"version": "^0.10", "extras": ["more"]})],
)
def test_a_comment_stays_on_its_line(line, value):
    text = added(line)
    assert (entry(text, "toml"), text.splitlines()[2].endswith("  # config")) == (value, True)


def test_new_entries_follow_the_last_one():
    assert added("six", "rich<14") == TEXT.replace("true}\n", 'true}\nsix = "*"\nrich = "<14"\n')


def test_a_removed_package_leaves_the_extras():
    document = tomlkit.parse(TEXT)
    assert dependencies_in(document, Path()).remove(["tabulate"]) == {"tabulate"}
    assert "tabulate" not in document.as_string()
