"""Faults that print no error: they show only in how a run's numbers drift."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfmacenv.diagnose.log import LogText

LEAK, WRONG = "gpu-resource-leak", "gpu-wrong-results"
NUMBER = r"-?\d{1,40}(?:\.\d{0,20})?(?:e[+-]?\d{1,3})?"

_CLIMBS = (
    "The loss climbs on the Metal GPU, which matches the plugin's faulty fusion of Dense and ReLU."
)
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}
_MEGABYTES = {"": 2**-20, "k": 2**-10, "m": 1, "g": 1024}


class Anomaly(NamedTuple):
    cause: str
    summary: str
    evidence: str


def numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(NUMBER, text)]


def drifting_numbers(log: LogText) -> Iterator[Anomaly]:
    """Find slowing steps, growing memory and a climbing loss. Use it only for a run on Metal."""
    for rule in (_slowing_steps, _growing_memory, _climbing_loss):
        yield from itertools.islice(rule(log), 1)


def _slowing_steps(log: LogText) -> Iterator[Anomaly]:
    # Group the times by the loop's length, so that fit is not compared with predict.
    loops: dict[str, list[float]] = {}
    keras = r"(?:\b\d{1,9}/(\d{1,9})[^\S\n][^\n]{0,80}?)?\b(\d{1,9}(?:\.\d+)?) "
    keras += r"(?:(us|ms|s)/(?:step|it\b|batch)|it/s)"
    for match in log.matches("s/step|s/it|s/batch|it/s", keras):
        seconds = float(match[2]) * _SECONDS[match[3]] if match[3] else 1 / (float(match[2]) or 1)
        loops.setdefault(match[1] or "", []).append(seconds)
    # A run that stalls in mid-epoch shows it only in its estimate. Early ones are unreliable.
    for match in log.matches("ETA:", r"\b(\d{1,9})/(\d{1,9})\s\S{1,60} - ETA: ([\d:]{4,9})")[-1:]:
        done, total = int(match[1]), int(match[2])
        left = sum(int(n or 0) * 60**at for at, n in enumerate(reversed(match[3].split(":"))))
        if total / 10 < done < total and match.end() > log.text.rfind("/step"):
            loops.setdefault(match[2], []).append(left / (total - done))
    own = r"(?i)(took|time|latency|duration|\d(?=:|\s-)) [:=-]? "
    own += r"(\d{1,9}(?:\.\d+)?) (ms|s)(?:ec|\b(?!/))"
    for match in log.matches("s", own):
        if re.search("(?i)total|elapsed|cumul", log.text[max(0, match.start() - 16) : match.end()]):
            continue
        label = "" if match[1].isdigit() else match[1].lower()
        loops.setdefault(f"own {label}", []).append(float(match[2]) * _SECONDS[match[3].lower()])
    for times in loops.values():
        if len(times) < 3:
            continue
        early = sorted(times[: min(5, len(times) - 2)])
        usual = early[(len(early) - 1) // 2]
        # One slow step is a pause. A healthy one can take 14 times the usual.
        lasting = times[-2] > 3 * usual and times[-1] > 15 * usual
        if usual and times[-1] >= 0.25 and (lasting or times[-1] > max(300 * usual, 60)):
            yield Anomaly(
                LEAK,
                "Steps slow down to a stall, as they do when the plugin leaks memory.",
                f"A step went from {usual:g} s to {times[-1]:g} s.",
            )


def _sizes(line: str) -> Iterator[tuple[str, float]]:
    """Yield each size in MB, with its label. A bare number counts if it is labelled as memory."""
    named = r"(?i)(?<![a-z])(rss|mem|footprint|current)[a-z_\s(]{0,16}?(?:([kmg])i?b)?[\s)'\"]{0,3}"
    for match in re.finditer(rf"{named}[:=]\s?(\d{{1,13}}(?:\.\d+)?)\b(?!\.|\s?[kmgKMG%])", line):
        yield match[1], float(match[3]) * _MEGABYTES[(match[2] or "").lower()]
    measured = r"(?i)(?<![\w./])(\d{1,9}(?:,\d{3})?(?:\.\d+)?)\s?([kmg])(?:i?b)?\b(?!/|\s[km]?B/s)"
    for match in re.finditer(measured, line):
        words = re.findall(r"[A-Za-z]+", line[max(0, match.start() - 30) : match.start()])
        yield "".join(words[-1:]), float(match[1].replace(",", "")) * _MEGABYTES[match[2].lower()]


def _growing_memory(log: LogText) -> Iterator[Anomaly]:
    not_memory = (
        r"(?i)download|\bdl\b|size|sav(?:ed|ing)|checkpoint|wr[io]te|token|param|loaded|disk"
    )
    series: dict[tuple[str, int], list[float]] = {}
    for line in log.text.splitlines():
        if re.search("(?i)rss|mem|footprint", line) or not re.search(not_memory, line):
            for column, (label, size) in enumerate(_sizes(line)):
                series.setdefault((label, column), []).append(size)
    for sizes in series.values():
        rises = sum(after > before for before, after in zip(sizes, sizes[1:]))
        if len(sizes) < 3 or rises < 0.8 * (len(sizes) - 1):
            continue
        # Growth that levels off is a cache filling.
        middle, growth = sizes[len(sizes) // 2], sizes[-1] - sizes[0]
        if growth > max(1024, sizes[0]) and sizes[-1] - middle > growth / 5:
            yield Anomaly(
                LEAK,
                "Memory grows with every step and does not level off.",
                f"It went from {sizes[0] / 1024:.1f} GB to {sizes[-1] / 1024:.1f} GB.",
            )


def _loss_series(log: LogText) -> list[list[float]]:
    """Return the training losses of each run, and of each printed history."""
    pattern = rf"(?i)Epoch (\d{{1,6}})\b|(?:(?<!\w)(?<!val\s)|train_)loss [:=]? ({NUMBER}|nan|inf)"
    runs: list[dict[int, float]] = [{}]
    epoch = None
    for order, match in enumerate(log.matches("loss", pattern)):
        if match[1]:
            if epoch is not None and int(match[1]) < epoch:
                runs.append({})
            epoch = int(match[1])
        else:
            runs[-1][order if epoch is None else epoch] = float(match[2])
    histories = log.matches("loss", r"(?<!\w)loss['\"\])]{0,3}:? \[([-+\d.e,\s]{8,4000})\]")
    return [*(list(run.values()) for run in runs), *(numbers(h[1]) for h in histories)]


def _climbing_loss(log: LogText) -> Iterator[Anomaly]:
    for losses in _loss_series(log):
        if losses and 1e15 < losses[-1] < math.inf:  # no healthy run even starts this high
            yield Anomaly(WRONG, _CLIMBS, f"The training loss reached {losses[-1]:g}.")
        if len(losses) < 2 or not math.isfinite(losses[0]):
            continue
        low, last = min(filter(math.isfinite, losses)), losses[-1]
        # `not a <= b` is also true for NaN.
        high = [not loss <= max(2 * low, low + 0.5) for loss in losses[losses.index(low) :]]
        lasting = high[-2:] == [True, True] and not last <= max(3 * low, losses[0] * 1.2)
        # Three rises in a row, to twice the lowest loss, are not noise.
        steady = len(losses) > 3 and all(a < b for a, b in zip(losses[-4:], losses[-3:]))
        lasting |= steady and last > max(2 * low, low + 0.15)
        if low >= 0 and (lasting or not last <= max(100 * low, 10 * losses[0])):
            yield Anomaly(WRONG, _CLIMBS, f"The training loss went from {low:g} to {last:g}.")
