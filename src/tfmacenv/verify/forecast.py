"""Describes when a leak will reach a limit."""

from __future__ import annotations

from collections.abc import Sequence

from tfmacenv.host.machine import read_machine
from tfmacenv.host.memory import available_memory
from tfmacenv.units import HOUR, duration, size

KERNEL_LIMIT = 200_000  # training is reported to stop here


def memory_forecast(bytes_per_second: float) -> str:
    machine = "Mac" if read_machine().is_mac else "machine"
    rate = size(bytes_per_second * HOUR)
    left = duration(max(1, available_memory() / bytes_per_second))
    return f"grows by {rate} per hour, so this {machine} will run out of memory in about {left}"


def count_forecast(counts: Sequence[tuple[float, int]]) -> str | None:
    """Describe rising (seconds, kernel count) readings. Returns None if they do not rise."""
    if len(counts) < 2 or counts[-1][1] <= counts[0][1]:
        return None
    (began, first), (now, count) = counts[0], counts[-1]
    if count >= KERNEL_LIMIT or now == began:
        return f"has risen to {count:,}, and training stops at {KERNEL_LIMIT:,}"
    left = max(1, (KERNEL_LIMIT - count) * (now - began) / (count - first))
    return f"is at {count:,}, and will reach the {KERNEL_LIMIT:,} limit in {duration(left)}"
