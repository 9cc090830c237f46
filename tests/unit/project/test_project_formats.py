"""pyproject.toml, Poetry, Pipfile, setup.cfg and project folders."""

from pathlib import Path

import pytest

from tests.support.readers import on, read, refusal, said, write
from tfmacenv.project.spec import LocalProject

PROJECT = """
    [project]
    name = "My_App"
    requires-python = ">=3.10"
    dependencies = ["six"]
    [project.optional-dependencies]
    TF = ["tensorflow<2.16", "my-app[plot]; sys_platform == 'linux'"]
    plot = ["matplotlib", "my.app[tf]"]
    all = ["my-app[tf,plot]"]
    [dependency-groups]
    Dev_Tools = ["ruff", {include-group = "test"}]
    test = ["pytest", "my-app"]
    broken = [3.5]
"""
POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\n'
PIPFILE = """
    [[source]]
    url = "https://ci:hunter2-secret@packages.example.org/t0ken/simple"
    [packages]
    Flask = "*"
    tensorflow = "==2.15.0"
    "requests[socks]" = ">=2"
    pywinusb = {version = "*", sys_platform = "== 'win32'"}
    lib = {git = "https://git.example.org/lib.git", ref = "v1", extras = ["io"]}
    [dev-packages]
    pytest = "7.4"
    [docs]
    sphinx = "*"
    [scripts]
    run = "python app.py"
    [requires]
    python_version = "3.10"
"""
SETUP_CFG = """
    [metadata]
    name = app
    [options]
    python_requires = >=3.9.*
    install_requires =
        six>=1  # a comment
        tomli; python_version < "3.11"
    [options.extras_require]
    tf = tensorflow; keras
    mac = appnope; sys_platform == "darwin"
    all =
        %(tf)s
        tqdm
"""
SETUP_PY = 'import setuptools\nopen("ran", "w")\nsetuptools.setup(python_requires="<3.12")\n'


@pytest.mark.parametrize(
    ("parts", "more"),
    [
        ({}, []),
        ({"extras": ["tf"]}, ["tensorflow<2.16"]),
        ({"extras": ["all"]}, ["matplotlib", "tensorflow<2.16"]),
        ({"groups": ["dev-tools"]}, ["pytest", "ruff"]),
    ],
)
def test_extras_and_groups(parts, more):
    found = read("pyproject.toml", PROJECT, **parts)
    assert on(found.requirements) == sorted(["six", *more])
    assert found.requires_python == (">=3.10",)


def test_a_self_reference_passes_its_marker_on():
    found = read("pyproject.toml", PROJECT, extras=["tf"])
    assert "matplotlib" in on(found.requirements, "linux-x86_64")


def test_what_was_not_taken_is_named():
    found = read("pyproject.toml", PROJECT, groups=["test"])
    assert said(found, "optional-not-read") == (
        "Not taken from pyproject.toml: the extras tf, plot, all (--extra NAME); "
        "the groups dev-tools, broken (--group NAME)."
    )
    assert "only with --extra tf." in said(found, "optional-tensorflow")
    assert "my-app" in said(found, "input-changed")
    assert not said(read("pyproject.toml", extras=["all"]), "optional-tensorflow")


@pytest.mark.parametrize(
    ("text", "parts", "cause"),
    [
        (
            PROJECT,
            {"extras": ["gpu"]},
            "no extra gpu in pyproject.toml. Choose from: all, plot, tf",
        ),
        (PROJECT, {"extras": ["test"]}, "Use --group test."),
        (PROJECT, {"groups": ["broken"]}, "dependency-groups.broken[0] must be in quotes"),
        ('[dependency-groups]\na = [{include-group = "a"}]', {"groups": ["a"]}, "a -> a"),
        ('[dependency-groups]\na = [{include-group = "b"}]', {"groups": ["a"]}, "does not exist"),
        ("[tool.ruff]", {}, "declares no dependencies"),
        ("project = 3", {}, "project must be a table"),
        (POETRY + 'six = "^one"', {}, "'^one' is not a version constraint"),
        (POETRY + "six = 1.5", {}, "must be in quotes"),
        (POETRY + 'six = {version = "1", python = true}', {}, "six.python must be text"),
        ("a = " + "[" * 5000, {}, "not valid TOML"),
    ],
)
def test_a_mistake_is_named(text, parts, cause):
    assert cause in refusal("pyproject.toml", text, **parts)


