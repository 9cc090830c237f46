"""A synthetic venv from a Mac, which doctor can read and verify can run on any machine.

Its Python is ours, claiming another version and architecture. Its TensorFlow computes nothing: it
answers for the probes that every value is right.
"""

import shlex
import sys
from pathlib import Path

from tests.support.fake_mac import script
from tests.support.fake_tensorflow import MINIMAL
from tests.support.site import install_pair

_PYTHON = """
import platform, site, sys, sysconfig
paths = {{**sysconfig.get_paths(), "purelib": {site!r}, "platlib": {site!r}}}
sysconfig.get_paths = lambda: paths
platform.machine = lambda: {arch!r}
sys.version_info = (3, {minor}, 0, "final", 0)
sys.prefix, sys.executable = {venv!r}, {venv!r} + "/bin/python"
site.addsitedir({site!r})
code, *sys.argv[1:] = sys.argv[sys.argv.index("-c", 1) + 1 :]
exec(code, {{"__name__": "__main__"}})
"""
_PROBES = """
import time
def check(id, announce):
    cured = options.get("use_plugin_optimizers") is False
    wrong = ["it is off"] if id in {wrong!r} and not cured else []
    return {{"eager": {{"wrong": []}}, "graph": {{"wrong": wrong}}}}
def steps(seconds):
    time.sleep(seconds)
    return {{"steps": 10_000, "step_seconds": 0.002, "device_bytes": 0}}
probes = sys.modules.get("tfmacenv_probes", Space())
probes.compare = Space(
    devices=lambda: {{"gpus": {gpus!r}}},
    placement=lambda: {{"placed": ["MatMul"], "refusal": ""}},
    check=check,
)
probes.workloads = Space(prepare=lambda workload: {{"device_bytes": 0}}, steps=steps)
times = {{"small": {{"cpu": 0.001, "gpu": 0.004}}, "large": {{"cpu": 0.09, "gpu": 0.01}}}}
probes.speed = Space(measure=lambda: times)
"""


def scripted_tensorflow(gpus=("METAL",), wrong=()):
    """TensorFlow's source. The checks in `wrong` fail in graph mode until a guard cures them."""
    return MINIMAL + _PROBES.format(gpus=list(gpus), wrong=list(wrong))


def mac_venv(path, tensorflow="2.18.1", metal="1.2.0", *, python="3.11", source=None, **more):
    """Returns its site-packages. `more` is for `install_pair`."""
    venv = Path(path).absolute()
    site = venv / f"lib/python{python}/site-packages"
    install_pair(site, tensorflow, metal, python=python.replace(".", ""), **more)
    (site / "tensorflow/__init__.py").write_text(source or scripted_tensorflow())
    (venv / "pyvenv.cfg").write_text(f"home = {venv / 'bin'}\nversion = {python}.0\n")
    facts = {"arch": more.get("arch", "arm64"), "minor": python.removeprefix("3.")}
    code = _PYTHON.format(venv=str(venv), site=str(site), **facts)
    command = shlex.join([sys.executable, "-I", "-S", "-B", "-c", code])
    script(venv / "bin", "python", f'exec {command} "$@"')
    return site
