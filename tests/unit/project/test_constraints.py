"""constraints: what it prints, and what it writes for uv, Poetry and pip."""

from pathlib import Path

import pytest
import tomlkit
from packaging.requirements import Requirement

from tests.support.cli import invoke
from tests.support.other_locks import uv
from tests.support.readers import write

PYPROJECT = Path("pyproject.toml")
PROJECT = """[project]
name = "demo"  # ours
version = "1"
requires-python = ">=3.10,<3.13"
dependencies = ["{}", "tensorflow-metal"]
"""
POETRY = '[tool.poetry.dependencies]\npython = "~3.11"\ntensorflow = "*"\ntensorflow-metal = "*"\n'


def constraints(*flags, code=0):
    done = invoke("constraints", "--json", *flags)
    assert done.code == code, done.text
    return done


def limits(lines):
    return {line.name: str(line.specifier) for line in map(Requirement, lines)}


def tool():
    return tomlkit.parse(PYPROJECT.read_text())["tool"]


def test_only_constraints_reach_stdout():
    done = invoke("constraints")
    found = limits(line for line in done.stdout.splitlines() if not line.startswith("#"))
    assert (found["tensorflow"], found["tensorflow-metal"]) == ("==2.18.1", "==1.2.0")
    assert "<2.1" in found["numpy"]
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("asked", "flags", "pair"),
    [
        ("tensorflow", (), ("2.18.1", "1.2.0")),
        ("tensorflow>=2.19", (), ("2.19.1", "1.2.0")),
        ("tensorflow==2.17.0", (), ("2.17.0", "1.2.0")),
        ("tensorflow", ("--profile", "latest"), ("2.19.1", "1.2.0")),
    ],
)
def test_the_pair_is_the_nearest_that_the_project_allows(asked, flags, pair):
    write(PYPROJECT, PROJECT.format(asked))
    constraints("--write", *flags)
    found = limits(tool()["uv"]["constraint-dependencies"])
    assert (found["tensorflow"], found["tensorflow-metal"]) == tuple(f"=={v}" for v in pair)
    assert not constraints("--write").result["changed"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "format"),
    [
        ("pyproject.toml", PROJECT.format("tensorflow"), "uv"),
        ("pyproject.toml", POETRY, "poetry"),
        ("requirements.txt", "tensorflow  # caf\u00e9\ntensorflow-metal\n", "pip"),
    ],
)
def test_a_file_is_only_added_to_and_writing_twice_changes_nothing(name, text, format, encoding):
    text = text.replace("\n", "\r\n")
    Path(name).write_bytes(text.encode(encoding))
    assert constraints("--write").result["format"] == format
    written = {path: path.read_bytes() for path in Path().iterdir()}
    assert written[Path(name)].decode(encoding).startswith(text)
    assert "\n" not in written[Path(name)].decode(encoding).replace("\r\n", "")
    assert not constraints("--write").result["changed"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == written


@pytest.mark.parametrize("own", ['["rich<14"]', '[\n    "rich<14",  # why\n]'])
def test_the_users_own_uv_constraints_stay_when_the_pair_moves(own):
    write(PYPROJECT, f"{PROJECT.format('tensorflow')}[tool.uv]\nconstraint-dependencies = {own}\n")
    constraints("--write")
    constraints("--write", "--profile", "latest")
    lines = tool()["uv"]["constraint-dependencies"]
    assert (limits(lines)["tensorflow"], limits(lines)["rich"]) == ("==2.19.1", "<14")
    assert len(lines) == len(limits(lines))
    assert ("# why" in PYPROJECT.read_text()) == ("# why" in own)


def test_the_users_own_pip_constraints_stay_when_the_pair_moves():
    write("requirements.txt", "tensorflow\n")
    path = write("constraints.txt", "rich<14")
    constraints("--write")
    path.write_text(f"{path.read_text()}tqdm<5\n")
    constraints("--write", "--profile", "latest")
    lines = path.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("rich<14", "tqdm<5")
    assert [line for line in lines if line.startswith("tensorflow=")] == ["tensorflow==2.19.1"]
    assert Path("requirements.txt").read_text() == "tensorflow\n-c constraints.txt\n"


def test_poetry_gets_a_group_that_installs_nothing():
    write(PYPROJECT, POETRY)
    constraints("--write")
    group = tool()["poetry"]["group"]["tfmacenv"]
    assert (group["optional"], group["dependencies"]["tensorflow"]) == (True, "==2.18.1")
    assert "tensorflow-macos" not in group["dependencies"]


def test_a_project_that_allows_no_pair_is_told_what_to_ask_for():
    write(PYPROJECT, text := PROJECT.format("tensorflow<3.0,>=2.20"))
    [finding] = constraints("--write", code=3).json["findings"]
    assert finding["fix"] == ["uv add tensorflow==2.19.1"]
    assert PYPROJECT.read_text() == text


def test_a_project_without_the_plugin_is_told_to_add_it():
    write(PYPROJECT, PROJECT.format("tensorflow").replace(', "tensorflow-metal"', ""))
    assert "tensorflow-metal" in constraints("--write").finding("missing-dependency")["fix"][0]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("[tool.uv]\nconstraint-dependencies = 3\n", "must be a list"),
        ("[tool]\nuv = 3\n", "must be a table"),
        ("[tool\n", "not valid TOML"),
    ],
)
def test_a_bad_file_is_left_as_it_is(more, words):
    write(PYPROJECT, text := PROJECT.format("tensorflow") + more)
    assert words in constraints("--write", "--format", "uv", code=2).text
    assert PYPROJECT.read_text() == text


