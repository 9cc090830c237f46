from __future__ import annotations

import os
import re
from pathlib import Path

import click

from tfmacenv.cli.base import subcommand, switch
from tfmacenv.cli.flags import FILE, machine_options, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.doctor.report import markdown
from tfmacenv.doctor.run import Examination, examine
from tfmacenv.host.anonymise import anonymise
from tfmacenv.project.load import project_matrix
from tfmacenv.target import PartialTarget


@subcommand(
    "tfmacenv doctor",
    "tfmacenv doctor ~/miniforge3/envs/tf --report",
    "tfmacenv doctor uv.lock",
    "tfmacenv doctor copied/site-packages --macos 12.6 --hardware arm64",
)
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]")
@switch("--report", "Print Markdown that is safe for a bug report.")
@matrix_option
@machine_options
def command(
    out: Output, paths: tuple[Path, ...], report: bool, matrix: Path | None, machine: PartialTarget
) -> CommandResult:
    """Examine this machine and an environment. Read-only and offline.

    PATH is a venv, a conda prefix or a site-packages folder, from any OS. The default is .venv, or
    else the active environment, and this folder's locks. TensorFlow is not imported.

    PATH may instead be locks: a uv.lock, a poetry.lock, a Pipfile.lock or a pylock.
    """
    examination = examine(project_matrix(matrix), machine, paths)
    result, code = examination.to_json(), int(examination.failed)
    if not report:
        _show(out, examination)
        return CommandResult(result, examination.findings, code)
    text = markdown(examination)
    if out.json:
        result["report"] = text
        return CommandResult(result, examination.findings, code, scrub=lambda t, _: anonymise(t))
    out.quiet = False  # the report is the whole output
    out.line(text)
    return CommandResult(exit_code=code)


def _show(out: Output, examination: Examination) -> None:
    out.checks(examination.checks)
    home = re.compile(f"^{re.escape(os.path.expanduser('~'))}/")
    rows = [
        (python["version"], python["arch"], python["verdict"], home.sub("~/", python["path"]))
        for python in examination.pythons
    ]
    if rows:
        out.line()
        out.table([("Python", "Arch", "Verdict", "Path"), *rows], "  ", header=True)
