"""The command's flags, its input and what it borrows from this machine."""

import gzip
import io
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import invoke
from tests.support.logs import ALL, named
from tfmacenv.actions import Create
from tfmacenv.diagnose import reading
from tfmacenv.diagnose.explain import explain_output
from tfmacenv.errors import InputError
from tfmacenv.host import machine
from tfmacenv.matrix.load import load_matrix
from tfmacenv.target import Target

M1 = Target("macos", "arm64", "arm64", (3, 12), (14, 5))


def diagnose(log, *flags):
    Path("log").write_bytes(log if isinstance(log, bytes) else log.encode())
    return invoke("diagnose", "log", "--json", *flags)


def ask(requirement, flags):
    return invoke("diagnose", "--requirement", requirement, *flags.split(), "--json")


def test_rosetta_and_an_intel_mac_are_ranked_with_the_command_that_tells_them_apart():
    outcome = diagnose(named("06").log)
    assert outcome.ids == ["intel-dropped", "rosetta-python"]
    first, second = outcome.json["findings"]
    assert (first["severity"], second["severity"]) == ("error", "warning")
    assert first["fix"][0] == "sysctl -n machdep.cpu.brand_string"
    assert "Python 3.9 and 3.10 sees on Intel Macs" in first["evidence"][1]


def test_a_log_that_disagrees_with_the_flags_is_evidence():
    case = named("flags-say-native")
    assert "under Rosetta" in diagnose(case.log, *case.flags).json["findings"][0]["evidence"][-1]
    case = named("docker-buildkit")
    assert "container" in diagnose(case.log, *case.flags).json["findings"][0]["evidence"][-1]


def test_the_result_holds_what_the_log_showed():
    assert diagnose(named("09").log).result == {
        "cause": "macos-too-old",
        "requirements": ["tensorflow==2.18.0"],
        "log": {
            "os": "macos",
            "arch": "arm64",
            "macos": "11.0",
            "hardware": None,
            "python": None,
            "pip": None,
        },
    }


@pytest.mark.parametrize(
    ("hardware", "more", "cause"),
    [
        ("arm64", "", "rosetta-python"),
        ("x86_64", "", "intel-dropped"),
        ("arm64", "Metal device set to: AMD Radeon Pro 5500M\n", "intel-dropped"),
    ],
)
def test_this_mac_fills_in_unless_the_log_is_from_another(monkeypatch, hardware, more, cause):
    monkeypatch.setattr(machine, "read_machine", lambda: machine.Machine(True, hardware, (14, 5)))
    assert diagnose(more + named("06").log).ids[0] == cause
    assert diagnose(named("06").log, "--hardware", "x86_64").ids == ["intel-dropped"]


@pytest.mark.parametrize(
    ("requirement", "flags", "id"),
    [
        ("tensorflow-macos==2.9.0", "--macos 14 --python 3.12", "python-too-new"),
        ("TensorFlow_MacOS == 2.9.0", "--macos 14 --python 3.10", "wheel-available"),
        ("tensorflow-macos==2.9.0", "--macos 14", "wheel-available"),
        (
            "tensorflow-macos==2.7.0",
            "--macos 12 --arch intel --python 3.9",
            "no-wheel-for-python-on-arch",
        ),
        ("tensorflow==2.18.1", "--macos 14 --arch x86_64", "intel-dropped"),
        ("tensorflow==2.18.1", "--hardware arm64 --arch x86_64", "rosetta-python"),
        ("tensorflow-metal>=1", "--macos 11.7 --python 3.9", "macos-too-old"),
        ("tensorflow-macos", "--macos 10.16 --arch x86_64 --python 3.9", "macos-version-compat"),
        ("tensorflow==9", "--macos 14", "version-not-published"),
        ("tensorflow-gpu", "--macos 14", "wrong-distribution-name"),
    ],
)
def test_a_requirement_needs_no_log(requirement, flags, id):
    outcome = ask(requirement, flags)
    assert (outcome.code, outcome.ids[0]) == (0, id)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--requirement", "tensorflow=2"], "is not a requirement"),
        (["--requirement", "flask"], "--online"),
        (["--requirement", "tensorflow", "log"], "not both"),
        (["missing.log"], "Cannot read the log missing.log"),
        (["."], "Cannot read the log"),
        (["log", "--arch", "arm64", "--hardware", "intel"], "cannot run an arm64"),
    ],
)
def test_bad_usage_is_named(arguments, words):
    outcome = invoke("diagnose", *arguments)
    assert outcome.code == 2
    assert words in outcome.text


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(named("24").log.encode()),
        b"\xcf\xfa\xed\xfe" + bytes(4000),
        bytes(100),
        b"\xff\xfe" + random.Random(0).randbytes(4000),
    ],
    ids=["gzip", "mach-o", "zeros", "false-bom"],
)
def test_binary_input_is_refused(data):
    outcome = diagnose(data)
    assert outcome.code == 2
    assert "binary" in outcome.json["findings"][0]["summary"]


def test_an_oversized_file_or_stream_is_refused(monkeypatch):
    with open("big", "wb") as file:
        file.truncate(reading.LOG_LIMIT + 1)
    assert "limit of 256 MB" in invoke("diagnose", "big").text
    monkeypatch.setattr(reading, "LOG_LIMIT", 300_000)
    with pytest.raises(InputError, match="larger than"):
        list(reading.read_chunks(io.BytesIO(b"word " * 100_000), "The input"))


def test_an_empty_log_hints_at_stderr():
    Path("log").touch()
    outcome = invoke("diagnose", "log")
    assert outcome.code == 0
    assert "2>&1" in outcome.text


@pytest.mark.parametrize("margin", range(0, 60, 7))
def test_credentials_stay_out_of_the_evidence(margin):
    line = (
        "x" * margin + " Failed to fetch: https://ann:s3cretword@mirror.example/simple/tensorflow/"
    )
    outcome = diagnose("\n".join(line[at : at + 60] for at in range(0, len(line), 60)))
    assert outcome.ids == ["index-unreachable"]
    assert "cret" not in outcome.stdout


def test_our_own_failures_need_not_name_tensorflow():
    assert (
        explain_output(named("other-conflict").log, M1, load_matrix(), Create())[0].id
        == "dependency-conflict"
    )
    assert (
        explain_output(named("other-build").log, M1, load_matrix(), Create())[0].id
        == "source-build-failed"
    )
    assert explain_output(named("41").log, M1, load_matrix(), Create()) == []
    assert explain_output("", None, load_matrix(), Create()) == []


PIECES = sorted({piece for case in ALL for piece in case.log.replace("(", "\n(").splitlines()})


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=12), st.sampled_from("\n "))
def test_no_mixture_of_logs_breaks_it(pieces, separator):
    assert diagnose(separator.join(["log", *pieces]).encode("utf-8", "replace")).code in (0, 2)
