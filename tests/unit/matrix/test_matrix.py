import json
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tfmacenv.matrix.evidence import evidence_for
from tfmacenv.matrix.load import load_matrix

SAMPLE = Path(__file__).parents[2] / "samples/matrix-1.toml"
ROW = '[[stack]]\ntensorflow = "2.18.1"\nmetal = "1.2.0"\narch = "arm64"\n'


def check(tmp_path, text):
    (tmp_path / "team.toml").write_text(text)
    return invoke("matrix", "check", "team.toml", "--json")


def test_the_shipped_matrix_is_valid_and_covers_every_minor():
    assert invoke("matrix", "check").code == 0
    for arch, last in (("arm64", 22), ("x86_64", 16)):
        minors = {s.tensorflow.minor for s in load_matrix().stacks if s.arch == arch}
        assert minors == set(range(5, last + 1))


def test_rows_have_the_evidence_that_they_should_and_broken_ones_claim_no_success():
    matrix = load_matrix()
    for stack in matrix.stacks:
        evidence = set(evidence_for(stack, matrix))
        if stack.broken:
            assert not evidence & {"resolves", "twin"}, stack
            assert stack.broken != "plugin-abi-mismatch" or "links" not in evidence, stack
        else:
            assert ("links" in evidence) == bool(stack.metal), stack
            assert ("resolves" in evidence) == (not stack.build), stack


def test_every_profile_has_a_twin_that_passed():
    rows = [row for row in invoke("matrix", "--json").result["stacks"] if row["profiles"]]
    assert len(rows) == 9
    assert all("twin" in row["evidence"] for row in rows)


