"""Reads how busy the Mac's GPU is, for all processes together."""

from __future__ import annotations

import plistlib
from xml.parsers.expat import ExpatError

from tfmacenv import process
from tfmacenv.host.machine import read_machine, system_tool

_KEYS = ("Device Utilization %", "GPU Activity(%)")


def read_gpu_percent() -> float | None:
    if not read_machine().is_mac:
        return None
    argv = [system_tool("ioreg"), "-r", "-c", "IOAccelerator", "-a", "-d", "1"]
    return parse_gpu_percent(process.output(argv, timeout=2) or "")


def parse_gpu_percent(text: str) -> float | None:
    """Return the load of the busiest GPU in ioreg's property list."""
    try:
        tables = [gpu.get("PerformanceStatistics", {}) for gpu in plistlib.loads(text.encode())]
        values = [float(table[key]) for table in tables for key in _KEYS if key in table]
    except (ValueError, TypeError, AttributeError, LookupError, ExpatError):
        return None
    return max((min(value, 100.0) for value in values if value >= 0), default=None)
