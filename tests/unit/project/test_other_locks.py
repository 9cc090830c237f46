"""uv.lock, poetry.lock, Pipfile.lock and other tools' pylocks."""

import json
from pathlib import Path

import pytest

from tests.support.readers import COMMIT, on, read, refusal, said, write
from tfmacenv.project.spec import LocalProject

UV = f"""
    version = 1
    requires-python = ">=3.10"
    [[package]]
    name = "app"
    source = {{editable = "."}}
    dependencies = [
      {{name = "lib"}},
      {{name = "numpy", version = "1.26.4", marker = "python_full_version < '3.12'"}},
      {{name = "numpy", version = "2.1.0", marker = "python_full_version >= '3.12'"}},
      {{name = "pywin32", marker = "sys_platform == 'win32'"}},
    ]
    [package.optional-dependencies]
    old = [{{name = "tensorflow", version = "2.15.1"}}]
    new = [{{name = "tensorflow", version = "2.19.0"}}]
    [package.dev-dependencies]
    dev = [{{name = "ruff"}}]
    [package.metadata]
    requires-dist = [
      {{name = "lib", git = "https://git.example.org/lib?branch=main"}},
      {{name = "numpy", specifier = ">=1.20"}},
      {{name = "pywin32", marker = "sys_platform == 'win32'"}},
      {{name = "tensorflow", specifier = "<2.16", marker = "os_name != 'nt' and extra == 'old'"}},
      {{name = "tensorflow", marker = "extra == 'new'"}},
    ]
    requires-dev.dev = [{{name = "ruff", specifier = ">=0.4"}}]
    [[package]]
    name = "lib"
    version = "1.0"
    source = {{git = "https://git.example.org/lib?branch=main#{COMMIT}"}}
    [[package]]
    name = "numpy"
    version = "1.26.4"
    [[package]]
    name = "numpy"
    version = "2.1.0"
    [[package]]
    name = "pywin32"
    version = "306"
    [[package]]
    name = "ruff"
    version = "0.5.0+local"
    [[package]]
    name = "tensorflow"
    version = "2.15.1"
    dependencies = [{{name = "tensorflow-macos", marker = "sys_platform == 'darwin'"}}]
    [[package]]
    name = "tensorflow"
    version = "2.19.0"
    [[package]]
    name = "tensorflow-macos"
    version = "2.15.1"
"""
POETRY = """
    [[package]]
    name = "Pandas"
    version = "2.0.3"
    python-versions = ">=3.8"
    [package.dependencies]
    numpy = [{version = ">=1.20", python = "<3.11"}, {version = ">=1.26", python = ">=3.11"}]
    [[package]]
    name = "numpy"
    version = "1.24.4"
    python-versions = ">=3.8"
    [[package]]
    name = "numpy"
    version = "1.26.4"
    python-versions = ">=3.10"
    [[package]]
    name = "pywin32"
    version = "306"
    [[package]]
    name = "pytest"
    version = "7.4.0"
    category = "dev"
    [[package]]
    name = "tqdm"
    version = "4.66.0"
    optional = true
    groups = ["main"]
    markers = 'extra == "bars"'
    [extras]
    bars = ["tqdm"]
    [metadata]
    python-versions = "^3.9"
"""
PIPFILE = {
    "_meta": {"requires": {"python_version": "3.10"}},
    "default": {
        "tensorflow": {"version": "==2.15.0", "markers": "python_version >= '3.9'"},
        "nvidia-cudnn-cu12": {"version": "==8.9"},
        "six": {"version": "==1.16.0", "index": None},
        "lib": {"git": "https://git.example.org/lib.git", "ref": COMMIT},
    },
    "develop": {"pytest": {"version": "==7.4.0"}, "six": {"version": "==1.15.0"}},
}
PYLOCK = """
    lock-version = "1.0"
    requires-python = "==3.11.*"
    extras = ["plot"]
    dependency-groups = ["default", "dev"]
    default-groups = ["default"]
    [[packages]]
    name = "pandas"
    version = "2.2.0"
    marker = "'default' in dependency_groups"
    dependencies = [{name = "numpy"}]
    [[packages]]
    name = "numpy"
    version = "1.26.4"
    [[packages]]
    name = "matplotlib"
    version = "3.9.0"
    marker = "('plot' in extras or 'dev' in dependency_groups) and sys_platform == 'darwin'"
    [[packages]]
    name = "mine"
    directory = {path = "mine", editable = true}
"""


@pytest.mark.parametrize("name", ["uv.lock", "UV.LOCK", "uv-old.txt"])
def test_uv(name):
    found = read(name, UV, extras=["old"], groups=["dev"])
    lib = f"lib @ git+https://git.example.org/lib@{COMMIT}"
    assert on(found.requirements) == [lib, "numpy>=1.20", "ruff>=0.4", "tensorflow<2.16"]
    same = ["pywin32==306", "ruff==0.5.0"]
    assert on(found.locked) == [
        "numpy==1.26.4",
        *same,
        "tensorflow-macos==2.15.1",
        "tensorflow==2.15.1",
    ]
    assert on(found.locked, "linux-x86_64", 12) == ["numpy==2.1.0", *same, "tensorflow==2.15.1"]
    assert (found.requires_python, found.constraints, found.local) == ((">=3.10",), (), ())


