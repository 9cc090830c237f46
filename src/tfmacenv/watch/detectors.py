"""Detects memory growth and stalls from one reading at a time, in bounded memory."""

from __future__ import annotations

from collections import deque
from statistics import median
from typing import Generic, TypeVar

from tfmacenv.units import MB

T = TypeVar("T")

# Spans of time in seconds, and the growth across each that deserves a warning.
_SCALES = ((54, 100 * MB), (540, 100 * MB), (5400, 200 * MB), (54000, 500 * MB))
_PARTS, _PART_SLOTS = 6, 9  # a span is cut into parts, and each part into slots
_MIN_SHARE = 0.4  # every part of a span must grow by this share of the median growth

IDLE_CPU = 0.03  # share of a core
IDLE_GPU = 10.0  # per cent: drawing the screen takes a little
_BURST = 0.25  # CPU seconds that an idle job may use at once, as its heartbeat threads do


class _Scale:
    """Tracks the lowest footprint in each time slot. A leak raises it, and a batch does not."""

    def __init__(self, span: float, min_growth: int) -> None:
        self._slot, self._min_growth = span / (_PARTS * _PART_SLOTS), min_growth
        self._floors: deque[int] = deque(maxlen=_PARTS * _PART_SLOTS + 1)
        self._index = -1

    def add(self, seconds: float, footprint: int) -> float | None:
        """Return the bytes per second, if each part of the span grew steadily."""
        index = int(seconds / self._slot)
        if index == self._index:
            self._floors[-1] = min(self._floors[-1], footprint)
            return None
        self._floors.extend([footprint] * min(index - self._index, _PARTS * _PART_SLOTS + 1))
        self._index = index
        if len(self._floors) != self._floors.maxlen:
            return None
        slots = list(self._floors)
        floors = [min(slots[i : i + _PART_SLOTS]) for i in range(0, len(slots), _PART_SLOTS)]
        rises = [after - before for before, after in zip(floors, floors[1:])]
        typical = median(rises)
        steady = typical * _PARTS >= self._min_growth and min(rises) >= _MIN_SHARE * typical
        return typical / (_PART_SLOTS * self._slot) if steady else None


class GrowthDetector:
    """Detects growth that lasts a whole time span. Loading data ends sooner, and is ignored."""

    def __init__(self) -> None:
        self._scales = [_Scale(span, min_growth) for span, min_growth in _SCALES]
        self._warned_at = 0

    def add(self, seconds: float, footprint: int) -> float | None:
        """Return the bytes per second when growth starts and whenever memory has doubled since."""
        rates = [rate for scale in self._scales if (rate := scale.add(seconds, footprint))]
        if not rates or footprint < 2 * self._warned_at:
            return None
        self._warned_at = footprint
        return rates[0]


class StallDetector:
    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._idle = self._extra_cpu = 0.0  # idle seconds, and CPU seconds above IDLE_CPU

    def add(self, elapsed: float, cpu_seconds: float, gpu_percent: float | None) -> bool:
        """Return True once for each stall, when the idle time reaches the limit."""
        self._extra_cpu = max(0.0, self._extra_cpu + cpu_seconds - IDLE_CPU * elapsed)
        if self._extra_cpu > _BURST or (gpu_percent or 0) >= IDLE_GPU:
            self._idle = self._extra_cpu = 0.0
            return False
        before, self._idle = self._idle, self._idle + elapsed
        return before < self._limit <= self._idle


class History(Generic[T]):
    """Keeps about `limit` items of a whole run, dropping every second one when it is full."""

    def __init__(self, limit: int) -> None:
        self._limit, self._every, self._seen = limit, 1, 0
        self._kept: list[T] = []
        self._latest: list[T] = []

    def add(self, item: T) -> None:
        due = self._seen % self._every == 0
        self._seen += 1
        self._latest = [] if due else [item]
        if due:
            self._kept.append(item)
        if len(self._kept) > self._limit:
            self._kept, self._every = self._kept[::2], self._every * 2

    def items(self) -> list[T]:
        return [*self._kept, *self._latest]
