"""Write tests/samples/release-0.1.0. Needs Linux on x86_64, and Python 3.11.

The samples are never updated: run this only with that release installed, which is commit 03f77f8.

    PYTHONPATH=. RELEASE/bin/python scripts/record_release.py
"""

import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import released
from tests.support.cli import invoke
from tests.support.index import SmallIndex
from tests.support.mac_venv import scripted_tensorflow
from tests.support.released import CREATE, SAMPLES, SYNC, Scenario
from tfmacenv.host import machine

SETTINGS = """\
profile = "cpu"
tensorflow = "2.16.2"
requirements = ["extra"]
matrix = "team.toml"
platforms = ["macos-arm64", "macos-x86_64", "linux-x86_64"]
pythons = ["3.9", "3.11", "3.12"]
"""
TEAM_MATRIX = """\
schema = 1

[profile.team]
summary = "What our models were trained with."
arm64 = { tensorflow = "2.16.2", metal = "1.1.0" }

[[stack]]
tensorflow = "2.19.1"
metal = "1.2.0"
arch = "arm64"
broken = "known-bad-pair"
note = "Our loss diverges on it."

[[bound]]
require = "extra<3"
why = "Our loaders need it."
"""


@contextmanager
def scenario():
    """An empty folder and an empty index."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        machine.read_machine.cache_clear()
        index, work = SmallIndex(), Path(folder, "work")
        work.mkdir()
        patch.chdir(work)
        for name in ("TFMACENV_CACHE_DIR", "KERAS_HOME"):
            patch.setenv(name, f"{folder}/{name}")
        patch.delenv("VIRTUAL_ENV", raising=False)
        index.use(patch, Path(folder))
        yield Scenario(patch, index)
        index.close()


def succeed(line):
    done = released.run(line)
    assert done.code == 0, done.text


def write_guard_and_report():
    with scenario() as scene:
        scene.mac()
        site = released.wrong_in_graph_mode()
        succeed("verify --fix --leak-seconds 0 --report report.json")
        shutil.copy("report.json", SAMPLES / "verify-report.json")
        shutil.copy(site / "tfmacenv-guard.pth", SAMPLES)
        shutil.copy(site / "_tfmacenv_guard.py", SAMPLES / "_tfmacenv_guard.py.txt")


def write_project():
    with scenario() as scene:
        tensorflow = {"tensorflow/__init__.py": scripted_tensorflow(gpus=[])}
        for name in ("tensorflow", "tensorflow-cpu"):
            scene.index.add(name, "2.16.2", ["shared"], tensorflow)
        scene.index.add("shared", "1.0")
        scene.index.add("extra", "1.0")
        evidence = invoke(
            "matrix", "evidence", SAMPLES / "verify-report.json", "--source", "made up"
        )
        Path("team.toml").write_text(TEAM_MATRIX + evidence.stdout)
        Path("tfmacenv.toml").write_text(SETTINGS)
        succeed("lock --with shared")
        succeed("lock --with shared --format requirements")
        succeed("bundle wheels")
        shutil.copytree(".", SAMPLES / "project")


def write_records():
    for name, steps in {
        "create": [Scenario.wheels, CREATE],
        "sync": [Scenario.project, Scenario.wheels, SYNC],
    }.items():
        with scenario() as scene:
            assert scene.play(steps)["ok"]
            record = Path(".venv/tfmacenv.json").read_text().replace(str(Path.cwd()), "/project")
            (SAMPLES / f"record-of-{name}.json").write_text(record)


def read_flags(command=()):
    """Each command's options as its help lists them, such as "-r, --requirements FILE"."""
    options, _, rest = invoke(*command, "--help").stdout.partition("\nCommands:\n")
    flags = {" ".join(command): re.findall(r"(?m)^  (-\S+(?: \S+)*)", options)}
    for name in re.findall(r"(?m)^  (\w+)", rest.partition("\n\n")[0]):
        flags.update(read_flags((*command, name)))
    return flags


def read_keys(steps):
    with scenario() as scene:
        keys = released.json_keys(scene.play(steps))
    return {path: " ".join(sorted(names)) for path, names in keys.items()}


if __name__ == "__main__":
    SAMPLES.mkdir()
    write_guard_and_report()
    write_project()
    write_records()
    scenarios = {**released.OFFLINE, **released.INSTALLING}
    keys = {name: read_keys(steps) for name, steps in scenarios.items()}
    surface = json.dumps({"flags": read_flags(), "keys": keys}, indent=1)
    (SAMPLES / "surface.json").write_text(surface + "\n")
