"""Printed results that a working GPU cannot have computed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from tfmacenv.diagnose.anomalies import NUMBER, WRONG, Anomaly, numbers
from tfmacenv.diagnose.log import LogText, shorten

_ARRAY = r"\[{1,4}([-+\d.e,\s]{3,600})\]"
_OUTPUT = r"(?i)predict|[cg]pu|eager|graph|model\("
_REFERENCES = ("cpu", "eager", "direct", "without")
_NO_RELU = "A ReLU gave negative values, so the GPU skipped it."
_DIFFERS = "The GPU's results differ from the reference by far more than rounding."


def impossible_values(log: LogText) -> Iterator[Anomaly]:
    """Yield the first wrong result. On a Mac it points to the plugin, even if that is not named."""
    rules = [_zeroed_sort, _repeated_random, _negative_relu, _relu_output]
    if log.mentions("cpu", "eager", "predict(", "without"):
        rules += [_printed_difference, _labelled_results, _results_by_device]
    return itertools.islice((anomaly for rule in rules for anomaly in rule(log)), 1)


def _zeroed_sort(log: LogText) -> Iterator[Anomaly]:
    named = log.matches("sort|top_k|topk", r"(?i)sort|top_?k")
    for match in log.matches("[", r"\[([-+\d.e,\s]{33,2000})\]") if named else ():
        values = numbers(match[1])
        if (
            len(values) > 16
            and not any(values[16:])
            and values[:16].count(0) <= 1
            and match.start() > named[0].start()
        ):
            yield Anomaly(
                WRONG,
                "The GPU's sort or top_k handled 16 values and gave zeros for the rest.",
                shorten(match[1]),
            )


def _repeated_random(log: LogText) -> Iterator[Anomaly]:
    if not log.mentions("random.", "dropout") or log.mentions("stateless"):
        return
    draw = r"(?:tf\.Tensor\(|numpy=|^) (?:array\()?([\[\s]{0,9}-?\d\.\d{4}[-+\d.e,\s\[\]]{0,400})"
    if log.mentions("training=True"):  # a dropout mask has round numbers
        draw += r"|(?:array\(|Tensor\(|^) (\[{1,3} (?:\d\.\d{0,9}[,\s] ){7,80}\d\.)"
    draws = log.matches("random.|dropout", draw)
    for first, second in zip(draws, [*draws[1:], None]):
        values = re.findall(NUMBER, first[1] or first[2])
        between = log.text[first.end() : second.start()] if second else ""
        lead = log.text[max(0, first.start() - 1500) : first.start()]
        twice = second and values == re.findall(NUMBER, second[1] or second[2])
        same = twice or (len(values) > 2 and len(set(values)) == 1 and len(values[0]) > 7)
        drawn = re.search(r"random\.(?:uniform|normal)|[Dd]ropout", lead)
        mask = first[1] or 0 < numbers(first[2]).count(0) < len(values)
        if same and drawn and mask and len(between) < 300 and "seed" not in between:
            yield Anomaly(
                WRONG,
                "The GPU's random numbers are the same on every call.",
                shorten(f"Repeated: {first[1] or first[2]}"),
            )


def _negative_relu(log: LogText) -> Iterator[Anomaly]:
    smallest = r"(?i)relu[^\n]{0,80}?(?:\n[^\n]{0,120}?){0,4}?min\b[^\d-]{0,40}(-\d+\.\d+)"
    called = r"(?i)>>> [^\n]{0,80}relu\([^\n]{0,200}\n[^>]{0,200}?[\[\s](-\d*[1-9]\d*\.\d*)"
    for match in [*log.matches("relu", smallest), *log.matches("relu(", called)]:
        if float(match[1]) < 0 and not re.search("(?i)leaky|prelu|negative_slope", match[0]):
            yield Anomaly(WRONG, _NO_RELU, shorten(match[0]))
    # One output printed twice: once clipped at zero, and once not.
    arrays = log.matches("relu", _ARRAY)
    for pair in zip(arrays, arrays[1:]):
        raw, clipped = sorted(numbers(match[1]) for match in pair)
        between = log.text[pair[0].end() : pair[1].start()].lower()
        rerun = re.search("predict|function|gpu|cpu|eager", between) and "relu" not in between
        if rerun and raw != clipped and [max(value, 0) for value in raw] == clipped:
            yield Anomaly(WRONG, _NO_RELU, shorten(f"{pair[0][0]} against {pair[1][0]}"))


def _relu_output(log: LogText) -> Iterator[Anomaly]:
    """Find a negative number in the output of a model whose last layer is a ReLU."""
    layers = log.matches(
        "relu", r"(?i)(?<![a-z_])relu\b|\b(?:Dense|Conv\dD|\w{0,20}Normalization)\("
    )
    if not layers or layers[-1][0].lower() != "relu" or log.mentions("leaky", "negative_slope"):
        return
    call = (
        r"(?i)(?:predict\w{0,9}\(|\b(?:model|layer|dense|net|fn?|\w{0,9}_fn)\(\w|output[^\n]{0,20}:)"
        r"(?:(?<=:)|[^\n]{0,200}\n)(?:(?!>>>|In \[)[^\[\n]{0,200}(?:\[=[^\n]{0,99})?\n){0,4}?"
        r"(?!>>>|In \[)(?:Out\[\d{1,4}\])?[^\[\n]{0,80}(\[[-+\d.e,\s\[\]]{3,600})"
    )
    for match in log.matches("relu", call):
        if match.start() > layers[-1].start() and min(numbers(match[1]), default=0) < -1e-3:
            yield Anomaly(WRONG, _NO_RELU, shorten(match[0]))


def _printed_difference(log: LogText) -> Iterator[Anomaly]:
    """Find a comparison with the reference that the user's own code made."""
    difference = rf"(?i)max[\w\s.]{{0,12}}?(?:diff|err)[\w\s()|,/-]{{0,40}}?[:=] ({NUMBER})"
    # Both sides of the subtraction must be outputs: against the labels, a gap is normal.
    subtracted = rf"abs\(([^\n]{{1,160}})\n(?:Out\S{{1,8}} )?(?:\S{{1,20}}\()?({NUMBER})"
    for match in log.matches("abs(", subtracted):
        outputs = [re.search(_OUTPUT, side) for side in match[1].split("-")]
        if len(outputs) > 1 and all(outputs) and float(match[2]) > 0.05:
            yield Anomaly(WRONG, _DIFFERS, shorten(match[0]))
    for match in log.matches("diff|err", difference):
        if float(match[1]) > 0.05:
            yield Anomaly(WRONG, _DIFFERS, shorten(match[0]))
    compared = r"(?i)(?:allclose|array_equal)\(([^\n]{0,200})\n(?:np\.)?False"
    for match in log.matches("allclose|array_equal", compared):
        if re.search("(?i)cpu.*(?:gpu|metal)|(?:gpu|metal).*cpu", match[1]):
            yield Anomaly(WRONG, "The GPU's results differ from the CPU's.", shorten(match[0]))


