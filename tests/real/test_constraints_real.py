"""constraints and doctor, with the locks that real uv and real Poetry make."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.cli import invoke

PROJECT = """[project]
name = "demo"
version = "1"
requires-python = ">=3.11,<3.13"
dependencies = ["tensorflow", "tensorflow-metal"]
"""


@pytest.mark.parametrize(
    ("tool", "more"), [("uv", ""), ("poetry", "[tool.poetry]\npackage-mode = false\n")]
)
def test_the_tools_own_lock_gets_a_pair_that_loads(tool, more):
    Path("pyproject.toml").write_text(PROJECT + more)
    program = [find_uv_bin()]
    program += ["tool", "run", "--python", sys.executable, "poetry"] if tool == "poetry" else []

    subprocess.run([*program, "lock"], check=True)
    done = invoke("doctor", f"{tool}.lock", "--json")
    assert (done.code, done.ids) == (1, ["plugin-abi-mismatch"])

    assert invoke("constraints", "--write", "--json").result["format"] == tool
    subprocess.run([*program, "lock"], check=True)
    done = invoke("doctor", f"{tool}.lock", "--json")
    assert (done.code, done.checks) == (0, {"lock": "pass"})
    pairs = [target["packages"] for target in done.result["checks"][0]["locks"][0]["targets"]]
    assert pairs == [{"tensorflow": "2.18.1", "tensorflow-metal": "1.2.0"}] * 2
