from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import ValidationOptions, Verify
from tfmacenv.cli.base import combined, subcommand, switch
from tfmacenv.cli.flags import FILE, matrix_option, path_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import VALIDATION_OPTIONS, show_validation
from tfmacenv.errors import UsageError
from tfmacenv.operations.verify import require_environment, verify
from tfmacenv.verify import guards


@subcommand(
    "tfmacenv verify                        ./.venv, or the active environment",
    "tfmacenv verify ~/miniforge3/envs/tf   any venv, conda prefix or Python",
    "tfmacenv verify --fix                  install a guard if one is needed",
    "tfmacenv verify --leak-seconds 600     look for slower leaks",
)
@click.argument("path", required=False, type=FILE)
@combined(
    "options",
    ValidationOptions,
    **VALIDATION_OPTIONS,
    fix=switch("--fix", "Install a guard if graph mode computes wrong values."),
)
@switch("--remove-guards", "Remove any guard, and check nothing.")
@path_option("--report", "Write a record that is safe to share.")
@matrix_option
def command(out: Output, **flags: Any) -> CommandResult:
    """Check that the GPU computes correctly and does not leak.

    It needs no network, and changes nothing without --fix or --remove-guards.
    """
    action = Verify(**flags)
    if action.remove_guards:
        if action.options.fix or action.report:
            other = "--fix" if action.options.fix else "--report"
            raise UsageError(f"--remove-guards cannot be used with {other}.")
        removed = guards.remove_guards(require_environment(action.path).site_packages)
        names = ", ".join(removed)
        out.line(f"Removed the guard {names}." if removed else "No guard is installed.")
        return CommandResult({"checks": [], "guards": [], "removed": removed})
    result = verify(action, out.progress)
    show_validation(out, result.validation)
    findings, code = result.validation.findings, int(not result.validation.ok)
    if error := result.write_error:
        return CommandResult(result.to_json(), findings + error.findings, code or error.exit_code)
    closing = [f"Wrote {action.report}. Nothing was uploaded."] if action.report else []
    return CommandResult(result.to_json(), findings, code, closing)
