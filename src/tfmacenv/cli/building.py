"""What create and sync share: whether to validate, and how a finished build is reported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfmacenv.cli.base import options, yes_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import show_validation, validation_options, validation_words
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.scripts import activate_command
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError
from tfmacenv.findings import Finding
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.operations.build import Finished

if TYPE_CHECKING:
    from tfmacenv.actions import ValidationOptions

DEFAULT_PATH = Path(".venv")

building_options = options(
    click.option("--no-verify", is_flag=True, help="Skip validation, and so guards."),
    validation_options,
    yes_option,
)


def validation_choice(
    no_verify: bool, require_gpu: bool | None, leak_seconds: float
) -> ValidationOptions | None:
    if no_verify:
        if require_gpu:
            raise InputError(
                "--require-gpu needs the validation that --no-verify skips.", id="bad-usage"
            )
        return None
    from tfmacenv.actions import ValidationOptions

    return ValidationOptions(require_gpu, leak_seconds, fix=True)


def building_words(engine: str, validation: ValidationOptions | None, yes: bool) -> list[str]:
    """--engine and the values of `building_options` on a command line."""
    words = [] if engine == "uv" else ["--engine", engine]
    if validation:
        words += validation_words(validation.require_gpu, validation.leak_seconds)
    return [*words, *([] if validation else ["--no-verify"]), *(["--yes"] if yes else [])]


def recover(out: Output, path: Path) -> None:
    """Undo a killed build at the path, before any input is read."""
    VenvTransaction(path, out.notify).recover(out.progress)


def conclude(
    out: Output,
    path: Path,
    python: Interpreter,
    finished: Finished,
    result: Mapping[str, Any],
    findings: Iterable[Finding],
    *,
    log: Path | None,
    kernel: str | None,
) -> CommandResult:
    """Show the checks, and end with how to activate. `log` is None if nothing was built."""
    _show_checks(out, finished)
    activate = activate_command(path)
    if not finished.ok:
        state = "failed validation, and was kept for you to examine"
    else:
        state = "is ready" if log else "was already built, and is unchanged"
    closing = [f"Registered the Jupyter kernel {kernel}."] if kernel else []
    if python.launcher:
        closing += ["This shell runs under Rosetta. Start a native one first:", ""]
        closing += ["  arch -arm64 zsh", ""]
    closing += [f"{path} {state}. To use it:", "", f"  {activate}"]
    built = {
        "changed": log is not None,
        "installed": Environment(python.site_packages).versions(),
        "activate": activate,
        "log": log,
        "kernel": kernel,
    }
    everything = {**result, **finished.to_json(), **built}
    return CommandResult(everything, (*finished.findings, *findings), int(not finished.ok), closing)


def _show_checks(out: Output, finished: Finished) -> None:
    out.line()
    routine = () if out.verbose else (("plugin-links", "skipped"),)
    own = [check for check in finished.checks if (check.id, check.status) not in routine]
    if validation := finished.validation:
        show_validation(out, replace(validation, checks=(*own, *validation.checks)))
    else:
        out.checks(own)
