"""Measures a running job from outside, and warns when a leak or a stall begins."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from tfmacenv import process
from tfmacenv.errors import TfmacenvError
from tfmacenv.findings import Check, Finding, Fix, Shell
from tfmacenv.host.gpu_usage import read_gpu_percent
from tfmacenv.host.kernel_log import KernelLog, follow_kernel_log
from tfmacenv.units import duration, size
from tfmacenv.verify.forecast import KERNEL_LIMIT, count_forecast, memory_forecast
from tfmacenv.watch.detectors import GrowthDetector, History, StallDetector
from tfmacenv.watch.job import run_job
from tfmacenv.watch.process_tree import ProcessTree

PERIOD = 1.0
_GPU_PERIOD = 10.0
_SAVE_PERIOD = 60.0  # a job that uses up the Mac's memory may get us killed too
_MAX_GAP = 5.0  # a longer gap between readings means that we were suspended
_MIN_SECONDS = 54.0  # growth cannot be detected in a shorter job
_VERIFY = (Fix(Shell("tfmacenv verify"), "Test the environment"),)


@dataclass(frozen=True)
class Reading:
    seconds: float
    footprint: int | None
    cpu_percent: float
    gpu_percent: float | None
    kernel_count: int | None


def watch_job(
    argv: Sequence[str],
    stall_seconds: float,
    warn: Callable[[Finding], None],
    save: Callable[[Watcher], None] | None,
) -> tuple[Watcher, int]:
    """Run a command and return its readings and exit code. `save` is called once a minute."""
    with follow_kernel_log() as log, run_job(argv) as job:
        watcher, saved = Watcher(job.pid, log, stall_seconds), time.monotonic()
        while job.returncode is None:
            # Keep watching even if stderr's disk is full or memory has run out.
            with suppress(OSError, MemoryError):
                for finding in watcher.poll():
                    warn(finding)
            if save and time.monotonic() - saved > _SAVE_PERIOD:
                saved = time.monotonic()
                with suppress(TfmacenvError):  # only the caller's final save reports an error
                    save(watcher)
            with suppress(process.TimeoutExpired):
                job.wait(PERIOD)
    # Like a shell, report death by a signal as 128 plus its number.
    return watcher, job.returncode if job.returncode >= 0 else 128 - job.returncode


class Watcher:
    def __init__(self, pid: int, log: KernelLog, stall_seconds: float) -> None:
        self.findings: dict[str, Finding] = {}  # the latest of each kind
        self._tree, self._log, self._stall_seconds = ProcessTree(pid), log, stall_seconds
        self._growth, self._stall = GrowthDetector(), StallDetector(stall_seconds)
        self._history: History[Reading] = History(1000)
        self._clock, self._seconds = time.monotonic(), 0.0
        self._peak = 0
        self._gpu: float | None = None
        self._gpu_due = 0.0
        self._first_count: tuple[float, int] | None = None
        self._count: int | None = None
        self._next_count_warning = 0

    def poll(self) -> list[Finding]:
        """Take one reading, and return any new warnings."""
        found = list(self._warnings())
        self.findings.update((finding.id, finding) for finding in found)
        return found

    def _warnings(self) -> Iterator[Finding]:
        usage, now = self._tree.read(), time.monotonic()
        elapsed, self._clock = min(now - self._clock, _MAX_GAP), now
        self._seconds += elapsed
        if self._seconds >= self._gpu_due:
            self._gpu, self._gpu_due = read_gpu_percent(), self._seconds + _GPU_PERIOD
        yield from self._kernel_count()
        cpu = round(100 * usage.cpu_seconds / max(elapsed, PERIOD), 1)
        reading = Reading(round(self._seconds, 1), usage.footprint, cpu, self._gpu, self._count)
        self._history.add(reading)
        self._peak = max(self._peak, usage.footprint or 0)
        if usage.footprint and (rate := self._growth.add(self._seconds, usage.footprint)):
            yield Finding(
                "memory-growth",
                "warning",
                f"The job's memory {memory_forecast(rate)}.",
                evidence=(f"It uses {size(usage.footprint)} after {duration(self._seconds)}.",),
                fix=_VERIFY,
                advice=("In a loop, use predict_on_batch, not predict. Pad inputs to one length.",),
            )
        if not usage.suspended and self._stall.add(elapsed, usage.cpu_seconds, self._gpu):
            idle = "the CPU" if self._gpu is None else "the CPU or the GPU"
            yield Finding(
                "stall",
                "warning",
                f"The job has not used {idle} for {duration(self._stall_seconds)}.",
                evidence=("The GPU's load cannot be read here.",) if self._gpu is None else (),
                fix=_VERIFY,
                advice=("Unless it is waiting for input, it has stalled.",),
            )

    def _kernel_count(self) -> Iterator[Finding]:
        counts = self._log.counts(self._tree.pids)
        if not counts:
            return
        count = self._count = max(counts)
        if self._first_count is None or count < self._first_count[1]:  # a new process
            self._first_count = (self._seconds, min(counts))
        forecast = count_forecast([self._first_count, (self._seconds, count)])
        if forecast and count >= self._next_count_warning:
            self._next_count_warning = count + KERNEL_LIMIT // 4
            yield Finding(
                "gpu-resource-leak",
                "warning",
                f"The kernel's count of the job's leaked GPU resources {forecast}.",
                fix=_VERIFY,
                advice=("Save a checkpoint before then. Restarting the job resets the count.",),
            )

    def checks(self) -> list[Check]:
        def check(id: str, finding: str, skip_reason: str | None, good: str) -> Check:
            if finding in self.findings:
                return Check(id, "warn", self.findings[finding].summary)
            return Check(id, "skipped", skip_reason) if skip_reason else Check(id, "pass", good)

        def too_short(needed: float) -> str | None:
            return f"the job ran less than {duration(needed)}" if self._seconds < needed else None

        unread = self._log.problem and f"cannot read it: {self._log.problem}"
        return [
            check("memory", "memory-growth", too_short(_MIN_SECONDS), "no steady growth"),
            check("activity", "stall", too_short(self._stall_seconds), "no stall"),
            check("kernel-log", "gpu-resource-leak", unread, "no rising IOGPUResource count"),
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "seconds": round(self._seconds + min(time.monotonic() - self._clock, _MAX_GAP), 1),
            "peak_footprint": self._peak or None,
            "checks": [check.to_json() for check in self.checks()],
            "samples": [asdict(reading) for reading in self._history.items()],
        }
