from __future__ import annotations

from typing import Any

import click

from tfmacenv.cli.base import subcommand
from tfmacenv.cli.build import validation_options, yes_option
from tfmacenv.cli.edit import edit_lock_option, run_edit, venv_option
from tfmacenv.cli.flags import engine_option
from tfmacenv.cli.output import CommandResult, Output


@subcommand("tfmacenv remove pandas", "tfmacenv remove pandas rich --venv ~/envs/work")
@click.argument("packages", nargs=-1, required=True, metavar="NAME...")
@venv_option
@edit_lock_option
@engine_option
@validation_options
@yes_option
def command(out: Output, **flags: Any) -> CommandResult:
    """Remove packages from the project, its lock and its venv.

    What only they needed goes too. If anything fails, all three stay as they were.
    """
    return run_edit(out, verb="remove", **flags)