def test_the_extra_chooses_among_the_versions_of_conflicting_extras():
    assert "tensorflow==2.19.0" in on(read("uv.lock", UV, extras=["new"]).locked)
    found = read("uv.lock")
    assert "tensorflow" not in {pin.name for pin in found.locked}
    assert "--extra old or --extra new" in said(found, "optional-tensorflow")


@pytest.mark.parametrize("name", ["poetry.lock", "saved.lock"])
def test_poetry_alone_gives_what_nothing_else_needs(name):
    found = read(name, POETRY)
    assert on(found.requirements) == ["pandas"]
    assert found.requires_python == (">=3.9,<4.0",)
    numpy = [[pin for pin in on(found.locked, minor=m) if "numpy" in pin] for m in (9, 10, 12)]
    assert numpy == [["numpy==1.24.4"], ["numpy==1.26.4"], ["numpy==1.26.4"]]
    more = read(name, extras=["bars"], groups=["dev"])
    assert on(more.requirements) == ["pandas", "pytest", "tqdm"]
    assert "tqdm==4.66.0" in on(more.locked)


def test_poetry_takes_the_limits_of_the_project_beside_it():
    project = write("pyproject.toml", '[tool.poetry.dependencies]\npandas = "^2"\nnumpy = "*"')
    found = read("poetry.lock", POETRY)
    assert on(found.requirements) == ["numpy", "pandas<3,>=2"]
    assert project in found.files
    write("pyproject.toml", '[project]\ndependencies = ["unrelated"]')
    assert on(read("poetry.lock").requirements) == ["pandas"]


def test_packages_that_need_each_other_are_not_lost():
    text = "".join(
        f'[[package]]\nname = "{a}"\nversion = "1"\ndependencies.{b} = "*"\n'
        for a, b in ("ab", "ba")
    )
    assert on(read("poetry.lock", text).requirements) == ["a"]


@pytest.mark.parametrize("name", ["Pipfile.lock", "frozen.json"])
def test_pipenv(name):
    found = read(name, json.dumps(PIPFILE))
    lib = f"lib @ git+https://git.example.org/lib.git@{COMMIT}"
    assert (on(found.requirements), found.python) == ([lib, "six", "tensorflow"], (3, 10))
    assert "nvidia-cudnn-cu12" in on(found.requirements, "linux-x86_64")
    assert {"six==1.16.0", "tensorflow==2.15.0", "pytest==7.4.0"} < set(on(found.locked))
    assert "six==1.15.0" not in on(found.locked)
    write(
        "Pipfile", '[packages]\ntensorflow = ">=2"\nlib = {git = "https://git.example.org/lib.git"}'
    )
    assert on(read(name).requirements) == [lib, "tensorflow>=2"]


@pytest.mark.parametrize("name", ["pylock.toml", "pylock.mac.toml", "frozen.toml"])
def test_a_pylock(name):
    write("mine/pyproject.toml", "")
    found = read(name, PYLOCK)
    assert on(found.requirements) == ["pandas"]
    assert on(found.locked) == ["matplotlib==3.9.0", "numpy==1.26.4", "pandas==2.2.0"]
    assert found.local == (LocalProject(Path("mine").absolute(), editable=True),)
    found = read(name, extras=["plot"])
    assert on(found.requirements) == ["matplotlib", "pandas"]
    assert on(found.requirements, "linux-x86_64") == ["pandas"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("uv.lock", "version = 2", "newer format"),
        ("uv.lock", "package = [1]", "package[0] must be a table"),
        ("poetry.lock", '[[package]]\nversion = "1"', "package[0].name is missing"),
        ("Pipfile.lock", "[]", "must hold a JSON object"),
        ("Pipfile.lock", "[" * 100_000, "not valid JSON"),
        ("Pipfile.lock", '{"default": []}', "default must be a table"),
        ("pylock.toml", 'lock-version = "2.0"', "newer format"),
        ("pylock.toml", "[tool.tfmacenv]", "--lock"),
        ("pylock.toml", '[[packages]]\nname = "a"\nversion = "1"\nmarker = "x"', "not a marker"),
        ("pdm.lock", "[metadata]", "pdm export"),
    ],
    ids=range(10),
)
def test_a_bad_lock_is_named(name, text, cause):
    assert cause in refusal(name, text)


def test_only_a_lock_may_be_large():
    padding = f"# {'x' * 100}\n" * 25_000
    assert read("poetry.lock", padding + POETRY).locked
    assert "limit of 2 MB" in refusal("pyproject.toml", padding)
    with Path("uv.lock").open("wb") as file:
        file.truncate(40_000_000)
    assert "limit of 32 MB" in refusal("uv.lock")
