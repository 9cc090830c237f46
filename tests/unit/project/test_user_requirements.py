from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfmacenv.errors import InputError
from tfmacenv.project.spec import LocalProject, UserRequirements
from tfmacenv.project.user_requirements import read_requirements
from tfmacenv.redact import redact

SAMPLES = Path(__file__).parents[2] / "samples" / "inputs"


def read(text, name="requirements.txt"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_requirements([], [Path(name)])


def lines(extras):
    return [str(requirement) for requirement in extras.requirements]


def project(name="lib"):
    folder = Path(name).absolute()
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text("")
    return folder


def test_nothing_given_is_empty():
    assert read_requirements([], []) == read_requirements([""], []) == UserRequirements()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_requirements_file_reads_alike_however_it_was_saved(encoding):
    text = (SAMPLES / "requirements.txt").read_text().replace("\n", " \r\n")
    extras = read(text.encode(encoding))
    assert lines(extras) == [
        "tensorflow==2.9",
        "pandas[parquet]<3,>=1.5",
        'scikit_learn==1.3.2; python_version >= "3.9"',
        "six==1.17.0",
    ]
    assert "Hashes were not carried over" in extras.notes[0].summary


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("six\u00a0>=\u00a01\u200b", "six>=1"),
        ("six; os_name == \u201cposix\u201d", 'six; os_name == "posix"'),
        ("six; platform_release != 'a/b'", 'six; platform_release != "a/b"'),
        ("six>=1 \\\n  ,<2", "six<2,>=1"),
        ("# gone \\\nsix", "six"),
        ("six @ file:///tmp/build/80754af9/six_1644875935023/work", "six"),
        ("six @ file:///gone/six-1.16.0-py3-none-any.whl#sha256=00", "six==1.16.0"),
        ("http://h/six-1.0-py3-none-any.whl", "six @ http://h/six-1.0-py3-none-any.whl"),
        ("-e git+ssh://git@h/r.git@v1#egg=lib", "lib @ git+ssh://git@h/r.git@v1"),
        ("lib @ git+https://h/r.git#subdirectory=a", "lib @ git+https://h/r.git#subdirectory=a"),
        ("pkg_resources==0.0.0\nsix", "six"),
        ("--only-binary :all:\nsix\nsix", "six"),
    ],
)
def test_odd_lines(written, meant):
    assert [line.replace("@ ", " @ ").replace("  ", " ") for line in lines(read(written))] == [
        meant
    ]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("six\nnumpy=1.23", "line 2: 'numpy=1.23' is not a requirement: write =="),
        ("numpy 1.23", "write numpy==1.23"),
        ("--frozen", "not an option"),
        ("-r", "needs a value"),
        ("-r gone.txt", "line 1: Cannot read the included file gone.txt"),
        ("-r https://h/r.txt", "download"),
        ("./gone", "./gone does not exist"),
        ("-e .", "folder with pyproject.toml or setup.py"),
        ("git+https://h/r.git", "write NAME @"),
        ("lib @ https://${NO_SUCH_TOKEN}@h/lib.zip", "NO_SUCH_TOKEN is not set"),
        ("<<<<<<< HEAD\nsix\n=======\n>>>>>>> main", "merge conflict"),
    ],
)
def test_a_bad_line_is_named(written, cause):
    with pytest.raises(InputError) as caught:
        read(written)
    assert cause in str(caught.value)


def test_includes_are_relative_to_their_file_and_may_loop():
    Path("my reqs").mkdir()
    Path("my reqs/base.txt").write_text("-r ../requirements.txt\n-climits.txt\nsix")
    Path("my reqs/limits.txt").write_text("numpy[x]<2")
    extras = read('--requirement="my reqs/base.txt"\n-r my reqs\\base.txt\ntqdm')
    assert lines(extras) == ["six", "tqdm"]
    assert [str(limit) for limit in extras.constraints] == ["numpy<2"]


