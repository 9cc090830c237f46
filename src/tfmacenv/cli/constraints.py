from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import Constraints
from tfmacenv.cli.base import subcommand, switch
from tfmacenv.cli.flags import machine_options, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.findings import Fix
from tfmacenv.operations.constraints import ConstraintsResult, constraints
from tfmacenv.project.constraint_files import CONSTRAINTS, FILES, REQUIREMENTS
from tfmacenv.units import join_names


@subcommand(
    "tfmacenv constraints > constraints.txt",
    "tfmacenv constraints --write",
    "tfmacenv constraints --format poetry --profile latest --write",
)
@click.option(
    "--format",
    type=click.Choice(list(FILES), case_sensitive=False),
    help="Default: pip, or with --write the project's own tool.",
)
@switch("--write", "Put them in pyproject.toml or constraints.txt.")
@stack_options
@machine_options
def command(out: Output, **flags: Any) -> CommandResult:
    """Give uv, Poetry or pip the limits of a pair that loads.

    They are for Apple silicon unless the flags describe another Mac. Offline.
    """
    action = Constraints(**flags)
    result = constraints(action)
    if action.write:
        return CommandResult(result.to_json(), result.findings, closing=_closing(result))
    if out.json:
        return CommandResult(result.to_json(), result.findings)
    for finding in () if out.quiet else result.findings:  # stdout may be going to a file
        out.finding(finding, err=True)
    out.quiet = False
    out.line(result.text.rstrip("\n"))
    return CommandResult()


def _closing(result: ConstraintsResult) -> list[str | Fix]:
    pair = result.plan.pair
    if not result.files:
        return [f"The project is already held to {pair}."]
    files = join_names([*map(str, result.files)])
    wrote = [f"Wrote the limits of {pair}", f"in {files}. To apply them:"]
    if result.format != "pip":
        return [*wrote, Fix.of(result.format, "lock")]
    packages = ("-r", REQUIREMENTS) if REQUIREMENTS.exists() else result.plan.pair.packages
    return [*wrote, Fix.of("pip", "install", "-c", CONSTRAINTS, *packages)]
