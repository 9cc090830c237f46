from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import DEFAULT_VENV, Sync
from tfmacenv.cli.base import subcommand, switch
from tfmacenv.cli.build import (
    protect_option,
    render_build,
    render_preview,
    validation_options,
    yes_option,
)
from tfmacenv.cli.flags import FILE, engine_option, lock_option, machine_options, path_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.operations.build import build, preview


@subcommand(
    "tfmacenv sync",
    "tfmacenv sync --check",
    "tfmacenv sync ~/envs/ml --lock pylock.gpu.toml --wheelhouse wheels",
)
@click.argument("path", type=FILE, default=DEFAULT_VENV)
@lock_option
@switch("--check", "Report drift, exit 1 if any, and change nothing.")
@path_option("--wheelhouse", "Install from a bundle, offline.", "DIR")
@machine_options
@engine_option
@protect_option
@validation_options
@yes_option
def command(out: Output, check: bool, **flags: Any) -> CommandResult:
    """Make a venv (default .venv) match the lock, and validate it."""
    action = Sync(**flags)
    if check:
        return render_preview(out, preview(action, out, drift="error"))
    return render_build(out, build(action, out))
