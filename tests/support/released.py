"""What release 0.1.0 wrote, and the runs whose JSON keys are held to that release's."""

import json
import re
import shlex
import shutil
from pathlib import Path

from tests.support.cli import invoke
from tests.support.fake_mac import fake_mac, script
from tests.support.mac_venv import mac_venv, scripted_tensorflow
from tests.support.macho import FLAT, plugin_files, tensorflow_files
from tests.support.site import install

SAMPLES = Path(__file__).parents[1] / "samples/release-0.1.0"
LOCKS = ("pylock.toml", "requirements-lock.txt")
CREATE = "create --profile cpu --tensorflow 2.16.2 --python 3.11 --with extra --leak-seconds 0"
SYNC = "sync --python 3.11 --leak-seconds 0"
# The keys of these objects are the names of packages, profiles or plugin versions.
KEYED_BY_NAME = re.compile(r"\.(packages|twin_of|pins|installed|missing|profiles(\[\]\.\w+)?)$")


def run(line):
    return invoke(*shlex.split(line), "--json")


def copy_project():
    """A team's files: tfmacenv.toml, its matrix, the locks and a bundle."""
    shutil.copytree(SAMPLES / "project", ".", dirs_exist_ok=True)


def serve_bundle(index):
    for wheel in (SAMPLES / "project/wheels").glob("*.whl"):
        name = wheel.name.partition("-")[0].replace("_", "-")
        index.projects.setdefault(name, {})[wheel.name] = wheel.read_bytes()


def wrong_in_graph_mode():
    """The site-packages of a .venv that needs a guard."""
    return mac_venv(".venv", source=scripted_tensorflow(wrong=["dense-relu"]))


def json_keys(value, path="", found=None):
    """The keys of each object, by its path. A list's objects are merged, but for checks."""
    found = {} if found is None else found
    if isinstance(value, list):
        for item in value:
            id = item["id"] if path.endswith(".checks") else ""
            json_keys(item, f"{path}[{'leak-*' if id.startswith('leak-') else id}]", found)
    elif isinstance(value, dict) and KEYED_BY_NAME.search(path):
        json_keys(list(value.values()), path, found)
    elif isinstance(value, dict):
        found.setdefault(path or ".", set()).update(value)
        for key, item in value.items():
            json_keys(item, f"{path}.{key}", found)
    return found


def surface():
    return json.loads((SAMPLES / "surface.json").read_text())


def missing_keys(scenario, answer):
    """The released keys that an answer lacks."""
    today = json_keys(answer)
    return [
        f"{path}: {key}"
        for path, keys in surface()["keys"][scenario].items()
        for key in keys.split()
        if key not in today.get(path, ())
    ]


class Scenario:
    """Each step is a command line, or one of these methods. The last step gives the JSON."""

    def __init__(self, monkeypatch, index):
        self.monkeypatch, self.index = monkeypatch, index

    def play(self, steps):
        for step in steps:
            answer = run(step).json if isinstance(step, str) else step(self)
        return answer

    def mac(self):
        script(fake_mac(Path("mac").absolute(), self.monkeypatch), "log", "exit 77")

    def project(self):
        copy_project()

    def inputs(self):
        shutil.copy(SAMPLES / "project/team.toml", ".")
        shutil.copy(SAMPLES / "verify-report.json", ".")
        Path("pip.log").write_text("ERROR: No matching distribution found for tensorflow-metal\n")
        Path("harmless.log").write_text("Done.\n")

    def wheels(self):
        serve_bundle(self.index)

    def mac_wheels(self):
        tag = "py3-none-macosx_12_0_arm64"
        self.index.add("tensorflow", "2.18.1", files=tensorflow_files(), tag=tag)
        self.index.add("tensorflow-metal", "1.2.0", files=plugin_files(), tag=tag)

    def newer_extra(self):
        self.index.add("extra", "2.0")

    def healthy_venv(self):
        mac_venv(".venv")

    def unloadable_venv(self):
        plugin = plugin_files(imports=[("_TF_Gone", FLAT)])
        mac_venv(".venv", "2.20.0", plugin=plugin, source="raise ImportError")

    def wrong_venv(self):
        wrong_in_graph_mode()

    def drift(self):
        site = next(Path(".venv").glob("lib/*/site-packages"))
        shutil.rmtree(site / "extra-1.0.dist-info")
        install(site, "mine", "1.0")

    def verify_report(self):
        run("verify --leak-seconds 0 --report report.json")
        return json.loads(Path("report.json").read_text())

    def watch_report(self):
        invoke("watch", "--report", "run.json", "--", "sh", "-c", "sleep 1; exit 7")
        return json.loads(Path("run.json").read_text())


