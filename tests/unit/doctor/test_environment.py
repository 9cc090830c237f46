"""doctor on synthetic site-packages folders, for a described Mac."""

import shlex
import shutil

import pytest

from tests.support.cli import invoke
from tests.support.macho import FLAT, FRAMEWORK, PLUGIN, macho, plugin_files, write_files
from tests.support.site import install, install_pair
from tfmacenv.doctor import contents
from tfmacenv.verify.guards import install_guard, load_guards

UNLINKABLE = plugin_files(imports=[("__ZN3tsl4GoneEv", FLAT)])
INTEL = {"arch": "x86_64", "name": "tensorflow-macos", "python": "310"}


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site-packages"


def doctor(path, *flags):
    """Also holds every suggested `create` to the resolver, on the machine that doctor assumed."""
    outcome = invoke("doctor", path, "--json", "--macos", "14", *flags)
    assert "check-crashed" not in outcome.ids, outcome.json["findings"]
    assert outcome.code == int("fail" in outcome.checks.values())
    target = outcome.result["environment"]["target"]
    for fix in {fix for finding in outcome.json["findings"] for fix in finding["fix"]}:
        if fix.startswith("tfmacenv create"):
            options = shlex.split(fix[fix.index(" --") :] if " --" in fix else "")
            machine = ["--macos", target["macos"], "--hardware", target["hardware"]]
            assert invoke("resolve", *machine, *options).code == 0, fix
    return outcome


def errors(outcome):
    return [f["id"] for f in outcome.json["findings"] if f["severity"] == "error"]


def fixes(outcome):
    return " | ".join(outcome.json["findings"][0]["fix"])


def test_a_sound_pair_passes_and_nothing_is_written(site):
    install_pair(site)
    before = {path: path.stat().st_mtime_ns for path in site.rglob("*")}
    outcome = doctor(site)
    assert outcome.code == 0
    for id in ("tensorflow", "binaries", "plugin-once", "plugin-links", "pair", "bounds", "files"):
        assert outcome.checks[id] == "pass"
    assert outcome.result["environment"]["target"]["python"] == "3.11"
    assert before == {path: path.stat().st_mtime_ns for path in site.rglob("*")}


def test_the_binary_outranks_a_wrong_wheel_tag(site):
    install_pair(
        site, "2.12.0", "0.8.0", name="tensorflow-macos", tag="cp311-cp311-macosx_12_0_x86_64"
    )
    outcome = doctor(site)
    assert (outcome.code, outcome.result["environment"]["target"]["arch"]) == (0, "arm64")


@pytest.mark.parametrize("claimed", ["1.1.0", "1.2.0"])
def test_a_plugin_that_does_not_link_whatever_its_metadata_claims(site, claimed):
    outcome = doctor(install_pair(site, metal=claimed, plugin=UNLINKABLE))
    assert errors(outcome) == ["plugin-abi-mismatch"]
    assert "__ZN3tsl4GoneEv" in outcome.json["findings"][0]["summary"]
    assert "--force-reinstall --no-deps tensorflow-metal==1.2.0" in fixes(outcome)


def test_a_tensorflow_that_no_plugin_loads_with(site):
    outcome = doctor(install_pair(site, "2.20.0", plugin=UNLINKABLE))
    assert "tfmacenv create --profile latest" in fixes(outcome)
    assert "uninstall tensorflow-metal" in fixes(outcome)


@pytest.mark.parametrize(
    ("pair", "flags", "status", "id"),
    [
        ({"metal": "1.1.0"}, [], "warn", "metadata-differs"),
        ({"metal": "1.1.0", "plugin": {}}, [], "fail", "plugin-abi-mismatch"),
        ({"tensorflow": "2.30.0", "metal": "3.0.0"}, [], "warn", "uncurated-pair"),
        ({**INTEL, "tensorflow": "2.9.0", "metal": "0.6.0"}, [], "fail", "known-bad-pair"),
        (
            {**INTEL, "tensorflow": "2.12.0", "metal": "1.0.0"},
            ["--macos", "12.6"],
            "fail",
            "plugin-needs-newer-macos",
        ),
    ],
)
def test_the_pair_against_the_matrix(site, pair, flags, status, id):
    outcome = doctor(install_pair(site, **pair), *flags)
    assert outcome.checks["pair"] == status
    assert outcome.finding(id)["fix"]


def test_a_third_party_plugin_is_recognised(site):
    install(install_pair(site, "2.21.0", None), "tensorflow-metal-plugin", "0.1", plugin_files())
    outcome = doctor(site)
    assert (outcome.code, outcome.checks["plugin-links"]) == (0, "pass")
    assert "third-party-plugin" in outcome.ids


