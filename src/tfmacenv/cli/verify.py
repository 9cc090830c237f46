from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.actions import ValidationOptions, Verify
from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import FILE, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import show_validation, validation_options
from tfmacenv.errors import UsageError
from tfmacenv.operations.verify import require_environment, verify
from tfmacenv.verify import guards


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
    if remove_guards and (fix or report):
        other = "--fix" if fix else "--report"
        raise UsageError(f"--remove-guards cannot be used with {other}.")
    if remove_guards:
        removed = guards.remove_guards(require_environment(path).site_packages)
        names = ", ".join(removed)
        out.line(f"Removed the guard {names}." if removed else "No guard is installed.")
        return CommandResult({"checks": [], "guards": [], "removed": removed})
    options = ValidationOptions(require_gpu, leak_seconds, fix)
    result = verify(Verify(path, options, matrix_file, report), out.progress)
    show_validation(out, result.validation)
    findings, code = result.validation.findings, int(not result.validation.ok)
    if error := result.write_error:
        return CommandResult(result.to_json(), findings + error.findings, code or error.exit_code)
    closing = [f"Wrote {report}. Nothing was uploaded."] if report else []
    return CommandResult(result.to_json(), findings, code, closing)