S = Scenario
OFFLINE = {
    "usage error": ["resolve --no-such-flag"],
    "resolve": [S.inputs, "resolve --macos 14 --with pandas --matrix team.toml"],
    "resolve, refused": ["resolve --macos 14 --python 3.13"],
    "create, dry run": ["create --dry-run --macos 14"],
    "create, refused": ["create --dry-run --macos 14 --tensorflow 2.20.0 --metal 1.2.0"],
    "create from a lock, dry run": [S.mac, S.project, "create --lock pylock.toml --dry-run"],
    "matrix": ["matrix"],
    "matrix check": [S.inputs, "matrix check team.toml"],
    "matrix check, failed": [S.inputs, "matrix check pip.log"],
    "matrix evidence": [S.inputs, "matrix evidence verify-report.json --source here"],
    "matrix audit": [S.mac_wheels, "matrix audit --links --tensorflow 2.18.1 --arch arm64"],
    "diagnose": [S.inputs, "diagnose pip.log --macos 14 --python 3.13"],
    "diagnose, no cause": [S.inputs, "diagnose harmless.log --macos 14"],
    "diagnose a requirement": ["diagnose --requirement tensorflow-metal --macos 14 --python 3.13"],
    "doctor, no environment": [S.mac, "doctor"],
    "doctor": [S.mac, S.healthy_venv, "doctor"],
    "doctor, failed": [S.unloadable_venv, "doctor --macos 14 --report"],
    "verify": [S.mac, S.healthy_venv, "verify --leak-seconds 2"],
    "verify, failed": [S.mac, S.unloadable_venv, "verify"],
    "verify, guard installed": [S.mac, S.wrong_venv, "verify --fix --leak-seconds 0"],
    "verify, guards removed": [S.healthy_venv, "verify --remove-guards"],
    "verify's report": [S.mac, S.healthy_venv, S.verify_report],
    "watch's report": [S.watch_report],
    "lock check": [S.project, "lock --check"],
    "lock check, stale": [S.project, "lock --check --with other"],
    "sync check, no venv": [S.mac, S.project, "sync --check"],
    "sync check, not covered": [S.mac, S.project, "sync --check --python 3.8"],
    "bundle": [S.project, S.wheels, "bundle new"],
    "bundle, failed": [S.project, "bundle new"],
}
INSTALLING = {
    "create": [S.wheels, CREATE],
    "create, dry run here": [S.wheels, f"{CREATE} --dry-run"],
    "create, kept": [S.wheels, f"{CREATE} --no-verify", f"{CREATE} --no-verify"],
    "create, venv exists": [S.wheels, f"{CREATE} --no-verify", f"{CREATE} --with other"],
    "create, failed": [S.wheels, f"{CREATE} --with absent"],
    "create from a lock": [S.project, S.wheels, "create --lock pylock.toml --leak-seconds 0"],
    "lock": [S.project, S.wheels, S.newer_extra, "lock --upgrade-package extra"],
    "lock, failed": [S.project, S.wheels, "lock --with absent"],
    "sync": [S.project, S.wheels, SYNC],
    "sync, kept": [S.project, S.wheels, SYNC, SYNC],
    "sync, failed": [S.project, SYNC],
    "sync, venv exists": [S.project, S.healthy_venv, SYNC],
    "sync check, drift": [S.project, S.wheels, SYNC, S.drift, "sync --check"],
}
