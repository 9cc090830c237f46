import pytest
from packaging.requirements import Requirement

from tfmacenv.actions import Create
from tfmacenv.errors import NoFitError
from tfmacenv.matrix.load import load_matrix
from tfmacenv.project.spec import Spec, UserRequirements
from tfmacenv.resolver.resolve import resolve
from tfmacenv.target import Target


def plan(*lines, platform="macos-arm64", python=None, **flags):
    spec = Spec(parsed=UserRequirements(tuple(map(Requirement, lines))), **flags)
    return resolve(load_matrix(), Target.of(platform, python), Create(spec=spec))


def notes(planned):
    return {f.summary: f.severity for f in planned.findings if f.id.startswith("requirement-")}


@pytest.mark.parametrize(
    ("lines", "stack"),
    [
        (["tensorflow==2.9"], "tensorflow-macos 2.9.0 + tensorflow-metal 0.5.0"),
        (["TensorFlow_MacOS==2.16.2"], "tensorflow 2.16.2 + tensorflow-metal 1.2.0"),
        (["tensorflow-gpu~=2.10.0"], "tensorflow-macos 2.10.0 + tensorflow-metal 0.6.0"),
        (["tensorflow>=2.10"], "tensorflow 2.18.1 + tensorflow-metal 1.2.0"),
        (["tensorflow<2.16"], "tensorflow 2.15.1 + tensorflow-metal 1.1.0"),
        (["tensorflow[and-cuda]>=2.19"], "tensorflow 2.19.1 + tensorflow-metal 1.2.0"),
        (["tensorflow==2.9.3"], "tensorflow-macos 2.9.0 + tensorflow-metal 0.5.0"),
        (
            ["tensorflow==2.9.2", "tensorflow-metal==0.5.1"],
            "tensorflow-macos 2.9.2 + tensorflow-metal 0.5.1",
        ),
        (
            ["tensorflow==2.18.0", "tensorflow-metal==1.1.0"],
            "tensorflow 2.18.0 + tensorflow-metal 1.2.0",
        ),
        (
            ["tensorflow==2.11.0", "tensorflow-macos==2.10.0"],
            "tensorflow-macos 2.10.0 + tensorflow-metal 0.6.0",
        ),
        (["tensorflow==2.12; os_name == 'nt'"], "tensorflow 2.18.1 + tensorflow-metal 1.2.0"),
    ],
)
def test_a_tensorflow_line_is_a_wish(lines, stack):
    planned = plan(*lines, "pandas")
    assert str(planned.pair) == stack
    assert list(map(str, planned.requirements)) == ["pandas"]


def test_a_flag_beats_a_profile_which_beats_a_line_and_the_change_is_told():
    assert (
        str(plan("tensorflow==2.9", profile="latest", tensorflow="2.16").pair.tensorflow)
        == "2.16.2"
    )
    planned = plan("tensorflow==2.9", profile="latest")
    assert str(planned.pair.tensorflow) == "2.19.1"
    assert list(notes(planned).values()) == ["warning"]


def test_tensorflow_deps_is_dropped_with_a_note():
    planned = plan("tensorflow-deps==2.9.0")
    assert planned.requirements == ()
    assert "conda" in next(iter(notes(planned)))


def test_a_wish_that_no_plugin_loads_with_is_refused_and_not_quietly_moved():
    with pytest.raises(NoFitError) as refusal:
        plan("tensorflow==2.21.0")
    assert refusal.value.findings[0].id == "plugin-abi-mismatch"
    assert "--profile cpu --tensorflow 2.21.0" in refusal.value.findings[0].fix[-1].command


def test_a_twin_follows_the_line_for_the_macs_and_keeps_their_versions():
    line = "tensorflow-macos==2.15.1; sys_platform == 'darwin'"
    twin, mac = plan(line, platform="linux-x86_64"), plan(line)
    assert twin.pair.packages == {"tensorflow-cpu": "2.15.1"}
    shared = twin.pins.keys() & mac.pins.keys()
    assert len(shared) > 30
    assert all(twin.pins[name] == mac.pins[name] for name in shared)


def test_companions_are_limited_unless_the_user_asks_otherwise():
    assert {"transformers<5", "tf-keras==2.18.*"} <= set(map(str, plan().constraints))
    assert "transformers<4.37" in map(str, plan(platform="macos-x86_64").constraints)
    overruled = plan("transformers>=5")
    assert "transformers<5" not in map(str, overruled.constraints)
    assert "companion-mismatch" in [finding.id for finding in overruled.findings]
