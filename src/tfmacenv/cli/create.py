from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import DEFAULT_VENV, Create
from tfmacenv.cli.base import subcommand, switch
from tfmacenv.cli.build import (
    protect_option,
    render_build,
    render_preview,
    validation_options,
    yes_option,
)
from tfmacenv.cli.flags import FILE, engine_option, machine_options, path_option, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.operations.build import build, preview


@subcommand(
    "tfmacenv create",
    "tfmacenv create --profile keras2 --with pandas --kernel",
    "tfmacenv create ~/envs/old --tensorflow 2.9 -r requirements.txt",
)
@click.argument("path", type=FILE, default=DEFAULT_VENV)
@stack_options
@machine_options
@engine_option
@path_option("--lock", "Install exactly this lock.")
@switch("--force", "Replace the venv that is there.")
@switch("--dry-run", "Show the plan, and change nothing.")
@switch("--kernel", "Register it as a Jupyter kernel.")
@protect_option
@validation_options
@yes_option
def command(out: Output, dry_run: bool, **flags: Any) -> CommandResult:
    """Build a venv (default .venv) and validate it."""
    action = Create(**flags)
    if dry_run:
        return render_preview(out, preview(action, out))
    return render_build(out, build(action, out))
