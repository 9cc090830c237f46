import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.markers import Marker
from packaging.pylock import Pylock

from tests.support.cli import invoke
from tests.unit.lockfile.conftest import SAMPLES
from tfmacenv.files import read_toml
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.lockfile.model import marker
from tfmacenv.lockfile.store import read_lock, write_lock
from tfmacenv.target import PLATFORMS, Target
from tfmacenv.variables import portable

TARGETS = [Target.of(platform, (3, minor)) for platform in PLATFORMS for minor in (9, 10, 12)]


def check(path, *flags):
    return invoke("lock", "--check", "--json", "-o", path, *flags)


def edit(path, *pairs):
    text = path.read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


def test_the_first_format_still_reads(sample):
    lock = read_lock(sample)
    assert [(target.platform, target.macos) for target in lock.packages] == [
        ("macos-arm64", (12, 0)),
        ("macos-x86_64", (12, 0)),
        ("linux-x86_64", None),
    ]
    assert lock.versions(Target.of("macos-x86_64", (3, 10))) == {
        "numpy": "1.26.4",
        "tensorflow-macos": "2.9.0",
        "tensorflow-metal": "0.5.0",
        "tqdm": "4.67.1",
    }
    assert check(sample).code == 0


def test_a_stored_checksum_still_holds(sample):
    """Its recipe is part of the format, and is the same on any Python and in any folder."""
    shutil.copy(SAMPLES / "with-checksum" / sample.name, sample)
    done = check(sample)
    assert (done.code, len(done.result["checksum"])) == (0, 32)
    edit(sample, ("529487ee", "00000000"))
    assert check(sample).ids == ["lock-inconsistent"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lock_that_windows_saved_reads_alike_and_is_left_alone(sample, encoding):
    before = read_lock(sample)
    saved = sample.read_text().replace("\n", "\r\n").encode(encoding)
    sample.write_bytes(saved)
    assert read_lock(sample) == before
    assert (invoke("lock", "-o", sample).code, sample.read_bytes()) == (0, saved)


def test_folders_commits_and_archives_come_back_as_they_went(sample):
    digest, here = "ab" * 32, Path.cwd()
    archive, wheel = "https://h.example/src.zip", (here / "my dir/w-1-py3-none-any.whl").as_uri()
    direct = (
        Package("a-commit", "", source="git+ssh://git@h.example/r.git@0123abc#subdirectory=s"),
        Package("b-archive", "2", sdist=Artifact(archive, digest), source=archive),
        Package("c-editable", "", source=(here / "caf\u00e9 lib").as_uri(), editable=True),
        Package("d-folder", "", source=(here.parent / "beside").as_uri()),
        Package("e-self", "", source=here.as_uri(), editable=True),
        Package("w", "1", (Artifact(wheel, digest),), source=wheel),
    )
    lock = read_lock(sample)
    lock = replace(lock, packages=dict.fromkeys(lock.packages, direct))
    write_lock(lock)
    assert read_lock(sample) == lock
    assert here.name not in sample.read_text()
    if lock.format == "pylock":
        Pylock.from_dict(read_toml(sample, "lock"))


@given(st.lists(st.sampled_from(TARGETS), min_size=1, unique=True))
def test_a_marker_is_true_on_its_targets_alone(chosen):
    condition = Marker(marker(chosen))
    assert {target for target in TARGETS if condition.evaluate(target.markers())} == set(chosen)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (
            "a @ https://ann:p@ss@h/a.zip?token=1#subdirectory=s",
            "a @ https://h/a.zip#subdirectory=s",
        ),
        ("a @ git+ssh://git@h/r.git@v1", "a @ git+ssh://git@h/r.git@v1"),
        ("git+https://token@h/r.git@v1", "git+https://h/r.git@v1"),
        ("git+ssh://ann:secret@h/r.git", "git+ssh://h/r.git"),
    ],
)
def test_urls_are_stored_without_credentials(given, stored):
    assert portable(given) == stored


@pytest.mark.parametrize(
    ("pairs", "id"),
    [
        ([("schema = 1", "schema = 2"), ("numpy", "??")], "format-too-new"),
        ([("\n\n", "\n<<<<<<< HEAD\n")], "merge-conflict"),
        ([("tool.tfmacenv", "tool.other")], "foreign-lock"),
        ([('python = "3.10"', 'python = "new"')], "bad-lock"),
        ([("sys_platform ==", "sys_platform")], "bad-lock"),
        ([("sha256", "md5")], "bad-lock"),
        ([("'x86_64'", "'arm64'")], "bad-lock"),
        ([("1.26.4", "one")], "bad-lock"),
        ([('profile = "stable"', "build = 1")], "bad-lock"),
    ],
)
def test_a_lock_that_cannot_be_used_is_named_as_what_it_is_and_kept(sample, pairs, id):
    sample.write_text(sample.read_text() + "\n\n")
    edit(sample, *pairs)
    before = sample.read_bytes()
    for command in (
        ["lock", "-o"],
        ["lock", "--check", "-o"],
        ["sync", "--lock"],
        ["bundle", "w", "--lock"],
    ):
        done = invoke(*command, sample, "--json")
        assert (done.code, done.ids, sample.read_bytes()) == (2, [id], before)


def test_a_newer_pylock_standard_is_named():
    Path("pylock.toml").write_text('lock-version = "2.0"')
    assert invoke("sync", "--json").ids == ["format-too-new"]


def test_no_lock_fails_the_check_and_is_bad_input_to_sync():
    assert (check("pylock.toml").code, invoke("sync").code) == (1, 2)


@pytest.mark.parametrize(
    ("pair", "id", "words"),
    [
        (("1.2.0", "1.1.0"), "plugin-abi-mismatch", "tensorflow-metal 1.1.0 cannot load"),
        (("1.26.4", "2.0.2"), "dependency-conflict", "needs numpy<2, not numpy 2.0.2"),
        (("4.67.1", "3.0"), "lock-stale", "tqdm 3.0 does not meet tqdm>=4"),
    ],
)
def test_check_judges_the_packages_themselves(sample, pair, id, words):
    edit(sample, pair)
    done = check(sample)
    assert (done.code, done.ids) == (1, [id])
    assert words in done.text


def test_a_lock_that_was_cut_short_is_noticed(sample):
    start = '[[packages]]\nname = "tqdm"' if sample.suffix == ".toml" else "tqdm=="
    sample.write_text(sample.read_text().partition(start)[0])
    assert (check(sample).code, check(sample).ids[0]) == (1, "lock-inconsistent")


@pytest.mark.parametrize("sample", ["pylock.toml"], indirect=True)
def test_a_version_that_was_edited_apart_from_its_files_is_noticed(sample):
    edit(sample, ('version = "4.67.1"', 'version = "4.68"'))
    assert check(sample).ids == ["lock-inconsistent"]


def test_a_remembered_file_that_is_gone_is_traced_to_the_lock(sample):
    lock = read_lock(sample)
    write_lock(replace(lock, flags=replace(lock.flags, requirements_files=(Path("gone.txt"),))))
    assert "-r gone.txt. --forget drops them" in check(sample).text


def test_check_tells_a_change_of_flags_from_another_spelling(sample):
    assert check(sample, "--profile", "Stable", "--python", "3.10", "--with", "TQDM >= 4").code == 0
    stale = check(sample, "--profile", "latest").finding("lock-stale")
    assert stale["evidence"] == ["profile: was stable, and is now latest"]
    assert "--profile latest" in stale["fix"][0]
