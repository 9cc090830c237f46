"""A venv works from any path, whichever tool made it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.team import LOCK, lock
from tests.support.venvs import STACK, serve_stack
from tfmacenv.host.machine import host_target
from tfmacenv.host.pythons import find_python

ODD = [
    "Ana's project",
    'caf\u00e9 "\u65e5\u672c" $HOME $(touch x) `touch x`!',
    "no-space's\"$x" + "-long" * 25,
    "back\\slash \\\\ it\\'s",
]
TOOL = {
    "tool.py": "import sys\ndef main(): print(sys.prefix)",
    "{info}/entry_points.txt": "[console_scripts]\ntool = tool:main",
}


def python_for(minor):
    found = find_python([minor], host_target().arch)
    return found.path if found else pytest.skip(f"Python {minor} is not installed")


@pytest.mark.parametrize("name", ODD, ids=range(len(ODD)))
@pytest.mark.parametrize(
    ("minor", "engine"),
    [(sys.version_info[:2], "uv"), ((3, 12), "pip"), ((3, 9), "uv"), ((3, 8), "pip")],
    ids=str,
)
def test_each_shell_activates_it_and_runs_its_programs(index, monkeypatch, name, minor, engine):
    flags = ("--profile", "cpu", "--python", python_for(minor))
    for package, version in invoke("resolve", "--json", *flags).result["pins"].items():
        index.add(package, version, files=TOOL if package == "absl-py" else None)
    create = ("create", name, *flags, "--engine", engine, "--no-verify", "--json")
    done = invoke(*create)
    assert done.code == 0, done.text
    for shell in filter(shutil.which, ("bash", "zsh", "fish")):
        monkeypatch.setenv("SHELL", shell)
        activate = invoke(*create).result["activate"]
        script = f"{activate}; python -c 'import tool; tool.main()'; tool; pip -V >/dev/null"
        ran = subprocess.run([shell, "-c", script], capture_output=True, text=True)
        expected = f"{os.path.realpath(name)}\n" * 2
        assert (shell, ran.stdout, ran.stderr, ran.returncode) == (shell, expected, "", 0)
    assert os.listdir() == [name]


@pytest.mark.parametrize("minor", [(3, 8), (3, 9)], ids=str)
def test_a_python_that_virtualenv_has_dropped_syncs_without_drift(index, minor):
    flags = ("--profile", "cpu", "--python", python_for(minor))
    for package, version in invoke("resolve", "--json", *flags).result["packages"].items():
        index.add(package, version)
    lock(*flags, "--platform", host_target().platform)
    assert invoke("sync", "--no-verify").code == 0
    assert invoke("sync", "--check").code == 0
    assert invoke("create", "--lock", LOCK, "--force", "--no-verify").code == 0
    assert sorted(os.listdir()) == [".venv", LOCK.name]


def test_a_venv_in_a_project_leaves_no_redirect_file_beside_it(index):
    serve_stack(index)
    Path("pyproject.toml").touch()
    assert invoke("create", "env", *STACK, "--no-verify").code == 0
    assert sorted(os.listdir()) == ["env", "pyproject.toml"]
