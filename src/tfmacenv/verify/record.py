"""Builds the anonymous report of `verify --report`. Nothing here uploads it."""

from __future__ import annotations

import datetime
import re
from dataclasses import replace

from tfmacenv import __version__
from tfmacenv.envelope import envelope
from tfmacenv.findings import Validation
from tfmacenv.host.anonymise import anonymise
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import read_gpus, read_machine
from tfmacenv.host.memory import total_memory
from tfmacenv.target import dotted
from tfmacenv.units import GB

# Only free text is anonymised: the check id "adam" must not change for a user of that name.
_FREE_TEXT = ("summary", "evidence", "advice", "gpus", "chip")


def shareable_record(python: Interpreter, packages: dict[str, str], validation: Validation) -> str:
    """The validation and the machine as JSON text, without the user's name or paths."""
    machine = read_machine()
    result = {
        "tfmacenv": __version__,
        "date": datetime.date.today().isoformat(),
        "machine": {
            "os": "macos" if machine.is_mac else "other",
            "macos": machine.macos and dotted(machine.macos),
            "hardware": machine.hardware,
            "chip": machine.chip,
            "gpus": [gpu.model for gpu in read_gpus()],
            "memory_gb": round(total_memory() / GB),
            "virtual": machine.virtual,
        },
        "stack": {"python": python.release, "arch": python.arch, "packages": packages},
        **validation.to_json(),
    }
    prefix = re.compile(rf"(?<![\w/]){re.escape(str(python.prefix))}(?![\w-])")

    def scrub(text: str, key: str) -> str:
        return anonymise(prefix.sub("ENV", text)) if key in _FREE_TEXT else text

    # Fixes contain the environment's path, and are of no use to another reader.
    findings = [replace(finding, fix=()) for finding in validation.findings]
    return envelope("verify", validation.ok, result, findings, scrub) + "\n"
