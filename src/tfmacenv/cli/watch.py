from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfmacenv.cli.base import examples, switch
from tfmacenv.cli.flags import path_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import seconds_option
from tfmacenv.cli.watch_page import is_page, render_page
from tfmacenv.errors import TfmacenvError
from tfmacenv.files import free_name, is_stream
from tfmacenv.findings import Finding, Fix
from tfmacenv.outputs import OutputFile, is_report_of

if TYPE_CHECKING:
    from tfmacenv.watch.watcher import Watcher

_STALL_SECONDS = 300


@click.command(
    "watch",
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "tfmacenv watch -- python train.py",
        "tfmacenv watch --report run.html -- python train.py --epochs 50",
    ),
)
@path_option("--report", "Write JSON, or plots to a FILE.html.")
@seconds_option("--stall-seconds", _STALL_SECONDS, "Idle time that is a stall; 0 for never.")
@switch("-q --quiet", "Print no warnings.")
@switch("-v --verbose", "Print a summary at the end.")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    report: Path | None, stall_seconds: float, quiet: bool, verbose: bool, argv: tuple[str, ...]
) -> int:
    """Run your own job, and warn of leaks and stalls as they start.

    Its input, output, signals and exit code pass through. Warnings go to stderr.
    """
    from tfmacenv.watch.watcher import watch_job

    out = Output(quiet=quiet)
    file = report and _report_file(report, stall_seconds, argv)
    if file:
        file.check()
    save = partial(_write, file, argv) if file and not is_stream(file.path) else None
    watcher, code = watch_job(argv, stall_seconds, partial(_warn, out), save)
    if verbose:
        for check in watcher.checks():
            out.note(f"tfmacenv watch: {check.id}: {check.status}: {check.summary}")
    try:
        if file:
            _write(file, argv, watcher, code)
    except TfmacenvError as error:
        out.finding(error.cause, err=True)
    return code


def _warn(out: Output, finding: Finding) -> None:
    if not out.quiet:
        out.note("\ntfmacenv watch:")  # the new line moves past the job's progress bar
        out.finding(finding, err=True)


def _wants_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def _report_file(path: Path, stall_seconds: float, argv: tuple[str, ...]) -> OutputFile:
    other = free_name(path.parent / "watch-report", ".html" if _wants_page(path) else ".json")
    stall = [] if stall_seconds == _STALL_SECONDS else ["--stall-seconds", f"{stall_seconds:g}"]
    again = ("tfmacenv", "watch", "--report", other, *stall, "--", *argv)
    return OutputFile(
        path,
        "a report of watch",
        lambda text: is_page(text) or is_report_of("watch", text),
        [Fix.of(*again, label="With another file")],
    )


def _write(file: OutputFile, argv: Sequence[str], run: Watcher, code: int | None = None) -> None:
    result = {"command": list(argv), "exit_code": code, **run.to_json()}
    report = CommandResult(result, list(run.findings.values()), code or 0)
    file.write(render_page(report) if _wants_page(file.path) else report.to_json("watch") + "\n")