def test_a_member_of_a_uv_workspace_is_sent_to_its_root(monkeypatch):
    write(PYPROJECT, '[tool.uv.workspace]\nmembers = ["parts/*"]\n')
    monkeypatch.chdir(write("parts/one/pyproject.toml", PROJECT.format("tensorflow")).parent)
    assert "top of a workspace" in constraints("--write", code=2).text


def written(*dependencies, more=""):
    """The uv constraints for a project with these lines, by name."""
    text = PROJECT.replace('"{}"', ", ".join(f'"{line}"' for line in dependencies))
    write(PYPROJECT, text + more)
    constraints("--write")
    return {x.name: x for x in map(Requirement, tool()["uv"]["constraint-dependencies"])}


@pytest.mark.parametrize(
    ("more", "version"),
    [
        ('[project.optional-dependencies]\nold = ["tensorflow>=2.15,<2.17"]\n', "2.16.2"),
        ('[dependency-groups]\ndev = ["TensorFlow==2.17.0"]\n', "2.17.0"),
    ],
)
def test_extras_and_groups_count_as_they_are_locked_with_the_rest(more, version):
    assert written("tensorflow", more=more)["tensorflow"].specifier == f"=={version}"


@pytest.mark.parametrize("system", ["linux", "win32"])
def test_a_line_for_another_platform_narrows_the_limits_to_the_mac(system):
    lines = (
        f"tensorflow>=2.20; sys_platform == '{system}'",
        "tensorflow; sys_platform == 'darwin'",
    )
    markers = {str(limit.marker) for limit in written(*lines).values()}
    assert markers == {'sys_platform == "darwin" and platform_machine == "arm64"'}


def test_a_line_for_another_python_narrows_them_too():
    found = written("tensorflow<2.16; python_version < '3.11'", "tensorflow")["tensorflow"]
    assert str(found.marker).endswith('python_version >= "3.11"')
    assert "tensorflow<2.16" in constraints("--write").finding("dependency-conflict")["summary"]


@pytest.mark.parametrize(("locked", "chosen"), [("2.19.1", "2.19.1"), ("2.20.0", "2.18.1")])
def test_a_locked_pair_stays_if_it_loads(locked, chosen):
    uv({"tensorflow": locked, "tensorflow-metal": "1.2.0"})
    assert written("tensorflow")["tensorflow"].specifier == f"=={chosen}"


def test_poetrys_way_to_write_one_python_is_read():
    text = PROJECT.format("tensorflow").replace(">=3.10,<3.13", "3.12.*")
    write(PYPROJECT, f"{text}[tool.poetry]\n")
    assert constraints("--write").result["target"]["python"] == "3.12"


def test_a_line_that_no_stacks_bounds_allow_is_named():
    write(PYPROJECT, PROJECT.format("tensorflow") + '[dependency-groups]\ndev = ["numpy>=3"]\n')
    assert "No pair that loads allows numpy>=3." in constraints("--write", code=3).text
