"""The audit, against a folder index of synthetic wheels that link as the real ones do."""

import os
import shutil
import zipfile

import pytest
from packaging.version import Version

from tests.support.cli import invoke
from tests.support.macho import FLAT, plugin_files, tensorflow_files
from tfmacenv.audit.wheels import collect_pins, judge_inventory, judge_pins
from tfmacenv.files import read_toml, shipped
from tfmacenv.installers.index import Index
from tfmacenv.matrix.inventory import Wheel
from tfmacenv.matrix.load import load_matrix
from tfmacenv.target import ARCHES, Target

EVIDENCE = shipped("generated/links.toml")
NARROW = ("matrix", "audit", "--links", "--json", "--arch", "arm64", "--tensorflow")


def publish(index, name, version, files, platform="any"):
    (index / name).mkdir(parents=True, exist_ok=True)
    path = index / name / f"{name.replace('-', '_')}-{version}-py3-none-{platform}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in files.items():
            archive.writestr(member, data)


def publish_tensorflow(index, name, version, arch, plugins):
    files = tensorflow_files(arch, ["_TF_New", *(f"_TF_For{plugin}" for plugin in plugins)])
    publish(index, name, version, files, f"macosx_{'11_0' if arch == 'arm64' else '10_9'}_{arch}")


def publish_plugin(index, version, arch, needs):
    files = plugin_files(arch, [(f"_TF_For{needs}", FLAT)])
    publish(index, "tensorflow-metal", version, files, f"macosx_11_0_{arch}")


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder, matrix = tmp_path / "index", load_matrix()
    evidence = read_toml(EVIDENCE, "evidence")
    for arch in ARCHES:
        for release, plugins in evidence[arch].items():
            publish_tensorflow(folder, *release.split(), arch, plugins)
        for plugin in matrix.plugins:
            if arch in plugin.macos:
                publish_plugin(folder, plugin.version, arch, plugin.version)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", folder.as_uri())
    return folder


def test_a_full_run_writes_the_shipped_evidence_and_a_second_fetches_nothing(
    index, tmp_path, monkeypatch
):
    for name, version in collect_pins(load_matrix().stacks):
        publish(index, name, version, {})
    first = invoke("matrix", "audit", "--links", "--write", "links.toml", "--json")
    assert (first.code, first.checks["pins"], first.checks["links"]) == (0, "pass", "pass")
    assert (tmp_path / "links.toml").read_text() == EVIDENCE.read_text()
    monkeypatch.setattr(Index, "download", lambda *_: pytest.fail("fetched again"))
    assert invoke(*NARROW, "2.18").checks["links"] == "pass"


@pytest.mark.parametrize(
    ("plugins", "told"),
    [
        ([], "2.18.1 + tensorflow-metal 1.2.0 on arm64 does not link: _TF_For1.2.0"),
        (["1.1.0", "1.2.0"], "2.18.1 + tensorflow-metal 1.1.0 on arm64 links, but the matrix"),
    ],
)
def test_disagreement_fails(index, plugins, told):
    publish_tensorflow(index, "tensorflow", "2.18.1", "arm64", plugins)
    outcome = invoke(*NARROW, "2.18.1")
    assert (outcome.code, outcome.checks["links"]) == (1, "fail")
    [evidence] = outcome.finding("links-disagree")["evidence"]
    assert told in evidence


def test_new_releases_are_linked_though_a_verdict_is_cached(index):
    assert invoke(*NARROW, "2.22").checks["links"] == "pass"
    publish_tensorflow(index, "tensorflow", "2.22.9", "arm64", ["9"])
    publish_plugin(index, "9.0.0", "arm64", "9")
    outcome = invoke(*NARROW, "2.22")
    assert outcome.checks["links"] == "warn"
    assert outcome.finding("links-unrecorded")["evidence"] == [
        "tensorflow 2.22.9 on arm64 links with 9.0.0"
    ]
    assert "9.0.0" in outcome.result["checks"][-1]["releases"][0]["missing"]


def test_a_stub_takes_its_payloads_verdict(index):
    publish(index, "tensorflow", "2.15.0", {}, "macosx_11_0_arm64")
    stub, payload = invoke(*NARROW, "2.15.0").result["checks"][-1]["releases"]
    assert stub["links"] == payload["links"] == ["0.7.0", "0.7.1", "1.1.0", "1.2.0"]
    publish(index, "tensorflow-macos", "2.15.0", {}, "macosx_11_0_arm64")
    shutil.rmtree(os.environ["TFMACENV_CACHE_DIR"])
    assert invoke(*NARROW, "2.15.0").ids == ["installer-metadata-mismatch"]


def test_evidence_is_not_overwritten_from_an_index_that_lacks_rows(index, tmp_path):
    shutil.rmtree(index / "tensorflow-metal")
    shutil.copy(EVIDENCE, "links.toml")
    outcome = invoke("matrix", "audit", "--links", "--write", "links.toml", "--json")
    assert (outcome.code, outcome.result["written"]) == (1, None)
    assert "links-unchecked" in outcome.ids
    assert (tmp_path / "links.toml").read_text() == EVIDENCE.read_text()


def test_a_foreign_file_is_refused_before_the_index_is_asked(index, tmp_path, monkeypatch):
    monkeypatch.setattr(Index, "files", lambda *_: pytest.fail("asked the index"))
    (tmp_path / "links.toml").write_text("kept")
    outcome = invoke("matrix", "audit", "--links", "--write", "links.toml", "--json")
    assert (outcome.code, outcome.ids) == (2, ["file-exists"])
    assert (tmp_path / "links.toml").read_text() == "kept"


def test_without_the_flag_links_are_skipped(index):
    outcome = invoke("matrix", "audit", "--tensorflow", "2.18.1", "--json")
    assert outcome.checks == {"inventory": "warn", "pins": "fail", "links": "skipped"}


@pytest.mark.parametrize(
    "flags",
    ["--write a", "--links --write a --arch arm64", "--links --write no/a", "--tensorflow 7"],
)
def test_bad_usage(index, flags):
    assert invoke("matrix", "audit", *flags.split()).code == 2


def wheel(version, **details):
    return Wheel("a", Version(version), "cp311-cp311", "macosx_13_0_arm64", **details)


def test_the_inventory_names_each_change():
    before = [wheel("1"), wheel("2"), wheel("3"), wheel("4", yanked=True)]
    now = [wheel("1"), wheel("2", yanked=True), wheel("4", yanked=True), wheel("5")]
    check, findings = judge_inventory({"a": before}, {"a": now})
    assert check.summary == "Wheels: 1 new, 1 yanked, 1 removed."
    assert {finding.id: finding.evidence[0][:3] for finding in findings} == {
        "new-wheels": "a 5",
        "yanked-wheels": "a 2",
        "removed-wheels": "a 3",
    }


@pytest.mark.parametrize(
    ("live", "from_source", "status"),
    [
        ([wheel("1")], False, "pass"),
        ([wheel("1", yanked=True)], False, "warn"),
        ([wheel("2")], False, "fail"),
        ([wheel("1")._replace(platform="macosx_14_0_arm64")], False, "fail"),
        ([], True, "pass"),
    ],
)
def test_a_pin_needs_a_wheel_for_its_target(live, from_source, status):
    pin, target = ("a", Version("1")), Target.of("macos-arm64", (3, 11), (13, 0))
    assert judge_pins({pin: {target: from_source}}, {"a": live}, {pin})[0].status == status
