from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tfmacenv.actions import WriteLock
from tfmacenv.errors import NoFitError
from tfmacenv.installers.engine import Package
from tfmacenv.lockfile.inputs import load_lock_spec, lock_inputs
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.targets import Planner
from tfmacenv.matrix.load import load_matrix
from tfmacenv.project.load import overridden_settings
from tfmacenv.project.spec import Spec
from tfmacenv.target import Target

MACS = ("macos-arm64", "macos-x86_64")


def planner(**flags):
    return Planner(load_matrix(), load_lock_spec(WriteLock(spec=Spec(**flags)), None), None)


def chosen(**flags):
    plans, findings = planner(**flags).plans()
    return [(p.target.platform, p.target.python[1]) for p in plans], [f.id for f in findings]


def test_the_python_is_the_newest_that_all_share():
    assert chosen(platforms=MACS) == ([("macos-arm64", 10), ("macos-x86_64", 10)], [])
    assert chosen(platforms=MACS[:1]) == ([("macos-arm64", 12)], [])


def test_of_several_pythons_each_platform_gets_those_that_fit():
    pairs = [("macos-arm64", 10), ("macos-arm64", 12), ("macos-x86_64", 10)]
    assert chosen(platforms=MACS, pythons=((3, 12), (3, 10))) == (pairs, ["target-skipped"])


def test_a_platform_that_nothing_fits_is_named_with_a_way_round():
    done = invoke("lock", "--json", "--tensorflow", "2.18", *(f"--platform={m}" for m in MACS))
    assert (done.code, done.ids) == (3, ["intel-dropped"])
    assert (
        done.finding("intel-dropped")["fix"][0]
        == "tfmacenv lock --tensorflow 2.18 --platform macos-arm64"
    )


def test_the_projects_requires_python_is_kept_to():
    Path("pyproject.toml").write_text('[project]\nrequires-python = ">=3.11"\n[tool.tfmacenv]')
    assert invoke("lock", "--json", "--profile", "legacy").ids == ["python-not-allowed"]
    plans, _ = planner().plans()
    assert {plan.target.python for plan in plans} == {(3, 11)}
    assert [plan.stack.minor for plan in plans] == ["2.18", "2.12", "2.18"]


def test_an_environment_file_gives_the_python_and_the_stack():
    Path("env.yml").write_text("dependencies: [python=3.9, tensorflow=2.9.2]")
    plans, _ = planner(platforms=MACS, requirements_files=(Path("env.yml"),)).plans()
    assert {(p.target.python, p.pair.distribution, str(p.pair.tensorflow)) for p in plans} == {
        ((3, 9), "tensorflow-macos", "2.9.2")
    }


def test_the_shared_choice_gives_every_platform_that_tensorflow():
    packages = {
        plan.target: tuple(Package(*pin) for pin in plan.pins.items())
        for plan in planner().plans()[0]
    }
    (warning,) = planner().version_differences(Lock(Path("x"), "pylock", packages, {}, Spec()))
    shared = warning.fix[0].action.spec
    plans, _ = planner(tensorflow=shared.tensorflow, pythons=shared.pythons).plans()
    assert [str(plan.pair.tensorflow) for plan in plans] == [shared.tensorflow] * 3


def test_flags_beat_the_file_which_beats_remembered_flags(sample):
    previous = read_lock(sample)
    Path("tfmacenv.toml").write_text('profile = "latest"\nrequirements = ["six"]')
    spec = load_lock_spec(WriteLock(sample, Spec(tensorflow="2.9")), previous).spec
    assert (spec.profile, spec.requirements) == (None, ("six", "tqdm>=4"))
    assert overridden_settings(spec) == ["profile", "tensorflow"]
    again = load_lock_spec(WriteLock(sample), replace(previous, flags=spec.flags())).spec
    assert lock_inputs(again, Path())["profile"] == "latest"


@pytest.mark.parametrize(
    ("machine", "id", "fix"),
    [
        (Target.of("linux-aarch64"), "not-covered", "linux-x86_64 --platform linux-aarch64"),
        (Target.of("macos-arm64", (3, 12)), "not-covered", "--python 3.10 --python 3.12"),
        (Target.of("macos-arm64", None, (11, 6)), "not-covered", "--macos 11.6"),
        (Target("macos", "x86_64", "x86_64", metal_gpu=False), "no-supported-gpu", "x86_64"),
        (Target("macos", "x86_64", "arm64"), "rosetta-python", None),
    ],
)
def test_a_machine_that_a_lock_cannot_serve(sample, machine, id, fix):
    with pytest.raises(NoFitError) as caught:
        targets_for(read_lock(sample), machine)
    (finding,) = caught.value.findings
    assert finding.id == id
    assert finding.fix[0].command.endswith(fix) if fix else finding.advice


def test_a_newer_mac_takes_the_locks_target(sample):
    found = targets_for(read_lock(sample), Target.of("macos-arm64", None, (26, 1)))
    assert found == [Target.of("macos-arm64", (3, 10), (12, 0))]
