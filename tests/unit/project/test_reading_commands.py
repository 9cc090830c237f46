"""--group, --extra, .python-version, and lists as conda and pip write them."""

from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.readers import on, read, said, write
from tfmacenv.lockfile.inputs import lock_inputs
from tfmacenv.project.load import load_spec, unread_requirements_file
from tfmacenv.project.spec import LocalProject, Spec

PROJECT = """
    [project]
    dependencies = ["six"]
    optional-dependencies.plot = ["matplotlib"]
    [dependency-groups]
    dev = ["ruff"]
"""
PYLOCK = 'lock-version = "1.0"\n[[packages]]\nname = "six"\nversion = "1.16.0"\n'


def resolve(*flags):
    return invoke("resolve", "--macos", "15", *flags)


def test_the_flags_are_kept_in_the_offered_command():
    write("pyproject.toml", PROJECT)
    flags = ("-r", "pyproject.toml", "--group", "DEV", "--extra", "plot")
    assert resolve(*flags, "--json").result["extras"] == ["six", "matplotlib", "ruff"]
    assert "create -r pyproject.toml --group dev --extra plot" in resolve(*flags).text


def test_flags_add_to_the_parts_that_the_project_file_names():
    write("pyproject.toml", PROJECT + '[tool.tfmacenv]\ngroups = ["dev"]')
    done = resolve("--json")
    assert done.result["extras"] == ["six", "ruff"]
    assert "the extra plot" in done.finding("optional-not-read")["summary"]
    assert resolve("--json", "--extra", "plot").result["extras"] == ["six", "matplotlib", "ruff"]
    done = resolve("--json", "--group", "docs")
    assert (done.code, done.ids[0]) == (2, "unknown-part")


def test_a_poetry_project_may_hold_the_settings():
    write(
        "pyproject.toml", '[tool.poetry.dependencies]\npython = "<3.12"\nsix = "1"\n[tool.tfmacenv]'
    )
    result = resolve("--json").result
    assert (result["extras"], result["python"]) == (["six==1"], "3.11")


def test_a_dynamic_project_file_is_added_once_with_its_extras():
    text = '[project]\ndynamic = ["dependencies", "optional-dependencies"]\n[tool.tfmacenv]'
    write("pyproject.toml", text)
    assert load_spec(Spec(extras=("tf",))).parsed.local == (
        LocalProject(Path.cwd(), True, ("tf",)),
    )


def test_pins_are_inputs_of_a_lock_and_a_range_of_pythons_is_not():
    def inputs(name, text):
        return lock_inputs(load_spec(Spec(requirements_files=(write(name, text),))), Path())

    plain = inputs("a.txt", "six")
    assert inputs("a.toml", '[project]\nrequires-python = "<3.12"\ndependencies = ["six"]') == plain
    first, second = (inputs("pylock.a.toml", PYLOCK.replace("16", v)) for v in ("16", "17"))
    assert first.pop("locked") != second.pop("locked")
    assert first == second == plain


@pytest.mark.parametrize(
    ("files", "offered"),
    [
        ({"Pipfile": '[packages]\nsix = "*"', "requirements.txt": "six"}, "Pipfile"),
        ({"pyproject.toml": PROJECT, "pylock.toml": PYLOCK}, "pyproject.toml"),
        ({"pylock.dev.toml": PYLOCK}, "pylock.dev.toml"),
        ({"setup.py": "setup()", "requirements.txt": "six"}, "requirements.txt"),
        ({"setup.py": "setup()", "setup.cfg": "[flake8]"}, "setup.py"),
        ({"setup.cfg": "[options]\ninstall_requires = six"}, "setup.cfg"),
        ({"setup.cfg": "[flake8]", "setup.py": "print()"}, None),
        ({"pylock.toml": PYLOCK + "[tool.tfmacenv]"}, None),
        ({"requirements.txt": "six==1\n#| [tool.tfmacenv]"}, None),
    ],
)
def test_the_most_telling_unread_file_is_found(files, offered):
    for name, text in files.items():
        write(name, text)
    assert unread_requirements_file(Spec()) == (offered and Path(offered))


@pytest.mark.parametrize(
    ("text", "python"),
    [
        ("3.11\n", (3, 11)),
        ("\ufeff 3.10.4 \r\n", (3, 10)),
        ("# for the GPU\nsystem\n3.9.18  # old\n3.12", (3, 9)),
        ("3.10.4/envs/tf", (3, 10)),
        ("cpython-3.12.1-macos-aarch64-none", (3, 12)),
        ("python3.11", (3, 11)),
        ("miniconda3-3.9-4.12.0", (3, 9)),
        ("tf-env", (3, 10)),
        ("system", None),
        ("", None),
    ],
)
def test_python_version_files(text, python, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(Path("pyenv").absolute()))
    write("pyenv/versions/3.10.2/envs/tf-env/pyvenv.cfg", "")
    Path("pyenv/versions/tf-env").symlink_to("3.10.2/envs/tf-env")
    write("app/.python-version", text)
    spec = load_spec(Spec(requirements_files=(write("app/a.txt", "six"),)))
    assert (spec.preferred_python, spec.parsed.notes) == (python, ())


@pytest.mark.parametrize("text", ["keras-3.10", "pypy3.10-7.3.12", "\0", ">=3.11"])
def test_a_python_version_that_is_not_understood_is_only_noted(text):
    write(".python-version", text)
    spec = load_spec(Spec())
    assert spec.preferred_python is None
    assert "ignored" in said(spec.parsed, "input-dropped")


def test_an_export_of_anaconda():
    names = """_tflow_select=2.1.0=gpu anaconda-navigator=2.6 cpuonly=2.0=0 pytorch-cuda=11.8
        pytorch-mutex=1.0=cuda numpy-base=1.23.5=py39_0 tensorflow-mkl=2.12 icc_rt m2w64-gcc-libs
        win_inet_pton=1.1.0 secretstorage=3.3 pytorch=2.0=py3.9_cuda11.8_0 python>=3.9,<3.12"""
    text = "".join(f"- {name}\n" for name in names.split())
    found = read("environment.yml", f"dependencies:\n{text}- pip: [pywin32==306, nvidia-nccl-cu12]")
    assert on(found.requirements) == ["numpy==1.23.5.*", "tensorflow==2.12.*", "torch==2.0.*"]
    assert "secretstorage==3.3.*" in on(found.requirements, "linux-x86_64")
    assert (found.python, found.requires_python) == (None, (">=3.9,<3.12",))
    assert "cpuonly pytorch-cuda pytorch-mutex" in said(found, "input-dropped")
    assert "win_inet_pton secretstorage pywin32" in said(found, "input-changed")


@pytest.mark.parametrize(
    "line",
    [
        "-r file:b.txt",
        "-r file:./b.txt",
        "-r file://{cwd}/b.txt",
        "--prefer-binary -r b.txt",
        "--pre --requirement=b.txt",
        "-i https://example.org/simple -rb.txt",
        "-r 'b.txt' --prefer-binary",
        "--only-binary :all: -c file:c.txt -r b.txt",
        "six --extra-index-url https://example.org/simple",
    ],
)
@pytest.mark.parametrize("layout", ["{}", 'dependencies:\n- pip:\n  - "{}"'])
def test_includes_among_other_options(line, layout):
    write("b.txt", "six")
    write("c.txt", "six<2")
    assert on(read("a", layout.format(line.format(cwd=Path.cwd()))).requirements) == ["six"]


def test_a_package_after_a_switch_is_not_dropped_in_silence():
    assert "--prefer-binary six" in said(read("a.txt", "--prefer-binary six"), "input-dropped")
