import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fake_tensorflow import fake_venv
from tests.support.standin_gpu import site_packages
from tfmacenv.errors import InstallError
from tfmacenv.verify.guards import install_guard, installed_guards, load_guards, remove_guards

NARROW, WIDE = load_guards()
SHOW = "import tensorflow; print(tensorflow.options)"
# Signals itself at the Nth call that touches the disk.
INTERRUPTED = """
import os, pathlib, sys
from tfmacenv.verify import guards
site, number, left = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
wide = guards.load_guards()[1]
def count(frame, event, call):
    global left
    if event == "c_return" and call.__name__ in ("write", "replace", "unlink"):
        if call.__module__ in ("posix", None) and not isinstance(call.__self__, str):
            left -= 1
            if left == 0:
                os.kill(os.getpid(), number)
sys.setprofile(count)
guards.install_guard(site, wide)
guards.remove_guards(site)
"""


@pytest.fixture
def venv(tmp_path):
    return fake_venv(tmp_path / "my [env] é")


def python(venv, code, **env):
    argv = [venv / "bin/python", "-c", code]
    done = subprocess.run(argv, env={**os.environ, **env}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_an_unchanged_script_gets_the_options_until_they_are_bypassed_or_removed(venv):
    site = site_packages(venv)
    before = sorted(path.name for path in site.iterdir())
    install_guard(site, NARROW)
    assert python(venv, SHOW) == "{'use_plugin_optimizers': False}"
    assert python(venv, SHOW, TFMACENV_GUARDS="0") == "{}"
    install_guard(site, WIDE)
    assert python(venv, SHOW) == "{'disable_meta_optimizer': True}"
    assert remove_guards(site) == [WIDE.id]
    assert python(venv, SHOW) == "{}"
    assert sorted(path.name for path in site.iterdir() if path.name != "__pycache__") == before


@pytest.mark.parametrize(
    "first",
    [
        "import importlib.util; importlib.util.find_spec('tensorflow')",
        "import importlib; importlib.import_module('tensorflow')",
        "import site, sysconfig; site.addsitedir(sysconfig.get_paths()['purelib'])",
    ],
)
def test_other_ways_to_reach_tensorflow(venv, first):
    install_guard(site_packages(venv), NARROW)
    assert python(venv, f"{first}; {SHOW}") == "{'use_plugin_optimizers': False}"


def test_a_python_that_does_not_import_tensorflow_loads_nothing_else(venv):
    modules = "import sys; print(*sys.modules)"
    (site_packages(venv) / "other.pth").write_text("# Reading any .pth file loads a codec.\n")
    before = set(python(venv, modules).split())
    install_guard(site_packages(venv), NARROW)
    assert set(python(venv, modules).split()) - before == {"_tfmacenv_guard"}


def test_the_first_format_is_still_read(venv):
    install_guard(site_packages(venv), WIDE)
    sample = Path(__file__).parents[1] / "samples/guard-1.pth"
    shutil.copy(sample, site_packages(venv) / "tfmacenv-guard.pth")
    assert installed_guards(site_packages(venv)) == [NARROW.id]
    assert python(venv, SHOW) == str(NARROW.options)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interruption_at_any_write_leaves_the_old_guard_or_the_new(venv, number):
    site, states = site_packages(venv), []
    options = {(NARROW.id,): NARROW.options, (WIDE.id,): WIDE.options, (): {}}
    for step in range(1, 7):  # two writes and two renames to install, two removals
        install_guard(site, NARROW)
        assert not list(site.glob(".*.tmp"))
        argv = [sys.executable, "-c", INTERRUPTED, site, str(int(number)), str(step)]
        assert subprocess.run(argv, capture_output=True).returncode == -number
        states.append(tuple(installed_guards(site)))
        assert python(venv, SHOW) == str(options[states[-1]])
    assert list(dict.fromkeys(states)) == list(options)
    remove_guards(site)
    assert not list(site.rglob("*tfmacenv*"))


def test_a_full_disk_keeps_the_old_guard(venv, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    install_guard(site_packages(venv), NARROW)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InstallError, match="The disk is full"):
        install_guard(site_packages(venv), WIDE)
    assert python(venv, SHOW) == str(NARROW.options)
