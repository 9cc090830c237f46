"""Renders a watched run as one HTML page, without scripts or external files."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from html import escape

from tfmacenv.cli.output import CommandResult, safe
from tfmacenv.findings import Finding
from tfmacenv.units import duration, size

_SERIES: dict[str, tuple[str, Callable[[float], str]]] = {
    "footprint": ("Memory", size),
    "cpu_percent": ("CPU, of one core", "{:.0f}%".format),
    "gpu_percent": ("GPU busy, for the whole Mac", "{:.0f}%".format),
    "kernel_count": ("Leaked IOGPUResource count", "{:,.0f}".format),
}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tfmacenv watch</title>"""
_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
code { overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-bottom: 0 }
.finding { border-left: 4px solid #d97706; padding-left: 1rem } td { padding-right: 1rem }
text { fill: currentColor; font-size: 13px } path { fill: none; stroke: #888 }
polyline { fill: none; stroke: #2f7ed8; stroke-width: 2; stroke-linecap: round }
"""
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 790, 12, 160


def is_page(text: str) -> bool:
    """Whether `render_page` wrote the text."""
    return text.startswith(_HEAD)


def render_page(report: CommandResult) -> str:
    result = report.result
    state = "Still running" if result["exit_code"] is None else f"Exit code {result['exit_code']}"
    rows = (
        "<tr>" + "".join(f"<td>{_text(check[key])}</td>" for key in ("status", "id", "summary"))
        for check in result["checks"]
    )
    plots = (
        _plot(title, label, points)
        for key, (title, label) in _SERIES.items()
        if (points := [(s["seconds"], s[key]) for s in result["samples"] if s[key] is not None])
    )
    return "\n".join(
        [
            _HEAD,
            f"<style>{_STYLE}</style>\n<h1>tfmacenv watch</h1>",
            f"<p><code>{_text(shlex.join(result['command']))}</code></p>",
            f"<p>{state} after {duration(result['seconds'])}.</p>",
            *map(_finding, report.findings),
            "\n".join(["<table>", *rows, "</table>"]),
            *plots,
            "</html>\n",
        ]
    )


def _finding(finding: Finding) -> str:
    detail = _text(" ".join((*finding.evidence, *finding.advice)))
    return f'<p class="finding"><b>{_text(finding.summary)}</b> [{finding.id}]<br>{detail}</p>'


def _plot(title: str, label: Callable[[float], str], points: Sequence[tuple[float, float]]) -> str:
    end, top = points[-1][0], max(value for _, value in points)
    line = " ".join(
        f"{_LEFT + (_RIGHT - _LEFT) * at / (end or 1):.1f},"
        f"{_BOTTOM - (_BOTTOM - _TOP) * value / (top or 1):.1f}"
        for at, value in (points[0], *points)  # so that one point alone is drawn
    )
    return (
        f'<h2>{title}</h2>\n<svg viewBox="0 0 800 185" role="img" aria-label="{title}">'
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/><polyline points="{line}"/>'
        f'<g text-anchor="end"><text x="{_LEFT - 6}" y="{_TOP + 5}">{label(top)}</text>'
        f'<text x="{_LEFT - 6}" y="{_BOTTOM}">0</text>'
        f'<text x="{_RIGHT}" y="{_BOTTOM + 18}">{duration(end)}</text></g></svg>'
    )


def _text(text: str) -> str:
    return escape(safe(text))
