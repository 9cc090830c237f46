"""Every command that judges a pair gives the same answer about it. The Macs are synthetic."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.fake_mac import fake_mac
from tests.support.mac_venv import mac_venv
from tests.support.macho import FLAT, plugin_files
from tests.support.site import install

TEAM_MATRIX = """
[[stack]]
tensorflow = "2.19.1"
metal = "1.2.0"
arch = "arm64"
broken = "known-bad-pair"
note = "Our loss diverges on it."
"""
LOCK_HEADER = """\
#| [tool.tfmacenv]
#| schema = 1
#| targets = [{{ platform = "macos-{arch}", python = "3.10", macos = "{macos}", pins = {pins} }}]
#| flags = {{ platforms = ["macos-{arch}"] }}
#| inputs = {{ profile = "stable", platforms = ["macos-{arch}"] }}
"""
# Before an install, two faults go by other ids than after it.
BEFORE_INSTALL = {"plugin-needs-newer-macos": "macos-too-old", "numpy-abi": "dependency-conflict"}


@dataclass
class Case:
    distribution: str
    tensorflow: str
    metal: str
    fault: str = ""
    arch: str = "arm64"
    macos: str = "14.5"
    others: dict = field(default_factory=dict)
    team_matrix: bool = False
    egg_info: bool = False

    @property
    def packages(self):
        return {self.distribution: self.tensorflow, "tensorflow-metal": self.metal, **self.others}

    @property
    def flags(self):
        return ("--json", "--matrix", "team.toml") if self.team_matrix else ("--json",)


MACOS = "tensorflow-macos"
CASES = {
    "stable": Case("tensorflow", "2.18.1", "1.2.0"),
    "latest": Case("tensorflow", "2.19.1", "1.2.0"),
    "intel": Case(MACOS, "2.9.0", "0.5.0", arch="x86_64", macos="12.6"),
    "tensorflow-too-new": Case("tensorflow", "2.20.0", "1.2.0", "plugin-abi-mismatch"),
    "plugin-too-old": Case("tensorflow", "2.18.1", "1.1.0", "plugin-abi-mismatch"),
    "plugin-too-new": Case(MACOS, "2.11.0", "0.8.0", "plugin-abi-mismatch"),
    "known-bad": Case(MACOS, "2.9.0", "0.6.0", "known-bad-pair"),
    "known-bad-egg-info": Case(MACOS, "2.9.0", "0.6.0", "known-bad-pair", egg_info=True),
    "bad-for-the-team": Case("tensorflow", "2.19.1", "1.2.0", "known-bad-pair", team_matrix=True),
    "macos-new-enough": Case(MACOS, "2.12.0", "1.0.0", arch="x86_64", macos="13.0"),
    "macos-too-old": Case(
        MACOS, "2.12.0", "1.0.0", "plugin-needs-newer-macos", arch="x86_64", macos="12.6"
    ),
    "bound-kept": Case(MACOS, "2.13.0", "1.0.1", others={"numpy": "1.24.3"}),
    "bound-broken": Case(MACOS, "2.13.0", "1.0.1", "numpy-abi", others={"numpy": "2.0.2"}),
}


def make_venv(case):
    details = {"name": case.distribution, "arch": case.arch, "python": "3.10"}
    if case.fault == "plugin-abi-mismatch":
        details["plugin"] = plugin_files(case.arch, [("_TF_Gone", FLAT)])
        details["source"] = "raise ImportError('an error that names no cause')"
    site = mac_venv(".venv", case.tensorflow, case.metal, **details)
    for name, version in case.others.items():
        install(site, name, version)
    if case.egg_info:
        stem = f"{case.distribution.replace('-', '_')}-{case.tensorflow}"
        egg_info = site / f"{stem}-py3.10.egg-info"
        egg_info.mkdir()
        (site / f"{stem}.dist-info/METADATA").rename(egg_info / "PKG-INFO")
        shutil.rmtree(site / f"{stem}.dist-info")
    return ".venv"


def resolve(case):
    others = [f"--with={name}=={version}" for name, version in case.others.items()]
    pair = ("--tensorflow", case.tensorflow, "--metal", case.metal)
    return invoke("resolve", *pair, "--python", "3.10", *others, *case.flags)


def lock_check(case):
    header = LOCK_HEADER.format(arch=case.arch, macos=case.macos, pins=len(case.packages))
    pins = [f"{name}=={v} --hash=sha256:{'0' * 64}\n" for name, v in case.packages.items()]
    Path("requirements-lock.txt").write_text(header + "".join(pins))
    return invoke("lock", "--check", *case.flags)


def doctor(case):
    return invoke("doctor", make_venv(case), *case.flags)


def verify(case):
    return invoke("verify", make_venv(case), "--leak-seconds", 0, *case.flags)


def diagnose(case):
    installed = " ".join(f"{name}-{version}" for name, version in sorted(case.packages.items()))
    Path("install.log").write_text(f"Successfully installed {installed}\n")
    mac = ("--macos", case.macos, "--hardware", case.arch, "--python", "3.10")
    return invoke("diagnose", "install.log", *mac, *case.flags)


@pytest.mark.parametrize("command", [resolve, lock_check, doctor, verify, diagnose])
@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_every_command_gives_the_same_answer(case, command, tmp_path, monkeypatch):
    fake_mac(tmp_path / "mac", monkeypatch, case.arch, case.macos)
    Path("team.toml").write_text(TEAM_MATRIX)
    fault = case.fault
    if command in (resolve, lock_check):
        fault = BEFORE_INSTALL.get(fault, fault)

    done = command(case)

    errors = {finding["id"] for finding in done.json["findings"] if finding["severity"] == "error"}
    # These two are about the run, and not about the pair: a lock is stale once --matrix is added.
    assert errors - {"import-failed", "lock-stale"} == ({fault} if fault else set()), done.text
    failure = {resolve: 3, diagnose: 0}.get(command, 1)
    assert done.code == (failure if fault else 0), done.text


def test_a_bound_that_the_import_does_not_need_only_warns_in_verify(tmp_path, monkeypatch):
    case = Case("tensorflow", "2.18.1", "1.2.0", others={"setuptools": "82.0.0"})
    fake_mac(tmp_path / "mac", monkeypatch, case.arch, case.macos)
    for command in (resolve, lock_check, diagnose):
        assert command(case).finding("dependency-conflict")["severity"] == "error"
    done = verify(case)
    assert (done.code, done.finding("dependency-conflict")["severity"]) == (0, "warning")
    assert "dependency-conflict" in invoke("doctor", "--json").ids