def test_local_projects():
    plain, odd = project(), project("caf\u00e9 [old]")
    extras = read("-e ./lib[Plot, io]\n./caf\u00e9 [old]\nlib @ file:lib ; os_name == 'posix'")
    assert extras.local == (
        LocalProject(plain, True, ("io", "plot")),
        LocalProject(odd),
        LocalProject(plain, marker='os_name == "posix"'),
    )


def test_index_options_are_reported_without_their_secrets(monkeypatch):
    monkeypatch.setenv("TEAM_TOKEN", "s3cr3t-value")
    (note,) = read("--extra-index-url https://h/${TEAM_TOKEN}/simple").notes
    assert (note.id, note.severity) == ("input-dropped", "warning")
    assert "s3cr3t" not in redact(note.evidence[0])


def test_an_empty_file_is_pointed_out():
    assert [note.id for note in read("").notes] == ["input-empty"]


def test_a_pyproject_gives_its_dependencies():
    assert lines(read('[project]\ndependencies = ["six>=1"]', "pyproject.toml")) == ["six>=1"]


def test_a_conda_environment():
    text = (SAMPLES / "environment.yml").read_text()
    extras = read(text.replace("name: ", "name:\u00a0").encode("utf-16"), "environment.yml")
    assert extras.python == (3, 10)
    assert lines(extras) == [
        "tensorflow-deps==2.9.0.*",
        "numpy==1.23.*",
        "matplotlib<4,>=3.5",
        "tensorflow-macos==2.9.0",
        "tqdm",
    ]
    assert [(note.id, note.evidence) for note in extras.notes] == [
        ("input-changed", ("matplotlib-base: matplotlib",)),
        ("input-dropped", ("hdf5",)),
    ]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("numpy=1.23.5=py39h1398885_0", ["numpy==1.23.5.*"]),
        ("numpy==1.23.5", ["numpy==1.23.5"]),
        ("numpy 1.23.* py39*", ["numpy==1.23.*"]),
        ("numpy >= 1.20, <2", ["numpy<2,>=1.20"]),
        ("numpy>=1.20.*", ["numpy>=1.20"]),
        ("numpy[version='>=1.2']", ["numpy>=1.2"]),
        ("numpy=1.22|1.23", ["numpy"]),
        ("conda-forge/osx-arm64::PyTorch", ["torch"]),
        ("librosa", ["librosa"]),
        ("libpng=1.6.39", []),
        ("x264=1.2=h57fd34a_2", []),
        ("sel(osx): appnope", ['appnope; sys_platform == "darwin"']),
        ("pip:", []),
    ],
)
def test_conda_specs(written, meant):
    assert lines(read(f"dependencies:\n- {written}", "env.yaml")) == meant


def test_conda_list_export():
    extras = read(
        "# $ conda create --name <env> --file <this file>\npython=3.9.1=h0_0\nsix=1.0=py_0"
    )
    assert (extras.python, lines(extras)) == ((3, 9), ["six==1.0.*"])


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("name: x", "needs one `dependencies:` list"),
        ("dependencies:\n- [a", "not valid YAML at line 2"),
        ("dependencies:\n- npm:\n  - left-pad", "only `pip:` takes a list"),
        ("dependencies:\n- numpy pandas", "line 2: 'numpy pandas' is not a conda package"),
        ("dependencies:\n- pip:\n  - a=1", "line 3: 'a=1' is not a requirement"),
    ],
)
def test_a_bad_environment_is_named(written, cause):
    with pytest.raises(InputError) as caught:
        read(written, "environment.yml")
    assert cause in str(caught.value)


@given(st.lists(st.sampled_from([*"-er[]@;:/.=# \\\"'~1a", "file:", "http://", "--hash"])))
def test_any_line_is_read_or_refused(pieces):
    try:
        assert isinstance(read_requirements(["".join(pieces)], []), UserRequirements)
    except InputError as error:
        assert "--with" in str(error)
