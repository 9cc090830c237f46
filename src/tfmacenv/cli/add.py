from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from tfmacenv.cli.base import combined, option, subcommand
from tfmacenv.cli.build import validation_options, yes_option
from tfmacenv.cli.edit import edit_lock_option, run_edit, venv_option
from tfmacenv.cli.flags import STACK_OPTIONS, engine_option, path_option, python_version
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.project.spec import STACK_SETTINGS, Spec


@subcommand(
    "tfmacenv add pandas 'scikit-learn>=1.5'",
    "tfmacenv add -e ../my-library",
    "tfmacenv add tensorflow-addons --profile keras2 --python 3.11",
)
@click.argument("packages", nargs=-1, metavar="REQUIREMENT...")
@path_option("-e --editable", "Add a project folder as editable.", "PATH", multiple=True)
@venv_option
@edit_lock_option
@combined(
    "settings",
    lambda python, **values: Spec(pythons=(python,) if python else (), **values),
    **{name: STACK_OPTIONS[name] for name in (*STACK_SETTINGS, "unpin", "build")},
    python=option("--python", python_version, "VERSION", "Build the venv again on this Python."),
)
@engine_option
@validation_options
@yes_option
def command(
    out: Output, packages: tuple[str, ...], editable: tuple[Path, ...], **flags: Any
) -> CommandResult:
    """Add packages to the project, its lock and its venv.

    Only what must change does. If anything fails, all three stay as they were.
    """
    lines = (*packages, *(f"-e {shlex.quote(str(path))}" for path in editable))
    if not lines:
        raise click.UsageError("Name a package to add.")
    return run_edit(out, verb="add", packages=lines, **flags)
