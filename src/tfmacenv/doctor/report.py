"""An examination as Markdown that is safe to paste into a bug report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfmacenv import __version__
from tfmacenv.doctor.run import Examination
from tfmacenv.host.anonymise import anonymise


def markdown(examination: Examination) -> str:
    return anonymise("\n".join(_lines(examination)))


def _lines(examination: Examination) -> Iterator[str]:
    yield f"## tfmacenv {__version__} doctor\n"
    checks = [(check.id, check.status, check.summary) for check in examination.checks]
    yield from _table(("Check", "Status", "Result"), checks)
    if examination.findings:
        yield "### Findings\n"
    for finding in examination.findings:
        yield f"**{finding.severity}** `{finding.id}`\n"
        # In a code block, the underscores of a symbol are not taken for emphasis.
        evidence = (f"- {item}" for item in finding.evidence)
        yield from ("```text", finding.summary, *evidence, "```\n")
    if examination.pythons:
        yield "### Pythons\n"
        keys = ("version", "arch", "verdict", "path")
        rows = [[python[key] for key in keys] for python in examination.pythons]
        yield from _table([key.capitalize() for key in keys], rows)
    if examination.context:
        yield "<details><summary>Packages</summary>\n\n```text"
        for dist in examination.context.environment.distributions:
            yield f"{dist.name}=={dist.version}"
        yield "```\n\n</details>"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"
    yield ""