def test_a_part_needs_a_file_that_has_parts():
    assert "-r pyproject.toml" in refusal("requirements.txt", "six", groups=["dev"])


def test_groups_that_multiply_are_read_once_each():
    lines = [
        f'g{n} = [{{include-group = "g{n + 1}"}}, {{include-group = "G{n + 1}"}}]'
        for n in range(2000)
    ]
    text = "\n".join(["[dependency-groups]", *lines, 'g2000 = ["six"]'])
    assert on(read("pyproject.toml", text, groups=["g0"]).requirements) == ["six"]


def test_the_settings_of_uv():
    write("lib/pyproject.toml", "")
    write("members/core/pyproject.toml", '[project]\nname = "Core"')
    text = """
        [project]
        dependencies = ["lib[io]>=1", "core", "tool", "torch"]
        [tool.uv]
        dev-dependencies = ["ruff"]
        constraint-dependencies = ["numpy<2"]
        override-dependencies = ["six<1"]
        workspace.members = ["members/*"]
        index = [{name = "cpu", url = "https://wheels.example.org/cpu"}]
        [tool.uv.sources]
        lib = {path = "lib"}
        core = {workspace = true}
        tool = {git = "git@git.example.org:team/tool.git", tag = "v2", subdirectory = "py"}
        torch = [{index = "cpu", marker = "sys_platform == 'linux'"}]
    """
    found = read("pyproject.toml", text, groups=["dev"])
    tool = "tool @ git+ssh://git@git.example.org/team/tool.git@v2#subdirectory=py"
    assert on(found.requirements) == ["ruff", tool, "torch"]
    assert found.local == (
        LocalProject(Path("lib").absolute(), extras=("io",)),
        LocalProject(Path("members/core").resolve(), editable=True),
    )
    assert on(found.constraints) == ["numpy<2"]
    assert "override-dependencies" in said(found, "input-dropped")
    assert "wheels.example.org" in said(found, "input-dropped")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"^1.2.3"', "<2.0.0,>=1.2.3"),
        ('"^0.2"', "<0.3,>=0.2"),
        ('"~1.2"', "<1.3,>=1.2"),
        ('"1.2.*"', "==1.2.*"),
        ('"*"', ""),
        ('"1.2"', "==1.2"),
        ('">= 1.2, != 1.5"', "!=1.5,>=1.2"),
        ('"^1.2, != 1.5"', "!=1.5,<2.0,>=1.2"),
        ('"^1.0 || ^2.0"', "<3.0,>=1.0"),
        ('"~1.1 || ~1.3"', "!=1.2.*,<1.4,>=1.1"),
        ('"^1.0 || ^3.0"', "<4.0,>=3.0"),
        ('{version = "^1", extras = ["A"]}', "[a]<2,>=1"),
        ('[{version = "1", python = "<3.11"}, {version = "2", python = "^3.11"}]', "==2"),
        ('[{version = "1", platform = "darwin"}, {version = "2", platform = "linux"}]', "==1"),
        ("{version = '1', markers = \"platform_machine == 'arm64'\"}", "==1"),
        ('{git = "https://git.example.org/l", rev = "a1"}', " @ git+https://git.example.org/l@a1"),
        ('{url = "https://example.org/lib.zip"}', " @ https://example.org/lib.zip"),
    ],
)
def test_poetry_constraints(written, meant):
    found = on(read("pyproject.toml", f"{POETRY}lib = {written}").requirements)
    assert found == [f"lib{meant}"]


def test_a_poetry_project():
    write("lib/setup.py", "")
    text = """
        python = ">=3.9,<3.12"
        lib = {path = "lib", develop = true}
        Plot_Lib = {version = "2", optional = true}
        [tool.poetry.extras]
        plot = ["plot-lib"]
        [tool.poetry.dev-dependencies]
        black = "*"
        [tool.poetry.group.dev.dependencies]
        ruff = "*"
    """
    found = read("pyproject.toml", POETRY + text)
    assert (found.requirements, found.requires_python) == ((), (">=3.9,<3.12",))
    assert found.local == (LocalProject(Path("lib").absolute(), editable=True),)
    found = read("pyproject.toml", extras=["plot"], groups=["dev"])
    assert on(found.requirements) == ["black", "plot-lib==2", "ruff"]


