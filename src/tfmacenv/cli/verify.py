"""tfmacenv verify"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import FILE, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import show_validation, validation_options, validation_words
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.files import free_name
from tfmacenv.findings import Fix
from tfmacenv.outputs import OutputFile, is_report_of


@click.command(
    "verify",
    epilog=examples(
        "tfmacenv verify                        ./.venv, or the active environment",
        "tfmacenv verify ~/miniforge3/envs/tf   any venv, conda prefix or Python",
        "tfmacenv verify --fix                  install a guard if one is needed",
        "tfmacenv verify --leak-seconds 600     look for slower leaks",
    ),
)
@click.argument("path", required=False, type=FILE)
@validation_options
@click.option("--fix", is_flag=True, help="Install a guard if graph mode computes wrong values.")
@click.option("--remove-guards", is_flag=True, help="Remove any guard, and check nothing.")
@click.option("--report", type=FILE, metavar="FILE", help="Write a record that is safe to share.")
@matrix_option
@reporting
def command(
    out: Output,
    path: Path | None,
    require_gpu: bool | None,
    leak_seconds: float,
    fix: bool,
    remove_guards: bool,
    report: Path | None,
    matrix_file: Path | None,
) -> CommandResult:
    """Check that the GPU computes correctly and does not leak.

    It needs no network, and changes nothing without --fix or --remove-guards.
    """
    from tfmacenv.actions import ValidationOptions
    from tfmacenv.matrix.load import load_matrix
    from tfmacenv.verify.locate import locate, require_finished
    from tfmacenv.verify.record import shareable_record
    from tfmacenv.verify.validate import validate

    if remove_guards and (fix or report):
        other = "--fix" if fix else "--report"
        raise InputError(f"--remove-guards cannot be used with {other}.", id="bad-usage")
    words: list[object] = [*filter(None, [path]), *(["--fix"] if fix else [])]
    words += validation_words(require_gpu, leak_seconds)
    words += ["--matrix", matrix_file] if matrix_file else []
    record = report and _record_file(report, words)
    if record:
        record.check()
    python = locate(path)
    if remove_guards:
        return _remove(out, python.site_packages)
    require_finished(python)
    matrix = load_matrix(matrix_file)
    validation = validate(
        python, matrix, ValidationOptions(require_gpu, leak_seconds, fix), out.progress
    )
    show_validation(out, validation)
    result = {"path": str(python.prefix), "packages": validation.packages, **validation.to_json()}
    code, closing = 0 if validation.ok else 1, []
    if record:
        try:
            record.write(shareable_record(python, validation))
        except TfmacenvError as error:
            return CommandResult(
                result, [*validation.findings, *error.findings], code or error.exit_code
            )
        closing = [f"Wrote {report}. Nothing was uploaded."]
    return CommandResult(result, validation.findings, code, closing)


def _record_file(path: Path, flags: list[object]) -> OutputFile:
    other = free_name(path.parent / "verify-report", ".json")
    fix = Fix.of("tfmacenv", "verify", *flags, "--report", other, label="With another file")
    return OutputFile(path, "a report of verify", partial(is_report_of, "verify"), [fix])


def _remove(out: Output, site_packages: Path) -> CommandResult:
    from tfmacenv.verify.guards import remove_guards

    removed = remove_guards(site_packages)
    out.line(f"Removed the guard {', '.join(removed)}." if removed else "No guard is installed.")
    return CommandResult({"checks": [], "guards": [], "removed": removed})
