"""Turning the record that `verify --report` wrote into a report on a matrix row."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from packaging.version import Version

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.matrix.pair import Pair, pair_packages
from tfmacenv.tables import Table
from tfmacenv.target import parse_arch
from tfmacenv.units import MB

_OUTCOMES = {
    "gpu-wrong-results": "wrong-results",
    "gpu-resource-leak": "leak",
    "memory-growth": "leak",
    "step-time-collapse": "slow",
    "stall": "slow",
    "probe-crashed": "crash",
}


def report_from_record(path: Path, source: str | None) -> dict[str, str]:
    """The keys of a [[report]]. Only a run on a real Mac is evidence."""
    text = read_text(path, "verify record", 32 * MB)
    try:
        record = json.loads(text)
        Table(record, str(path)).schema(1)
        return _report(record, path, source)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a record that `tfmacenv verify --report` wrote.") from None


def _report(record: dict[str, Any], path: Path, source: str | None) -> dict[str, str]:
    result = record["result"]
    machine, stack = result["machine"], result["stack"]
    if machine["os"] != "macos" or machine["virtual"]:
        raise InputError(f"{path} was not made on a real Mac, so it is no evidence for a row.")
    pair = Pair.of({name: str(Version(v)) for name, v in pair_packages(stack["packages"]).items()})
    if pair is None:
        raise InputError(f"{path} is the record of an environment without TensorFlow.")
    statuses = {check["id"]: check["status"] for check in result["checks"]}
    errors = [finding["id"] for finding in record["findings"] if finding["severity"] == "error"]
    if own := {"keras-settings", "pythonpath-conflict"}.intersection(errors):
        raise InputError(f"{path} failed because of its user's settings ({min(own)}).")
    outcome = "works"
    if statuses["import"] != "pass":
        outcome = "import-error"
    elif errors or (pair.metal and statuses["gpu-visible"] != "pass"):
        outcome = next((_OUTCOMES[id] for id in errors if id in _OUTCOMES), "op-unsupported")
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:8]
    return {
        "id": f"verify-{digest}",
        "source": source or f"record of tfmacenv {result['tfmacenv']}, {result['date']}",
        "tensorflow": str(pair.tensorflow),
        **({"metal": str(pair.metal)} if pair.metal else {}),
        "arch": parse_arch(stack["arch"]),
        "outcome": outcome,
        "summary": _summary(result, list(statuses.values()), errors),
    }


def _summary(result: dict[str, Any], statuses: list[str], errors: list[str]) -> str:
    machine = result["machine"]
    hardware = ", ".join(dict.fromkeys(filter(None, [machine["chip"], *machine["gpus"]])))
    where = f"{hardware or 'a Mac'}, macOS {machine['macos']}, Python {result['stack']['python']}"
    counts = ", ".join(f"{statuses.count(s)} {s}" for s in ("pass", "warn", "fail", "skipped"))
    summary = f"verify on {where}: {counts}."
    summary += f" Errors: {', '.join(dict.fromkeys(errors))}." if errors else ""
    return summary + (f" Guards: {', '.join(result['guards'])}." if result["guards"] else "")