@pytest.mark.parametrize(
    ("stub", "payload", "version", "wants"),
    [
        ("tensorflow", "tensorflow-macos", "2.15.0", "tensorflow-macos"),
        ("tensorflow-macos", "tensorflow", "2.16.2", "tensorflow"),
        ("tensorflow-macos", "tensorflow", "2.15.1", "tensorflow-macos"),  # it requires itself
    ],
)
def test_a_stub_needs_its_payload(site, stub, payload, version, wants):
    install(site, stub, version, requires=[f'{wants}=={version}; platform_machine == "arm64"'])
    alone = doctor(site)
    assert errors(alone) == ["installer-metadata-mismatch"]
    assert f"install {payload}=={version}" in fixes(alone)
    both = doctor(install_pair(site, version, "1.1.0", name=payload))
    assert (both.code, both.checks["pair"], both.checks["ownership"]) == (0, "pass", "pass")


@pytest.mark.parametrize(
    ("tensorflow", "requires", "package", "id", "status"),
    [
        ("2.14.0", "numpy>=1.23.5", "numpy 2.0.2", "numpy-abi", "fail"),
        ("2.14.0", "numpy>=1.23.5", "numpy 1.26.4", None, "pass"),
        ("2.16.2", "numpy<2.0.0,>=1.23.5", "numpy 2.0.2", "numpy-abi", "fail"),
        ("2.18.1", "numpy<2.1.0,>=1.26", "numpy 2.2.0", "dependency-conflict", "warn"),
        ("2.18.1", 'numpy<2; python_version < "3.9"', "numpy 2.0.2", None, "pass"),
        ("2.8.0", "protobuf>=3.9.2", "protobuf 4.21.0", "protobuf-too-new", "fail"),
        ("2.18.1", "protobuf<6.0.0dev,>=3.20", "protobuf 6.31.0", "protobuf-too-new", "fail"),
        ("2.15.1", "keras<2.16,>=2.15.0", "keras 3.0.0", "keras3-incompatible", "fail"),
        ("2.16.2", "keras>=3.0.0", "keras 3.16.0", "dependency-conflict", "fail"),
        ("2.18.1", "keras>=3.5.0", "numpy 2.0.2", "missing-dependency", "warn"),
        ("2.18.1", "not a requirement", "transformers 5.0.0", "companion-mismatch", "warn"),
    ],
)
def test_bounds(site, tensorflow, requires, package, id, status):
    install(install_pair(site, tensorflow, None, requires=[requires]), *package.split())
    outcome = doctor(site)
    assert (outcome.checks["bounds"], outcome.ids[:1]) == (status, [id] if id else [])


def test_a_very_long_version_in_metadata_hides_no_other_conflict(site):
    requires = ["numpy<2", f"six<{'9' * 5000}"]
    install(install_pair(site, "2.16.2", None, requires=requires), "numpy", "2.0.2")
    install(site, "six", "1")
    outcome = doctor(site)
    assert (outcome.checks["bounds"], errors(outcome)) == ("fail", ["numpy-abi"])


def test_two_tensorflows(site):
    install_pair(install_pair(site, "2.15.0", None, name="tensorflow-macos"))
    assert errors(doctor(site)) == ["files-owned-twice"]


@pytest.mark.parametrize(
    ("file", "status"),
    [("cv2/a.py", "warn"), ("google/__init__.py", "pass"), ("tests/a.py", "pass")],
)
def test_other_packages_that_share_a_file(site, file, status):
    for name in ("one", "two"):
        install(site, name, "1", {file: b""})
    assert doctor(site).checks["ownership"] == status


def test_a_copy_of_the_plugin(site):
    copy = install_pair(site) / "tensorflow-plugins/backup.dylib"
    copy.write_bytes(macho(exports=["_helper"]))
    assert doctor(site).code == 0
    shutil.copy(site / PLUGIN, copy)
    outcome = doctor(site)
    assert errors(outcome) == ["plugin-registered-twice"]
    assert fixes(outcome).startswith(f"mv {copy} ")


@pytest.mark.parametrize("same_file", [False, True])
def test_a_plugin_in_another_folder_on_the_path(site, tmp_path, same_file):
    other = tmp_path / "other/site-packages"
    other.parent.mkdir()
    other.symlink_to(site) if same_file else write_files(other, plugin_files())
    (install_pair(site) / "other.pth").write_text(f"import os\n{other}\n")
    outcome = doctor(site)
    assert errors(outcome) == ["plugin-registered-twice"]
    assert ("mv " in fixes(outcome)) != same_file


