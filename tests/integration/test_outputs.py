"""--report and -o replace only an empty file, or one of their own kind."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import invoke, tfmacenv
from tests.support.fake_tensorflow import fake_venv
from tests.support.team import LOCK, lock, pins, run_fix, serve_team

SCRIPT = "open('ran', 'w')\n"


def watch(report, *job):
    return tfmacenv("watch", "--report", report, "--", *(job or ["true"]))


def verify(report):
    return invoke("verify", fake_venv(Path("env")), "--json", "--report", report)


def test_watch_refuses_before_it_starts_the_job():
    script = Path("train.py")
    script.write_text(SCRIPT)
    done = watch(script, sys.executable, script)
    assert (done.code, script.read_text(), Path("ran").exists()) == (2, SCRIPT, False)
    assert "train.py exists and is not" in done.text


def test_watch_leaves_a_file_that_the_job_wrote_meanwhile():
    done = watch("run.json", "sh", "-c", "echo '{\"loss\": 1}' > run.json; exit 7")
    assert (done.code, json.loads(Path("run.json").read_text())) == (7, {"loss": 1})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.txt", b"my notes"),
        ("run.json", b'{"schema": 1, "loss": 0.3}'),
        ("index.html", b"<!doctype html><title>My results</title>"),
        ("weights.json", b"\x93NUMPY\0"),
        ("deep.json", b"[" * 100_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_left_alone_even_through_a_link(name, content):
    Path(name).write_bytes(content)
    Path("link.json").symlink_to(name)
    assert (verify(name).ids, watch(name).code, watch("link.json").code) == (["file-exists"], 2, 2)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("name", ["run.json", "run.html"])
def test_an_empty_file_and_an_earlier_report_are_replaced(name):
    Path(name).touch()
    assert (watch(name, "echo", "9" * 400).code, watch(name, "echo", "second").code) == (0, 0)
    assert "second" in Path(name).read_text()
    assert verify(name).ids == ["file-exists"]


def test_a_report_from_the_first_release_is_replaced():
    sample = Path(__file__).parents[1] / "samples/verify-report-1.json"
    Path("record.json").write_bytes(sample.read_bytes())
    assert "file-exists" not in verify("record.json").ids
    assert Path("record.json").read_bytes() != sample.read_bytes()


def test_a_read_only_report_is_left_alone():
    report = Path("run.json")
    watch(report)
    report.chmod(0o444)
    before, done = report.read_bytes(), watch(report, "echo", "second")
    assert (done.code, report.read_bytes()) == (2, before)
    assert "read-only" in done.text


PROJECT = '[project]\nname = "mine"\ndependencies = ["extra"]\n[tool.tfmacenv]\n'


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("pyproject.toml", PROJECT, []),
        ("tfmacenv.toml", 'requirements = ["extra"]\n', []),
        ("pins.txt", "extra==1.0\n", ["-r", "pins.txt"]),
        ("pins.txt", "extra==1.0\n", ["-r", "outer.txt"]),
        ("train.py", SCRIPT, ["--with", "extra"]),
        ("requirements.txt", "extra\n", ["--with", "extra"]),
    ],
    ids=["project", "settings", "input", "included", "script", "loose requirements"],
)
def test_force_does_not_put_a_lock_over_an_input_or_another_file(index, name, text, flags):
    serve_team(index)
    Path(name).write_text(text)
    Path("outer.txt").write_text("-r pins.txt\n")
    done = invoke("lock", "--json", "--force", "-o", name, "--python", "3.9", *flags)
    assert (done.code, Path(name).read_text()) == (2, text)
    elsewhere = run_fix(done, done.ids[0], "--json").result
    assert {target["python"] for target in elsewhere["targets"]} == {"3.9"}
    assert pins("extra", Path(elsewhere["path"])) == ["1.0"] * 3


@pytest.mark.parametrize(
    ("path", "text"),
    [(LOCK, "lock-version = [cut"), (LOCK, 'lock-version = "1.0"'), (Path("a.txt"), "x==1\n")],
)
def test_force_replaces_a_damaged_or_foreign_lock_and_is_offered_with_every_flag(index, path, text):
    serve_team(index)
    path.write_text(text)
    refused = invoke("lock", "--json", "-o", path, "--with", "extra", "--platform", "macos-arm64")
    assert (refused.code, path.read_text()) == (2, text)
    assert run_fix(refused, refused.ids[0]).code == 0
    assert pins("extra", path) == ["1.0"]


def test_force_does_not_put_a_lock_over_an_input_of_the_projects_lock(index):
    serve_team(index)
    Path("pins.txt").write_text("extra==1.0\n")
    lock("-r", "pins.txt")
    done = invoke("lock", "--force", "-o", "pins.txt")
    assert (done.code, Path("pins.txt").read_text()) == (2, "extra==1.0\n")


def test_a_read_only_lock_is_left_alone(index):
    serve_team(index)
    lock()
    LOCK.chmod(0o444)
    before, done = LOCK.read_bytes(), invoke("lock", "--json", "--force", "--with", "extra")
    assert (done.ids, LOCK.read_bytes()) == (["permission-denied"], before)
    assert lock().result["changed"] is False
