"""A team's lock from the real index, installed with real wheels."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from packaging.pylock import Pylock
from uv import find_uv_bin

from tests.support.cli import tfmacenv
from tests.support.venvs import versions
from tfmacenv.files import read_toml
from tfmacenv.host.machine import host_target
from tfmacenv.host.pythons import find_python
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.installers.uv_engine import uv_env
from tfmacenv.lockfile.store import read_lock

HERE = host_target()


def run(*arguments, **more):
    done = tfmacenv(*arguments, "--json", **more)
    assert done.code == 0, done.text
    return done


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    run("lock", "--with", "pandas", cwd=folder)
    return folder / "pylock.toml"


@pytest.fixture
def python(tmp_path):
    """The Python of the default lock."""
    yield find_python([(3, 10)], HERE.arch) or pytest.skip("Python 3.10 is not installed")
    for entry in tmp_path.iterdir():
        shutil.rmtree(entry, ignore_errors=True)


def test_the_lock_is_standard_portable_and_covers_three_platforms(lock):
    document = read_toml(lock, "lock")
    assert len(Pylock.from_dict(document).environments) == 3
    urls = [wheel.get("url", "") for entry in document["packages"] for wheel in entry["wheels"]]
    assert all(url.startswith("http") for url in urls)
    found = read_lock(lock)
    assert len({found.versions(target)["pandas"] for target in found.packages}) == 1


def test_a_stub_release_brings_the_real_distribution():
    done = run("lock", "--tensorflow", "2.15.0", "--platform", "macos-arm64")
    assert done.result["targets"][0]["packages"]["tensorflow-macos"] == "2.15.0"


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
def test_uv_alone_installs_a_mac_from_it_and_doctor_passes_that(lock, python, machine):
    uv = [find_uv_bin(), "pip", "install", "-q", "-r", lock, "--target", "site"]
    uv += ["--python", python.path, "--python-platform", f"{machine}-apple-darwin"]
    subprocess.run(uv, check=True, env=uv_env(read_settings()))
    assert list(Path("site").glob("tensorflow-plugins/libmetal_plugin.dylib"))
    done = run("doctor", "site", "--macos", "14", "--arch", machine, "--python", "3.10")
    assert (done.checks["plugin-links"], done.checks["pair"]) == ("pass", "pass")


def test_a_bundle_builds_a_working_twin_with_no_index_and_no_cache(lock, python):
    run("bundle", "wheels", "--lock", lock, "--platform", HERE.platform)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        offline = {"PIP_INDEX_URL": nowhere, "PIP_PROXY": nowhere, "UV_NO_CACHE": "1"}
        done = run(
            "sync", "--lock", lock, "--wheelhouse", "wheels", "--leak-seconds", "0", env=offline
        )
    assert done.checks["import"] == "pass"
    subprocess.run([".venv/bin/python", "-c", "import pandas"], check=True)


def test_the_mac_wheels_of_a_bundle_link(lock, python):
    assert run("bundle", "wheels", "--lock", lock, "--platform", "macos-arm64").checks == {
        "plugin-links": "pass"
    }


def test_the_pip_engine_locks_what_uv_does_and_plain_pip_installs_it(python):
    flags = ("--with", "pandas", "--platform", HERE.platform, "--python", "3.10")
    pins = [
        run("lock", *flags, "--engine", engine, "-o", f"{engine}.txt").result["targets"][0]["pins"]
        for engine in ("uv", "pip")
    ]
    assert pins[0] == pins[1]
    subprocess.run([python.path, "-m", "venv", "plain"], check=True)
    pip = ["plain/bin/pip", "install", "-q", "--no-compile", "--require-hashes", "-r", "uv.txt"]
    subprocess.run(pip, check=True)
    assert pins[0].items() <= versions(Path("plain")).items()
