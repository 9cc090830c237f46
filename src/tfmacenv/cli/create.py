from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import DEFAULT_VENV, Create
from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.build import build_options, render_build, render_preview
from tfmacenv.cli.flags import FILE, engine_option, machine_options, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.operations.build import build, preview


@click.command(
    "create",
    epilog=examples(
        "tfmacenv create",
        "tfmacenv create --profile keras2 --with pandas --kernel",
        "tfmacenv create ~/envs/old --tensorflow 2.9 -r requirements.txt",
    ),
)
@click.argument("path", type=FILE, default=DEFAULT_VENV)
@stack_options
@machine_options
@engine_option
@click.option("--lock", type=FILE, metavar="FILE", help="Install exactly this lock.")
@click.option("--force", is_flag=True, help="Replace the venv that is there.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--kernel", is_flag=True, help="Register it as a Jupyter kernel.")
@build_options
@reporting
def command(out: Output, dry_run: bool, **flags: Any) -> CommandResult:
    """Build a venv (default .venv) and validate it."""
    action = Create(**flags)
    if dry_run:
        return render_preview(out, preview(action, out))
    return render_build(out, build(action, out))
