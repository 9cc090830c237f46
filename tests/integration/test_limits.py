"""Small hostile inputs are refused, in a process with a cap on its memory and its CPU time."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, Outcome

LONG = "9" * 5000
NESTED = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 11)
)
REPEATED = f"a: &a [{'numpy, ' * 5000}]\ndependencies:\n" + "- pip: *a\n" * 5000
LONG_LINES = f"dependencies:\n- pip:\n  - &a a!=0{',!=1' * 900}\n" + "  - *a\n" * 3000
FILES = {
    "aliases as a key": ("env.yml", f"{NESTED}*a10 : 1\ndependencies: [numpy]\n", "a key must"),
    "aliases as an inner key": ("env.yml", f"{NESTED}dependencies:\n- *a10 : x\n", "a key must"),
    "aliases as a value": ("env.yml", f"{NESTED}dependencies:\n- pip: *a10\n", "one package"),
    "repeated aliases": ("env.yml", REPEATED, "limit"),
    "a long line, repeated": ("env.yml", LONG_LINES, "500,000 characters"),
    "deep YAML": ("env.yml", "dependencies: " + "[" * 50_000, "not valid YAML"),
    "spaces": ("r.txt", f"numpy{' ' * 80_000}x\n", "r.txt, line 1"),
    "spaces in YAML": ("env.yml", f"dependencies:\n- numpy 1{' ' * 80_000}!\n", "line 2"),
    "many lines": ("r.txt", "numpy\n" * 200_000, "limit"),
    "long version": ("r.txt", f"tensorflow=={LONG}\n", "limit"),
    "long Python": ("env.yml", f"dependencies:\n- python=3.{LONG}\n", "limit"),
    "long version in a project": (
        "pyproject.toml",
        f'[project]\ndependencies = ["numpy<{LONG}"]\n',
        "limit",
    ),
}


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        if sys.platform != "darwin":  # which does not enforce it
            resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    argv = [*COMMAND, *arguments, "--json"]
    done = subprocess.run(argv, preexec_fn=cap, capture_output=True, text=True)
    return Outcome(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("case", FILES)
def test_a_file_is_refused_with_its_cause(case):
    name, text, cause = FILES[case]
    Path(name).write_text(text)
    done = capped("resolve", "--macos", "15", "-r", name)
    assert done.code == 2
    assert cause in done.text and len(done.text) < 1000


@pytest.mark.parametrize(
    "flag",
    [
        f"--tensorflow=2.{LONG}",
        f"--metal={LONG}",
        f"--macos={LONG}",
        f"--python=3.{LONG}",
        f"--with=numpy=={LONG}",
    ],
    ids=lambda flag: flag.partition("=")[0],
)
@pytest.mark.parametrize("command", ["resolve", "lock"])
def test_a_very_long_version_in_a_flag_is_refused(command, flag):
    done = capped(command, flag)
    assert done.code == 2
    assert "limit of 300 digits" in done.text


INTERRUPT = """
import os, signal, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(interrupt)
"""


@pytest.mark.parametrize("module", ["click", "tfmacenv.errors", "tomli"])
@pytest.mark.parametrize("command", [COMMAND, [Path(sys.executable).with_name("tfmacenv")]])
def test_ctrl_c_during_start_up_shows_no_traceback(command, module, tmp_path):
    Path("sitecustomize.py").write_text(INTERRUPT.format(module=module))
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([*command, "matrix"], env=env, capture_output=True, text=True)
    assert Outcome(done.returncode, done.stdout, done.stderr).code == 128 + signal.SIGINT
