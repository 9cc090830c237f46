"""Faults that print no error: they show only in a run's numbers."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfmacenv.diagnose.log import Log, shorten

LEAK, WRONG = "gpu-resource-leak", "gpu-wrong-results"
PHRASES = ("/step", "loss", "tf.sort", "top_k", "random.uniform", "random.normal", "relu")

_NUMBER = r"-?\d{1,40}(?:\.\d{0,20})?(?:e[+-]?\d{1,3})?"
_ARRAY = r"\[{1,4}([-+\d.e,\s]{8,600})\]"
_NO_RELU = "A ReLU gave negative values, so the GPU skipped it."
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}
_MEGABYTES = {"m": 1, "g": 1024}


class Anomaly(NamedTuple):
    cause: str
    summary: str
    evidence: str


def anomalies(log: Log) -> Iterator[Anomaly]:
    """Call it only for a run on Metal: elsewhere the same numbers have other causes."""
    for judge in (_slowing, _growing, _loss, _zeroed, _repeated, _negative_relu, _disagreement):
        yield from itertools.islice(judge(log), 1)


def _slowing(log: Log) -> Iterator[Anomaly]:
    # Loops of different lengths are different jobs: fit and predict do not compare.
    loops: dict[str, list[float]] = {}
    keras = r"(?:\b\d{1,9}/(\d{1,9})\s[^\n]{0,80}?)?\b(\d{1,9}(?:\.\d+)?) (us|ms|s)/(?:step|it\b)"
    for match in log.matches("s/step|s/it", keras):
        loops.setdefault(match[1] or "", []).append(float(match[2]) * _SECONDS[match[3]])
    own = r"(?i)\b(?:took|(?:step|predict|epoch|batch)[_\s]time)[:=]? (\d{1,9}(?:\.\d+)?) (ms|s)"
    for match in log.matches("took|time", own):
        loops.setdefault("own", []).append(float(match[1]) * _SECONDS[match[2].lower()])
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


def _growing(log: Log) -> Iterator[Anomaly]:
    reading = (
        r"(?i)(?<![a-z])(?:rss|mem(?:ory)?|footprint|ram)[a-z_\s():=]{0,16}?"
        r"(\d{1,9}(?:\.\d+)?) ([mg])i?b?\b"
    )
    sizes = [
        float(match[1]) * _MEGABYTES[match[2].lower()]
        for match in log.matches("rss|mem|footprint|ram", reading)
        if float(match[1])
    ]
    rises = sum(after > before for before, after in zip(sizes, sizes[1:]))
    # Growth that levels off is a cache filling.
    if len(sizes) >= 3 and rises >= 0.8 * (len(sizes) - 1):
        middle, growth = sizes[len(sizes) // 2], sizes[-1] - sizes[0]
        if growth > max(1024, sizes[0]) and sizes[-1] - middle > growth / 5:
            yield Anomaly(
                LEAK,
                "Memory grows with every step and does not level off.",
                f"It went from {sizes[0] / 1024:.1f} GB to {sizes[-1] / 1024:.1f} GB.",
            )


def _loss(log: Log) -> Iterator[Anomaly]:
    pattern = rf"(?i)Epoch (\d{{1,6}})\b|(?:(?<!\w)(?<!val\s)|train_)loss[:=\s] ({_NUMBER}|nan|inf)"
    runs: list[dict[int, float]] = [{}]
    epoch = None
    for order, match in enumerate(log.matches("loss", pattern)):
        if match[1]:
            if epoch is not None and int(match[1]) < epoch:
                runs.append({})
            epoch = int(match[1])
        else:
            runs[-1][order if epoch is None else epoch] = float(match[2])
    for run in runs:
        losses = list(run.values())
        if len(losses) < 2 or not math.isfinite(losses[0]):
            continue
        low = min(loss for loss in losses if math.isfinite(loss))
        high = [not loss <= max(2 * low, low + 0.5) for loss in losses[losses.index(low) :]]
        last = losses[-1]
        lasting = high[-2:] == [True, True] and not last <= max(3 * low, losses[0] * 1.2)
        if low >= 0 and (lasting or not last <= max(100 * low, 10 * losses[0])):
            yield Anomaly(
                WRONG,
                "The loss climbs on the Metal GPU, which matches the plugin's faulty fusion of "
                "Dense and ReLU.",
                f"The training loss went from {low:g} to {last:g}.",
            )


def _zeroed(log: Log) -> Iterator[Anomaly]:
    printed = r"(?:sort|top_k|TopKV2)\b[\s\S]{0,400}?\[([-+\d.e,\s]{40,2000})\]"
    for match in log.matches("sort|top_k|topk", printed):
        values = _numbers(match[1])
        if len(values) > 16 and not any(values[16:]) and all(values[13:16]):
            yield Anomaly(
                WRONG,
                "The GPU's sort or top_k handled 16 values and gave zeros for the rest.",
                shorten(match[1]),
            )


def _repeated(log: Log) -> Iterator[Anomaly]:
    if not log.mentions("random.", "dropout") or log.mentions("stateless"):
        return
    draw = r"(?:tf\.Tensor\(|numpy=|^) (?:array\()?([\[\s]{0,9}-?\d\.\d{4}[-+\d.e,\s\[\]]{0,400})"
    draws = log.matches("random.|dropout", draw)
    for first, second in zip(draws, [*draws[1:], None]):
        values = re.findall(_NUMBER, first[1])
        between = log.text[first.end() : second.start()] if second else ""
        lead = log.text[max(0, first.start() - 1500) : first.start()]
        twice = second and values == re.findall(_NUMBER, second[1])
        same = twice or (len(values) > 2 and len(set(values)) == 1 and len(values[0]) > 7)
        drawn = re.search(r"random\.(?:uniform|normal)|[Dd]ropout", lead)
        if same and drawn and len(between) < 300 and "seed" not in between:
            yield Anomaly(
                WRONG,
                "The GPU's random numbers are the same on every call.",
                shorten(f"Repeated: {first[1]}"),
            )


def _negative_relu(log: Log) -> Iterator[Anomaly]:
    smallest = r"(?i)relu[^\n]{0,80}?(?:\n[^\n]{0,120}?){0,4}?min\b[^\d-]{0,40}(-\d+\.\d+)"
    called = r"(?i)>>> [^\n]{0,80}relu\([^\n]{0,200}\n[^>]{0,200}?[\[\s](-\d*[1-9]\d*\.\d*)"
    for match in [*log.matches("relu", smallest), *log.matches("relu(", called)]:
        if float(match[1]) < 0 and not re.search("(?i)leaky|prelu|negative_slope", match[0]):
            yield Anomaly(WRONG, _NO_RELU, shorten(match[0]))
    # One output printed twice: once clipped at zero, and once not.
    arrays = log.matches("relu", _ARRAY)
    for pair in zip(arrays, arrays[1:]):
        raw, clipped = sorted(_numbers(match[1]) for match in pair)
        between = log.text[pair[0].end() : pair[1].start()].lower()
        rerun = re.search("predict|function|gpu|cpu|eager", between) and "relu" not in between
        if rerun and raw != clipped and [max(value, 0) for value in raw] == clipped:
            yield Anomaly(WRONG, _NO_RELU, shorten(f"{pair[0][0]} against {pair[1][0]}"))


def _disagreement(log: Log) -> Iterator[Anomaly]:
    if not log.mentions("cpu", "eager"):
        return
    summary = "The GPU's results differ from the reference by far more than rounding."
    difference = rf"(?i)max[\w\s.]{{0,12}}?(?:diff|err)[\w\s()|,/-]{{0,40}}?[:=] ({_NUMBER})"
    for match in log.matches("diff|err", difference):
        if float(match[1]) > 0.05:
            yield Anomaly(WRONG, summary, shorten(match[0]))
    # The same label and as many numbers, once for each device.
    labelled = (
        r"(?i)^([^\n\d]{0,30}?)\b(cpu|gpu|metal|eager|graph|tf\.function)\b(?::0)?([^\n\d\[]{0,30}?)"
        r"[:=\s] (?:tf\.Tensor\(|array\()? (\[[-+\d.e,\s\[\]]{3,600}|-?\d+\.\d+$)"
    )
    results: dict[tuple[str, bool], re.Match[str]] = {}
    for match in log.matches("gpu|metal|eager", labelled):
        label = f"{match[1]}{match[3]}".lower().strip(" :=()")
        if not re.search("time|sec|took|speed|mem|util|usage|power|temp|load|/s", label):
            results[label, match[2].lower() in ("cpu", "eager")] = match
    for (label, is_reference), reference in results.items():
        other = results.get((label, False)) if is_reference else None
        # One bare number for each device may be anything, such as a time.
        if other and (label or "[" in other[4]) and _differ(reference[4], other[4]):
            yield Anomaly(WRONG, summary, shorten(f"{reference[0]} against {other[0]}"))
    # An array after a statement on one device, and another after the same on the other.
    placed = rf"(?i)device\(['\"/\w:]{{0,30}}?(cpu|gpu)[\d:'\"]{{0,4}}\):([^\[]{{1,300}}){_ARRAY}"
    runs = log.matches("device(", placed)
    for first, second in zip(runs, runs[1:]):
        same_call = first[2].partition("\n")[0] == second[2].partition("\n")[0]
        drawn = re.search(r"random|Dense\(", first[2])
        other_device = first[1].lower() != second[1].lower()
        if other_device and same_call and not drawn and _differ(first[3], second[3]):
            yield Anomaly(WRONG, summary, shorten(f"[{first[3]}] against [{second[3]}]"))


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text)]


def _differ(one: str, other: str) -> bool:
    """As many numbers, and not the same ones."""
    ours, theirs = _numbers(one), _numbers(other)
    far = (abs(a - b) > 0.05 * max(1, abs(a)) for a, b in zip(ours, theirs))
    return len(ours) == len(theirs) and any(far)
