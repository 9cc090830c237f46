"""Reads growth and slowing from the samples of one workload. Pure."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from tfmacenv.verify.units import KB

T = TypeVar("T")

MIN_GROWTH = 512 * KB  # over the judged part of a run
DRIFT, COLLAPSE = 2.0, 3.0  # times the first steps: worth a second look, and a finding
_WARM_UP = 0.2
_WINDOWS = 3
_MIN_SAMPLES = 3 * _WINDOWS


@dataclass(frozen=True)
class Sample:
    seconds: float
    steps: int  # in all so far
    footprint: int | None
    device_bytes: int | None = None
    step_seconds: float | None = None
    gpu_percent: float | None = None
    kernel_count: int | None = None


@dataclass(frozen=True)
class Trend:
    process_growth: float  # bytes a step
    device_growth: float
    threshold: float
    detectable: float  # the least growth a step that would have raised the alarm
    pace: float  # steps a second
    first_step: float
    last_step: float

    @property
    def growth(self) -> float:
        return max(self.process_growth, self.device_growth)

    @property
    def problems(self) -> frozenset[str]:
        """The ids of the findings that it points to."""
        return self._past(self.detectable, COLLAPSE)

    @property
    def suspected(self) -> frozenset[str]:
        """The signs, and those that a longer run might add up to."""
        return self._past(max(self.threshold, self.detectable / 4), DRIFT)

    @property
    def steps_needed(self) -> int:
        """How many steps a run needs for this growth to add up, with room to spare."""
        return round(2 * MIN_GROWTH / self.growth) if "memory-growth" in self.suspected else 0

    def _past(self, growth: float, slowing: float) -> frozenset[str]:
        alarms = {
            "memory-growth": self.growth >= growth,
            "step-time-collapse": self.last_step >= slowing * self.first_step > 0,
        }
        return frozenset(id for id, raised in alarms.items() if raised)


def read_trend(
    samples: Sequence[Sample], threshold: float, cut_short: bool = False
) -> Trend | None:
    """None if there is too little to judge. A run that was cut short is judged end to end."""
    judged = samples if cut_short else samples[int(len(samples) * _WARM_UP) :]
    times = [sample.step_seconds for sample in samples if sample.step_seconds is not None]
    if len(judged) < (2 if cut_short else _MIN_SAMPLES):
        return None
    steps, seconds = judged[-1].steps - judged[0].steps, judged[-1].seconds - judged[0].seconds

    def growth(value: Callable[[Sample], int | None]) -> float:
        points = [(s.steps, v) for s in downsample(judged, 120) if (v := value(s)) is not None]
        if cut_short:
            return _slope(points[:1] + points[-1:])
        # Memory comes and goes in lumps, which would sway a single slope over the whole run.
        edges = [len(points) * i // _WINDOWS for i in range(_WINDOWS + 1)]
        return median(_slope(points[start:end]) for start, end in zip(edges, edges[1:]))

    return Trend(
        process_growth=growth(lambda sample: sample.footprint),
        device_growth=growth(lambda sample: sample.device_bytes),
        threshold=threshold,
        detectable=max(threshold, MIN_GROWTH / steps),
        pace=steps / seconds,
        first_step=median(times[:3]),
        last_step=median(times[-max(3, len(times) // 5) :]),
    )


def downsample(items: Sequence[T], limit: int) -> list[T]:
    """At most so many, evenly spread, the first and the last among them."""
    if len(items) <= limit:
        return list(items)
    return [items[i * (len(items) - 1) // (limit - 1)] for i in range(limit)]


def _slope(points: Sequence[tuple[int, int]]) -> float:
    """Theil and Sen's: the median over all pairs. statistics has only least squares."""
    pairs = itertools.combinations(points, 2)
    return median([(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairs if x1 != x0] or [0.0])
