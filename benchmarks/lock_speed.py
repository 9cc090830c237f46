"""lock against plain uv, lock --check and an idle sync against pip, and a lock ten times as big."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import BIN, TOOL, judge, medians, missed, ratio, run
from uv import find_uv_bin

TRIPLES = {
    "macos-arm64": "aarch64-apple-darwin",
    "macos-x86_64": "x86_64-apple-darwin",
    "linux-x86_64": "x86_64-manylinux_2_28",
}
LOCK = (TOOL, "lock", "--with", "pandas")


def three_targets() -> None:
    """Both sides get the same index settings, and start with the same cache."""
    from tfmacenv.installers.pip_config import read_settings
    from tfmacenv.installers.uv_engine import uv_env

    done = subprocess.run([*LOCK, "--json"], capture_output=True, check=True)
    targets = json.loads(done.stdout)["result"]["targets"]
    os.environ.update(uv_env(read_settings()), MACOSX_DEPLOYMENT_TARGET="12.0")
    compiles = []
    for target in targets:
        pair = [f"{name}=={version}" for name, version in target["packages"].items()]
        Path(f"{target['platform']}.in").write_text("\n".join([*pair, "pandas"]))
        compiles.append(
            [
                *(find_uv_bin(), "pip", "compile", f"{target['platform']}.in"),
                *("--python-platform", TRIPLES[target["platform"]], "--python", sys.executable),
                *("--python-version", target["python"], "--only-binary", ":all:"),
                "--generate-hashes",
            ]
        )

    def timed(commands: list, cache: str, cold: bool) -> float:
        os.environ["UV_CACHE_DIR"] = os.path.abspath(cache)
        Path("pylock.toml").unlink(missing_ok=True)
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        return sum(run(*argv)[0] for argv in commands)

    for name, cold in (("empty", True), ("warm", False)):
        seconds = medians(
            3,
            uv=lambda cold=cold: timed(compiles, "theirs", cold),
            lock=lambda cold=cold: timed([LOCK], "ours", cold),
        )
        ratio(f"lock / three uv compiles, {name} cache", seconds["lock"], seconds["uv"], 1.2)
    del os.environ["UV_CACHE_DIR"]


def nothing_to_do() -> None:
    run(*LOCK)
    run(TOOL, "sync", "--no-verify")
    commands = {
        "check": (TOOL, "lock", "--check"),
        "sync": (TOOL, "sync"),
        "pip": (BIN / "pip", "--version"),
    }
    seconds = medians(15, **{name: lambda a=argv: run(*a)[0] for name, argv in commands.items()})
    ratio("lock --check / pip --version", seconds["check"], seconds["pip"], 1.5)
    judge("lock --check, peak MB", run(*commands["check"])[1], 60)
    ratio("sync with nothing to do / pip --version", seconds["sync"], seconds["pip"], 3)


def pad(times: int) -> None:
    """Write the lock with that many times its packages, the new ones made up."""
    from tfmacenv.installers.engine import Artifact, Package
    from tfmacenv.lockfile.store import read_lock, with_checksum, write_lock

    def made_up(number: int) -> Package:
        url = f"https://index.example/p{number}-1.0-py3-none-any.whl"
        return Package(f"p{number}", "1.0", (Artifact(url, f"{number:064x}"),))

    lock = read_lock(Path("pylock.toml"))
    packages = {
        target: (*own, *map(made_up, range(len(own) * (times - 1))))
        for target, own in lock.packages.items()
    }
    write_lock(with_checksum(replace(lock, path=Path(f"pylock.x{times}.toml"), packages=packages)))


def more_packages() -> None:
    jobs = {}
    for times in (1, 10, 100):
        pad(times)
        jobs[f"x{times}"] = lambda t=times: run(TOOL, "lock", "--check", "-o", f"pylock.x{t}.toml")[
            0
        ]
    seconds = medians(3, **jobs)
    ratio("lock --check, ten times the packages", seconds["x10"], seconds["x1"], 10)
    ratio("lock --check, ten times those again", seconds["x100"], seconds["x10"], 10)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed tool has its bytecode
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        nothing_to_do()  # first, and before our imports: a child's peak memory counts its parent's
        more_packages()
        three_targets()
    sys.exit(bool(missed))
