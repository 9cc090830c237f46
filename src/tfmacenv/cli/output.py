"""Rendering: results to stdout as text or JSON, progress to stderr."""

from __future__ import annotations

import os
import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tfmacenv.envelope import Scrubber, envelope
from tfmacenv.findings import Check, Finding, Fix, by_importance
from tfmacenv.redact import MASK, redact

if TYPE_CHECKING:
    from rich.status import Status

_COLOURS = {
    "pass": "green",
    "warn": "yellow",
    "fail": "red",
    "skipped": "cyan",
    "error": "red",
    "warning": "yellow",
    "info": "cyan",
}
_MOST_EVIDENCE = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class CommandResult(NamedTuple):
    """What a command returns. `closing` has the lines and commands that follow the findings."""

    result: Mapping[str, Any] = {}
    findings: Sequence[Finding] = ()
    exit_code: int = 0
    closing: Sequence[str | Fix] = ()
    scrub: Scrubber | None = None  # for JSON that must be safe to share

    def to_json(self, command: str | None) -> str:
        return envelope(command, self.exit_code == 0, self.result, self.findings, self.scrub)


def safe(text: str) -> str:
    """Remove credentials and control codes from text that is to be shown."""
    return _CONTROL.sub("", redact(text))


def _as_invoked(fix: Fix) -> str:
    """Spell a command as the user did: .tool/bin/tfmacenv may not be on their PATH."""
    typed = re.fullmatch(r"[\w.][\w./-]*/tfmacenv", sys.argv[0])
    return re.sub("^tfmacenv(?= )", typed[0], fix.command) if typed else fix.command


def _mask_hint(fixes: Iterable[Fix]) -> list[str]:
    """A line that says what to do before pasting, if a command's login is masked."""
    masked = any(MASK in safe(fix.command) for fix in fixes)
    return [f"Put your login or token back in place of {MASK}."] if masked else []