def test_machine_flags_filter_the_rows():
    done = invoke("matrix", "--json", "--macos", "12.4", "--arch", "intel", "--python", "3.11")
    pairs = [tuple(row["packages"].values()) for row in done.result["stacks"]]
    assert [pair for pair in pairs if len(pair) == 2] == [("2.12.0", "0.8.0"), ("2.12.1", "0.8.0")]
    assert done.result["profiles"]["stable"] == {"x86_64": None}
    assert max(map(len, invoke("matrix").stdout.splitlines())) <= 80


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_team_file_of_format_1_lays_its_rows_over_ours(tmp_path, encoding):
    team = tmp_path / "team.toml"
    team.write_bytes(SAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    flags = ("resolve", "--json", "--matrix", team, "--macos", "14")
    done = invoke(*flags, "--profile", "team")
    assert done.result["packages"] == {"tensorflow-macos": "2.14.1", "tensorflow-metal": "1.2.0"}
    assert {"h5py<3.10", "pandas<3", "numpy<2"} <= {b["requirement"] for b in done.result["bounds"]}
    assert "h5py" not in done.result["pins"]  # ours breaks the team's bound
    assert not done.result["pins_complete"]
    assert "step-time-collapse" in done.ids
    assert done.result["evidence"] == ["reported", "links"]
    assert invoke(*flags, "--profile", "latest").ids == ["known-bad-pair"]
    assert invoke(*flags).result["packages"]["tensorflow"] == "2.18.1"


def test_a_ban_on_one_python_leaves_the_others_and_a_profile_shares_its_plugin(tmp_path):
    profile = '[profile.x]\nmetal = "1.1.0"\narm64 = { tensorflow = "2.17" }\n'
    assert check(tmp_path, profile + ROW + 'python = "3.9"\nbroken = "ban"\nnote = "No."').code == 0
    flags = ("resolve", "--json", "--matrix", "team.toml", "--macos", "14")
    assert "[ban]" in invoke("resolve", *flags[2:], "--python", "3.9").stderr
    assert invoke(*flags, "--python", "3.12").code == 0
    assert invoke(*flags, "--profile", "x").result["packages"]["tensorflow-metal"] == "1.1.0"


def test_a_team_may_list_a_release_that_is_newer_than_we_know(tmp_path):
    row = '[[stack]]\ntensorflow = "2.40.0"\nmetal = "3.0.0"\narch = "arm64"\npython = ["3.14"]'
    assert check(tmp_path, row).code == 0
    done = invoke(
        "resolve", "--json", "--matrix", "team.toml", "--macos", "26", "--tensorflow", "2.40"
    )
    assert done.result["pins"] == {"tensorflow": "2.40.0", "tensorflow-metal": "3.0.0"}
    assert done.result["evidence"] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROW + 'pyton = "3.11"', "stack[0].pyton is not a known key. Did you mean python?"),
        (ROW + "python = [3.10]", "stack[0].python[0] must be in quotes"),
        (ROW + 'python = "3.13"', "stack[0].python lists 3.13, but"),
        (ROW + 'macos = "11.0"', "stack[0].macos is 11.0, but"),
        (ROW + 'bounds = ["numpy"]', "stack[0].bounds[0] is wrong"),
        (ROW + 'broken = "no"', "stack[0].note must give the reason"),
        (ROW + ROW.replace("1.2.0", "1.1.0"), "stack[1].metal cannot load with tensorflow 2.18.1"),
        (
            ROW.replace("arm64", "x86_64"),
            "stack[0].tensorflow names tensorflow 2.18.1, which has no",
        ),
        (ROW.replace("arm64", "ppc"), "stack[0].arch is wrong"),
        (ROW.replace("[[stack]]", "[stack]"), "write [[stack]]"),
        ('[[stack]]\narch = "arm64"', "stack[0].tensorflow is missing"),
        ('[profile.x]\ntensorflow = "2.21"', "profile.x.tensorflow names a pair that no usable"),
        ('[profile.x]\nx86_64 = { tensorflow = "2.18" }', "profile.x.x86-64 names a pair"),
        ('[[issue]]\nid = "a"\nsummary = "b"\nreports = ["c"]', "issue[0].reports names c"),
        (ROW.replace("2.18.1", "2.18"), "stack[0].tensorflow is wrong: a row needs whole releases"),
        (ROW.replace("2.18.1", "2.14.0") + 'distribution = "tensorflow"', "use tensorflow-macos"),
        (ROW + 'bounds = "setuptools>=82"', "stack[0].bounds contradicts setuptools<82"),
        ('[[plugin]]\nversion = "2"\nlinks = "===x"\nmacos.arm64 = "14"', "plugin[0].links is"),
        ("schema = 2", "newer format"),
        ("<<<<<<< HEAD\n", "merge conflict at line 1"),
        ("[[stack]", "not valid TOML"),
        ("#" * 3_000_000, "limit of 2 MB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_is_refused_by_its_key(tmp_path, text, words):
    done = check(tmp_path, text)
    assert done.code == 2
    assert words in done.json["findings"][0]["summary"]


def synthetic_record(**machine):
    record = json.loads(SAMPLE.with_name("verify-report-1.json").read_text())
    record["result"]["machine"].update(machine)
    record["result"]["stack"]["packages"]["tensorflow"] = "2.17.1"  # a row without reports
    return record


@pytest.mark.parametrize(("errors", "outcome"), [([], "works"), (["memory-growth"], "leak")])
def test_a_verify_record_becomes_evidence_on_its_row(tmp_path, errors, outcome):
    findings = [{"id": id, "severity": "error"} for id in errors]
    (tmp_path / "run.json").write_text(json.dumps({**synthetic_record(), "findings": findings}))
    (tmp_path / "team.toml").write_text(invoke("matrix", "evidence", "run.json").stdout)
    flags = ("resolve", "--json", "--macos", "15", "--tensorflow", "2.17.1")
    assert "reported" not in invoke(*flags).result["evidence"]
    result = invoke(*flags, "--matrix", "team.toml").result
    assert "reported" in result["evidence"]
    assert [report["outcome"] for report in result["reports"]] == [outcome]


@pytest.mark.parametrize(
    "record", [synthetic_record(os="other"), synthetic_record(virtual=True), {"result": 1}, []]
)
def test_only_a_record_from_a_real_mac_is_evidence(tmp_path, record):
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert invoke("matrix", "evidence", "run.json").code == 2