@pytest.mark.parametrize(
    ("project", "meant"),
    [
        ('dynamic = ["dependencies"]', ["lib @ git+https://git.example.org/lib", "six==1"]),
        ('dependencies = ["lib (>=1)"]', ["lib @ git+https://git.example.org/lib"]),
    ],
)
def test_poetry_2(project, meant):
    text = f'[project]\n{project}\n{POETRY}six = "1"\nlib = {{git = "https://git.example.org/lib"}}'
    assert on(read("pyproject.toml", text).requirements) == meant


@pytest.mark.parametrize("name", ["Pipfile", "PIPFILE", "Pipfile.mac"])
def test_a_pipfile(name):
    found = read(name, PIPFILE, groups=["dev"])
    assert on(found.requirements) == [
        "flask",
        "lib[io] @ git+https://git.example.org/lib.git@v1",
        "pytest==7.4",
        "requests[socks]>=2",
        "tensorflow==2.15.0",
    ]
    assert found.python == (3, 10)
    assert "the group docs" in said(found, "optional-not-read")
    assert f"{name}: packages.example.org If" in said(found, "input-dropped")


@pytest.mark.parametrize("name", ["setup.cfg", "Setup.CFG", "mac.cfg"])
def test_a_setup_cfg(name):
    found = read(name, SETUP_CFG, extras=["all", "mac"])
    assert on(found.requirements) == ["appnope", "keras", "six>=1", "tensorflow", "tqdm"]
    assert on(found.requirements, "linux-x86_64", 10)[-2:] == ["tomli", "tqdm"]
    assert found.requires_python == (">=3.9",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("Pipfile", PIPFILE), ("setup.cfg", SETUP_CFG), ("pyproject.toml", PROJECT)]
)
def test_files_saved_on_windows(name, text, encoding):
    clean = read(name, text)
    Path(name).write_bytes(Path(name).read_text().replace("\n", " \r\n").encode(encoding))
    assert read(name) == clean


DYNAMIC = '[project]\nname = "app"\ndynamic = ["dependencies"]\n'


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\ndependencies = ["six"]', "Pipfile": PIPFILE},
        {"Pipfile": '[packages]\nsix = "*"', "requirements.txt": "tqdm"},
        {"setup.cfg": "[options]\ninstall_requires = six", "setup.py": SETUP_PY},
        {"requirements.txt": "six", "pyproject.toml": "[tool.ruff]"},
        {"requirements.txt": "six", "setup.py": "print('an installer of its own')"},
        {"environment.yml": "dependencies: [six]", "setup.cfg": "[flake8]"},
        {
            "pyproject.toml": DYNAMIC + '[tool.setuptools.dynamic]\ndependencies.file = "a.in"',
            "a.in": "six  # why",
        },
    ],
)
def test_a_folder_gives_what_it_declares(files):
    for name, text in files.items():
        write(f"app/{name}", text)
    found = read("app")
    assert (on(found.requirements), found.local) == (["six"], ())
    assert f"read from app/{next(iter(files))}." in said(found, "input-source")


@pytest.mark.parametrize("given", ["app", "app/setup.py", "app/setup.cfg", "app/pyproject.toml"])
def test_a_setup_script_is_left_to_the_build_backend(given):
    write("app/setup.py", SETUP_PY)
    write("app/setup.cfg", "[flake8]")
    write("app/pyproject.toml", '[build-system]\nrequires = ["setuptools"]')
    found = read(given, extras=["tf"])
    assert found.local == (LocalProject(Path("app").absolute(), True, ("tf",)),)
    assert found.requires_python == ("<3.12",)
    assert "build backend" in said(found, "input-source")
    assert not list(Path().rglob("ran"))


def test_dynamic_dependencies_are_left_to_the_build_backend():
    assert read("pyproject.toml", DYNAMIC).local == (LocalProject(Path.cwd(), editable=True),)


def test_a_folder_mentions_its_lock():
    write("app/pyproject.toml", PROJECT)
    write("app/uv.lock", "version = 1")
    assert "give -r app/uv.lock" in said(read("app"), "input-source")


def test_a_folder_with_nothing_to_read_names_likely_files():
    write("app/requirements/mac.txt", "six")
    assert "app/requirements/mac.txt may list them" in refusal("app")


def test_a_project_that_gives_no_packages_is_pointed_out():
    assert "No packages" in said(read("pyproject.toml", '[project]\nname = "app"'), "input-empty")


def test_a_git_package_is_said_not_to_be_editable():
    text = '[packages]\nlib = {git = "https://git.example.org/lib", editable = true}'
    assert "not editable" in said(read("Pipfile", text), "input-changed")
