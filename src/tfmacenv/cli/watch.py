"""tfmacenv watch"""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfmacenv.cli.base import examples, parsed
from tfmacenv.cli.flags import FILE
from tfmacenv.cli.output import Output, Report, envelope
from tfmacenv.cli.validation import parse_seconds
from tfmacenv.errors import TfmacenvError
from tfmacenv.files import require_writable, write_atomic
from tfmacenv.findings import Finding

if TYPE_CHECKING:
    from tfmacenv.verify.watch import Watcher

_SAVE_PERIOD = 60.0  # a job that exhausts the Mac may take us down with it


@click.command(
    "watch",
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "tfmacenv watch -- python train.py",
        "tfmacenv watch --report run.html -- python train.py --epochs 50",
    ),
)
@click.option("--report", type=FILE, metavar="FILE", help="Write JSON, or plots to a FILE.html.")
@click.option(
    "--stall-seconds",
    metavar="N",
    default="300",
    show_default=True,
    callback=parsed(parse_seconds),
    help="Idle time that counts as a stall; 0 for never.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print no warnings.")
@click.option("-v", "--verbose", is_flag=True, help="Print a summary at the end.")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    report: Path | None, stall_seconds: float, quiet: bool, verbose: bool, argv: tuple[str, ...]
) -> int:
    """Run your own job, and warn of leaks and stalls as they start.

    Its input, output, signals and exit code pass through. Warnings go to stderr.
    """
    from tfmacenv import process
    from tfmacenv.host.kernel_log import follow_kernel_log
    from tfmacenv.verify.job import exit_code, run_job
    from tfmacenv.verify.watch import PERIOD, Watcher

    out = Output(quiet=quiet)
    if report:
        require_writable(report)
    with follow_kernel_log() as log, run_job(argv) as job:
        watcher, saved = Watcher(job.pid, log, stall_seconds), time.monotonic()
        while job.returncode is None:
            # A full disk under stderr, or no memory to read with, must not end the watch.
            with suppress(OSError, MemoryError):
                _warn(out, watcher.look())
            if report and time.monotonic() - saved > _SAVE_PERIOD and _rewritable(report):
                saved = time.monotonic()
                with suppress(TfmacenvError):  # the last write is the one to complain
                    _write(report, argv, watcher, None)
            with suppress(process.TimeoutExpired):
                job.wait(PERIOD)
    if verbose:
        for check in watcher.checks():
            out.note(f"tfmacenv watch: {check.id}: {check.status}: {check.summary}")
    try:
        if report:
            _write(report, argv, watcher, exit_code(job))
    except TfmacenvError as error:
        out.finding(error.findings[0], err=True)
    return exit_code(job)


def _warn(out: Output, findings: list[Finding]) -> None:
    for finding in [] if out.quiet else findings:
        out.note("\ntfmacenv watch:")  # off the line of the job's progress bar
        out.finding(finding, err=True)


def _rewritable(path: Path) -> bool:
    return path.is_file() or not path.exists()


def _write(path: Path, argv: tuple[str, ...], watcher: Watcher, code: int | None) -> None:
    result = {"command": list(argv), "exit_code": code, **watcher.to_json()}
    report = Report(result, list(watcher.findings.values()), code or 0)
    if path.suffix.lower() in (".html", ".htm"):
        from tfmacenv.cli.watch_page import render_page

        write_atomic(path, render_page(report))
    else:
        write_atomic(path, envelope("watch", report) + "\n")
