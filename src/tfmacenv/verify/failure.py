"""A request that the probe did not answer, and how its error and log are shown."""

from __future__ import annotations

import re
from typing import Literal

from tfmacenv.redact import shortened

# "runaway" means that the probe was stopped for using too much memory.
FailureKind = Literal["crash", "hang", "runaway", "error"]
FAILURE_IDS = {"crash": "probe-crashed", "hang": "stall", "runaway": "memory-growth"}
_NOISE = re.compile(
    r"\s*$|\s+File |Extension modules|Current thread |Stack |\S+ \S+: I |I\d{4} "
    r"|To enable the following|WARNING: All log messages"
)


class ProbeFailed(Exception):
    """A request failed. `detail` completes a sentence: "crashed with SIGSEGV"."""

    def __init__(
        self, kind: FailureKind, detail: str, stage: str = "", log: str = "", error: str = ""
    ) -> None:
        super().__init__(detail)
        self.kind, self.detail, self.stage, self.log = kind, detail, stage, log
        self.error = error  # the probe's exception, as "TypeError: ...", or its signal's name

    @property
    def summary(self) -> str:
        return summarize_error(self.detail)

    @property
    def log_tail(self) -> tuple[str, ...]:
        """The last lines of the probe's log, without stack frames and routine notes."""
        lines = [line for line in self.log.splitlines() if not _NOISE.match(line)]
        return tuple(shortened(line, 240) for line in lines[-3:])


def summarize_error(error: str) -> str:
    """Return an error as one line, without the text that TensorFlow and Keras wrap it in."""
    name, _, message = error.partition(": ")
    wrapping = r"Graph execution error:|Detected at node.*|\d+ root error.*|Exception encountered.*"
    lines = [line for line in message.splitlines() if not re.fullmatch(wrapping, line.strip())]
    text = f"{name}: {' '.join(' '.join(lines).split())}".removesuffix(": ")
    return shortened(text)