@dataclass
class Output:
    """Prints a command's output. With --json the text methods do nothing; -q keeps problems."""

    json: bool = False
    quiet: bool = False
    verbose: bool = False
    _pending: list[Finding] = field(default_factory=list)
    _spinner: Status | None = None
    _spinner_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def width(self) -> int:
        return max(40, min(shutil.get_terminal_size().columns, 110)) - 1

    def line(self, text: str = "", *, bold: bool = False) -> None:
        """Print one line without wrapping. Use it for whatever may be pasted."""
        if not self.json and not self.quiet:
            self._echo(click.style(safe(text), bold=True) if bold else safe(text))

    def note(self, text: str) -> None:
        """Print one line on stderr."""
        self._echo(safe(text), err=True)

    def paragraph(self, text: str, first: str = "") -> None:
        """Print text wrapped to the terminal, after the prefix `first`."""
        for line in self._wrap(text, first, " " * len(first)):
            self.line(line)

    def table(self, rows: Iterable[Sequence[str]], indent: str = "", header: bool = False) -> None:
        """Print aligned columns. The widest one wraps if they do not fit."""
        if self.json or self.quiet:
            return
        from rich.console import Console  # slow to import
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2))
        for row in rows:
            grid.add_row(*(Text(safe(cell), overflow="fold") for cell in row))
        lines = Console(width=max(self.width, 70) - len(indent)).render_lines(grid)
        for number, line in enumerate(lines):
            text = indent + "".join(segment.text for segment in line).rstrip()
            self.line(text, bold=header and number == 0)

    def checks(self, checks: Iterable[Check]) -> None:
        shown = [check for check in checks if not self.quiet or check.status == "fail"]
        if self.json or not shown:
            return
        width = max(len(check.id) for check in shown)
        for check in shown:
            lead = f"  {check.status:<7}  {check.id:<{width}}  "
            self._tagged(check.status, self._wrap(check.summary, lead, " " * len(lead)))

    def progress(self, message: str) -> None:
        """Show a step: on a terminal as a spinner, until the next output, and else as a line."""
        if self.quiet:
            return
        if self.verbose or not sys.stderr.isatty():
            self.note(message)
            return
        from rich.console import Console
        from rich.text import Text

        with self._spinner_lock:
            if self._spinner is None:
                style = "dots" if "utf" in sys.stderr.encoding.lower() else "line"
                self._spinner = Console(stderr=True).status("", spinner=style)
                self._spinner.start()
            self._spinner.update(Text(safe(message)))

    def _stop_spinner(self) -> None:
        with self._spinner_lock:
            if self._spinner:
                self._spinner.stop()
            self._spinner = None

    def confirm(self, question: str, yes: bool) -> bool:
        """Ask a question on a terminal. Elsewhere the answer is `yes`, the value of --yes."""
        if yes or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return yes
        self._stop_spinner()
        return click.confirm(safe(question), err=True)

    def notify(self, finding: Finding) -> None:
        """Report a finding when the command ends, even if it ends in an error."""
        self._pending.append(finding)

    def finish(self, command: str | None, report: CommandResult, err: bool = False) -> None:
        """Print the JSON object, or the findings and the closing lines."""
        self._stop_spinner()
        report = report._replace(findings=(*report.findings, *self._pending))
        if self.json:
            self._echo(report.to_json(command))
            return
        for number, finding in enumerate(by_importance(report.findings)):
            if not self.quiet or finding.severity == "error":
                if number or not err:
                    self._echo("", err=err)
                self.finding(finding, err)
        if report.closing:
            self.line()
        for line in report.closing:
            if isinstance(line, Fix):
                line = (f"{line.label}:  " if line.label else "\n  ") + _as_invoked(line)
            self.line(line)
        for line in _mask_hint(item for item in report.closing if isinstance(item, Fix)):
            self.line(line)

    def finding(self, finding: Finding, err: bool = False) -> None:
        text = f"{finding.summary} [{finding.id}]"
        self._tagged(finding.severity, self._wrap(text, f"{finding.severity}: ", "  "), err)
        evidence = finding.evidence if self.verbose or not finding.brief else ()
        if not self.verbose and (more := evidence[_MOST_EVIDENCE:]):
            evidence = (*evidence[:_MOST_EVIDENCE], f"and {len(more)} more (-v shows all)")
        lines = [line for item in evidence for line in self._wrap(item, "  - ", "    ")]
        lines += [line for item in finding.advice for line in self._wrap(item, "  ", "  ")]
        if finding.fix:
            lines += ["", *self._fixes(finding), *(f"  {hint}" for hint in _mask_hint(finding.fix))]
        for line in lines:
            self._echo(line, err=err)

    def _fixes(self, finding: Finding) -> Iterator[str]:
        """Lay out the labels and commands. A command is never wrapped, so it can be pasted."""
        labels = [f"{fix.label}:" if fix.label else "" for fix in finding.fix]
        column = max(map(len, labels)) + 2 if any(labels) else 0
        commands = [_as_invoked(fix) for fix in finding.fix]
        fits = all(2 + column + len(command) <= self.width for command in commands)
        for label, command in zip(labels, commands):
            if label and not fits:
                yield safe(f"  {label}")
            yield safe(f"  {label:<{column}}{command}" if fits else f"    {command}")

    def _wrap(self, text: str, first: str, rest: str) -> list[str]:
        return textwrap.wrap(
            safe(text),
            max(self.width, len(first) + 20),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        ) or [first.rstrip()]

    def _tagged(self, tag: str, lines: list[str], err: bool = False) -> None:
        lines[0] = lines[0].replace(tag, click.style(tag, fg=_COLOURS[tag], bold=True), 1)
        self._echo("\n".join(lines), err=err)

    def _echo(self, text: str, err: bool = False) -> None:
        self._stop_spinner()
        # Given no stream, click would wrap an ASCII one in its own, which garbles paths.
        stream = sys.stderr if err else sys.stdout
        try:
            click.echo(text, stream, color=False if os.environ.get("NO_COLOR") else None)
        except BrokenPipeError:
            # The reader has gone. The work goes on, and the exit code still tells its outcome.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
