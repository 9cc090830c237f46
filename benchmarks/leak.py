"""How often `verify` catches a leak of 4 KB a training step, and how often it cries wolf.

    python benchmarks/leak.py [--runs 20] [--leak-seconds 30] [--venv PATH]

Each run is a whole `tfmacenv verify` on the stand-in GPU, leaking and healthy in turn. It takes
about 45 minutes. A given --venv gets the stand-in installed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.cli import tfmacenv
from tests.support.standin_gpu import build_twin, install_standin

CAUGHT_SHARE = 19 / 20
ALARMS = {"memory-growth", "step-time-collapse", "gpu-resource-leak", "stall"}


def measure(venv, runs, seconds):
    caught = false_alarms = 0
    for number in range(1, runs + 1):
        leaky, healthy = (
            tfmacenv("verify", venv, "--json", "--leak-seconds", seconds, env={"STANDIN_FAULT": f})
            for f in ("host-leak", "")
        )
        caught += leaky.checks["leak-training"] == "fail" and "memory-growth" in leaky.ids
        findings = healthy.json["findings"]
        alarms = [f for f in findings if f["id"] in ALARMS or f["severity"] == "error"]
        false_alarms += bool(alarms)
        for alarm in alarms:
            print("false alarm:", alarm["summary"], *alarm["evidence"])
        print(
            f"run {number:2}: {growth(leaky):5} bytes a step leaking, {growth(healthy):5} healthy; "
            f"{caught} caught, {false_alarms} false alarms; load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
    return caught, false_alarms


def growth(outcome):
    check = next(check for check in outcome.result["checks"] if check["id"] == "leak-training")
    return check.get("growth_per_step", "?")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--leak-seconds", type=float, default=30)
    parser.add_argument("--venv", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        venv = arguments.venv or build_twin(Path(scratch) / "venv")
        install_standin(venv)
        caught, false_alarms = measure(venv, arguments.runs, arguments.leak_seconds)
    print(f"caught {caught} of {arguments.runs} leaks (target: 19 in 20)")
    print(f"{false_alarms} false alarms in {arguments.runs} healthy runs (target: none)")
    return 0 if caught >= CAUGHT_SHARE * arguments.runs and not false_alarms else 1


if __name__ == "__main__":
    sys.exit(main())
