"""What `diagnose` loads decides how soon it answers."""

import subprocess
import sys
from pathlib import Path

LOG = Path(__file__).parent / "cases" / "13-pip-2170-pin.txt"


def test_reading_a_log_loads_no_reader_of_environments():
    command = [sys.executable, "-X", "importtime", "-m", "tfmacenv", "diagnose", LOG]
    report = subprocess.run(command, capture_output=True, text=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "tfmacenv.diagnose.explain" in loaded
    assert not loaded & {"tfmacenv.environments.environment", "importlib.metadata"}