@pytest.mark.parametrize(
    ("file", "installer", "status"),
    [
        ("six.py", "pip", "fail"),
        ("six.txt", "uv", "warn"),
        ("six.py", "conda", "pass"),
        ("../bin/six", "pip", "pass"),
        ("six/__pycache__", "virtualenv", "pass"),
        ("six-1.dist-info/RECORD", "pip", "warn"),
    ],
)
def test_missing_files(site, file, installer, status):
    (install(install_pair(site), "six", "1", {file: b""}, installer=installer) / file).unlink()
    assert doctor(site).checks["files"] == status


@pytest.mark.parametrize(
    ("path", "metal"), [(PLUGIN, "1.2.0"), (FRAMEWORK, "1.2.0"), (FRAMEWORK, None)]
)
def test_a_truncated_binary_is_told_once(site, path, metal):
    victim = install_pair(site, metal=metal) / path
    victim.write_bytes(victim.read_bytes()[:-9])
    outcome = doctor(site)
    assert errors(outcome) == ["damaged-binary"]
    assert "--force-reinstall" in fixes(outcome)


@pytest.mark.parametrize(
    ("pair", "flags", "id"),
    [
        ({"plugin": plugin_files("x86_64")}, [], "wrong-architecture-binary"),
        ({}, ["--hardware", "x86_64"], "wrong-architecture-binary"),
        ({}, ["--python", "3.12"], "wrong-python-binary"),
        (
            {**INTEL, "tensorflow": "2.9.0", "metal": "0.5.0"},
            ["--hardware", "arm64", "--arch", "x86_64"],
            "rosetta-python",
        ),
    ],
)
def test_built_for_another_machine(site, pair, flags, id):
    outcome = doctor(install_pair(site, **pair), *flags)
    assert errors(outcome) == [id]
    assert "tfmacenv create" in fixes(outcome)


@pytest.mark.parametrize(("file", "code"), [("a/b.cpython-311-darwin.so", 1), ("a/intel.dylib", 0)])
def test_a_module_of_the_wrong_architecture_fails_but_a_spare_helper_does_not(site, file, code):
    files = {file: macho("x86_64"), "a/c.so": macho()}
    install(install_pair(site), "a", "1", files, tag="cp311-cp311-macosx_11_0_arm64")
    assert doctor(site).code == code


def test_a_guard_quiets_the_issue_that_it_cures(site):
    assert "gpu-wrong-results" in doctor(install_pair(site)).ids
    install_guard(site, load_guards()[0])
    outcome = doctor(site)
    assert outcome.ids == []
    assert [c["guards"] for c in outcome.result["checks"] if "guards" in c] == [
        [load_guards()[0].id]
    ]


def test_a_teams_bound_is_applied_and_its_file_is_kept_in_the_fix(site, tmp_path):
    (tmp_path / "team.toml").write_text('[[bound]]\nrequire = "six<1"\nwhy = "Ours."\n')
    install(install_pair(site, requires=["absent"]), "six", "2")
    outcome = doctor(site, "--matrix", "team.toml")
    assert outcome.finding("dependency-conflict")["evidence"] == ["Ours."]
    assert outcome.finding("missing-dependency")["fix"][0].endswith("--matrix team.toml")


def test_a_crashed_check_is_a_result_and_the_rest_run(site, monkeypatch):
    monkeypatch.setattr(contents, "check_files", lambda case: 1 / 0)
    outcome = invoke("doctor", install_pair(site), "--json", "--macos", "14")
    assert (outcome.checks["files"], outcome.checks["guards"]) == ("skipped", "pass")
    assert "ZeroDivisionError" in outcome.finding("check-crashed")["summary"]


@pytest.mark.parametrize("path", ["absent", "."])
def test_no_environment_is_bad_input(path):
    outcome = invoke("doctor", path, "--json")
    assert (outcome.code, outcome.ids) == (2, ["no-environment"])


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_report_names_no_one(tmp_path, monkeypatch, flags):
    home = tmp_path / "marguerite"
    monkeypatch.setenv("HOME", str(home))
    site = install_pair(home / "work/marguerite_env/site-packages", plugin=UNLINKABLE)
    shutil.copy(site / PLUGIN, site / "tensorflow-plugins/copy.dylib")
    outcome = invoke("doctor", site, "--macos", "14", "--report", *flags)
    assert (outcome.code, outcome.stderr) == (1, "")
    assert "marguerite" not in outcome.stdout
    for part in (
        "| plugin-links | fail |",
        "~/work/USER_env",
        "__ZN3tsl4GoneEv",
        "tensorflow==2.18.1",
    ):
        assert part in outcome.stdout