def _labelled_results(log: LogText) -> Iterator[Anomaly]:
    """Find different results that are printed with the same label, once for each device."""
    labelled = (
        r"(?i)^([^\n\d]{0,30}?)(?<![a-z])(cpu|gpu|metal|eager|direct|graph|predict|tf\.function"
        r"|with(?:out)?\s(?:the\s)?(?:tensorflow-)?(?:metal|gpu))"
        r"(?![a-z])(?::0)?([^\n\d\[]{0,30}?)"
        r"[:=\s] (?:tf\.Tensor\(|array\()? (\[[-+\d.e,\s\[\]]{3,600}|-?\d+\.\d+"
        r"(?:,? [a-z]{1,8} [:=] -?\d+\.\d+){0,4}$)"
    )
    results: dict[tuple[str, bool], re.Match[str]] = {}
    for match in log.matches("gpu|metal|eager|predict", labelled):
        label = re.sub(r"\(.*\)|[\W_]|call|mode", "", f"{match[1]}{match[3]}".lower())
        if not re.search("time|sec|took|speed|mem|util|usage|power|temp|load|/s", match[0].lower()):
            results[label, match[2].lower().startswith(_REFERENCES)] = match
    for (label, is_reference), reference in results.items():
        other = results.get((label, False)) if is_reference else None
        # One bare number for each device may be anything, such as a time.
        if other and (label or "[" in other[4]) and _differ(reference[4], other[4]):
            yield Anomaly(WRONG, _DIFFERS, shorten(f"{reference[0]} against {other[0]}"))


def _results_by_device(log: LogText) -> Iterator[Anomaly]:
    """Find different arrays that follow a statement or a heading for each device."""
    placed = rf"(?i)device\(['\"/\w:]{{0,30}}?(cpu|gpu)[\d:'\"]{{0,4}}\):([^\[]{{1,300}}){_ARRAY}"
    headed = rf"(?i)\b(cpu|gpu)\b[^\w\n]{{0,20}}\n([^\[\n]{{0,60}}){_ARRAY}"
    runs = log.matches("device(", placed) or log.matches("gpu", headed)
    for first, second in zip(runs, runs[1:]):
        same_call = first[2].partition("\n")[0] == second[2].partition("\n")[0]
        drawn = re.search(r"random|Dense\(", first[2])
        other_device = first[1].lower() != second[1].lower()
        if other_device and same_call and not drawn and _differ(first[3], second[3]):
            yield Anomaly(WRONG, _DIFFERS, shorten(f"[{first[3]}] against [{second[3]}]"))


def _differ(one: str, other: str) -> bool:
    """Whether two texts hold equally many numbers, with clearly different values."""
    ours, theirs = numbers(one), numbers(other)
    # A single number is a score, which differs a little between any two runs.
    scale = max([1e-4 if len(ours) > 1 else 1, *map(abs, ours)])
    far = (abs(a - b) > 0.05 * min(scale, max(1, abs(a))) for a, b in zip(ours, theirs))
    return len(ours) == len(theirs) and any(far)
