"""Builds the anonymous report of `verify --report`. Nothing here uploads it."""

from __future__ import annotations

import datetime
import json
import re
from typing import Any

from tfmacenv import __version__
from tfmacenv.host.anonymise import anonymise
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import read_gpus, read_machine
from tfmacenv.host.memory import total_memory
from tfmacenv.target import dotted
from tfmacenv.verify.units import GB
from tfmacenv.verify.validate import Validation

# Only free text is anonymised: the check id "adam" must not change for a user of that name.
_FREE_TEXT = ("summary", "evidence", "advice", "gpus", "chip")


def shareable_record(python: Interpreter, validation: Validation) -> str:
    machine = read_machine()
    # Fixes contain the environment's path, and are of no use to another reader.
    findings = [{**finding.to_json(), "fix": []} for finding in validation.findings]
    record = {
        "schema": 1,
        "command": "verify",
        "ok": validation.ok,
        "result": {
            "tfmacenv": __version__,
            "date": datetime.date.today().isoformat(),
            "machine": {
                "os": "macos" if machine.is_mac else "other",
                "macos": machine.macos and dotted(machine.macos),
                "hardware": machine.hardware,
                "chip": machine.chip,
                "gpus": [gpu.model for gpu in read_gpus() or ()],
                "memory_gb": round(total_memory() / GB),
                "virtual": machine.virtual,
            },
            "stack": {
                "python": python.release,
                "arch": python.arch,
                "packages": dict(validation.packages),
            },
            **validation.to_json(),
        },
        "findings": findings,
    }
    prefix = re.compile(rf"(?<![\w/]){re.escape(str(python.prefix))}(?![\w-])")
    return json.dumps(_anonymised(record, prefix), indent=2) + "\n"


def _anonymised(value: Any, prefix: re.Pattern[str], free: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _anonymised(item, prefix, key in _FREE_TEXT) for key, item in value.items()}
    if isinstance(value, list):
        return [_anonymised(item, prefix, free) for item in value]
    return anonymise(prefix.sub("ENV", value)) if free and isinstance(value, str) else value
