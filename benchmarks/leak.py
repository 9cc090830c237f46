"""How often the leak check catches 4 KB a training step, and how often it is wrong.

    python benchmarks/leak.py [--runs 20] [--leak-seconds 30] [--venv PATH]

Runs on the stand-in GPU, leaking and healthy in turn, each in a new process. A healthy run has all
three workloads, and a leaking one the training loop alone. It takes about 35 minutes. A given
--venv gets the stand-in installed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.standin_gpu import build_twin, install_standin
from tfmacenv.environments.environment import Environment
from tfmacenv.host.interpreter import inspect
from tfmacenv.host.kernel_log import follow_kernel_log
from tfmacenv.host.machine import host_target
from tfmacenv.matrix.load import load_matrix
from tfmacenv.verify.context import VerifyContext
from tfmacenv.verify.leaks import WORKLOADS, LeakCheck
from tfmacenv.verify.session import open_session

CAUGHT_SHARE = 19 / 20


def run(python, fault, workloads, seconds):
    """The training loop's growth a step, and the findings."""
    os.environ["STANDIN_FAULT"] = fault
    with open_session(python, write_bytecode=False) as session, follow_kernel_log() as log:
        where = load_matrix(), Environment.of(python), host_target()
        leaks = LeakCheck(VerifyContext(*where, python, session, lambda _: None, gpu=True), log)
        checks = [
            leaks.check_workload(workload, seconds * workload.share) for workload in workloads
        ]
    if checks[0].status == "skipped":
        sys.exit(f"The training loop was not judged: {checks[0].summary}")
    return checks[0].data.get("growth_per_step", "?"), leaks.findings


def measure(venv, runs, seconds):
    python, caught, false_alarms = inspect(venv / "bin/python"), 0, 0
    for number in range(1, runs + 1):
        leaking, found = run(python, "host-leak", WORKLOADS[:1], seconds)
        caught += any((f.id, f.severity) == ("memory-growth", "error") for f in found)
        healthy, alarms = run(python, "", WORKLOADS, seconds)
        false_alarms += bool(alarms)  # a warning counts too
        for alarm in alarms:
            print("false alarm:", alarm.summary, *alarm.evidence)
        print(
            f"run {number:2}: {leaking:5} bytes a step leaking, {healthy:5} healthy; "
            f"{caught} caught, {false_alarms} false alarms; load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
    return caught, false_alarms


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
