"""The link check on real macOS wheels, each run in a new process: under 1 s and 150 MB.

Time is the whole process's, start-up included, and is shown beside an empty Python's.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time

SECONDS, MEGABYTES = 1.0, 150
PAIRS = [("2.18.1", "1.2.0", "pass"), ("2.18.1", "1.1.0", "fail"), ("2.20.0", "1.2.0", "fail")]
CHECK = """
import pathlib, sys
from tfmacenv.linkcheck.check import check_links
sys.exit(check_links(pathlib.Path(sys.argv[1]))[0].status != sys.argv[2])
"""


def measure(*arguments: str) -> tuple[float, float]:
    """The best time of five runs, and the highest peak memory in MB."""
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        pid = os.posix_spawn(sys.executable, [sys.executable, "-c", *arguments], os.environ)
        _, status, usage = os.wait4(pid, 0)
        if status:
            sys.exit(f"The link check gave the wrong verdict on {arguments[1]}.")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append((time.perf_counter() - start, peak))
    return min(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def main() -> int:
    empty, missed = measure("pass")[0], False
    for tensorflow, metal, verdict in PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps"]
            mac = ["--python-platform", "aarch64-apple-darwin", "--python-version", "3.11"]
            pair = [f"tensorflow=={tensorflow}", f"tensorflow-metal=={metal}"]
            subprocess.run([*install, "--target", folder, *mac, *pair], check=True)
            seconds, peak = measure(CHECK, folder, verdict)
        met = seconds < SECONDS and peak < MEGABYTES
        missed |= not met
        print(
            f"{'ok  ' if met else 'MISS'} link check, {tensorflow} + {metal}: {seconds:.2f} s "
            f"({seconds / empty:.1f}x an empty Python; target {SECONDS:g} s), "
            f"{peak:.0f} MB (target {MEGABYTES})"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
