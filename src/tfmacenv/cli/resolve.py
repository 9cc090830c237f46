from __future__ import annotations

from dataclasses import replace

import click

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import MachineFlags, StackFlags, machine_options, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.plan import show_plan
from tfmacenv.matrix.load import load_matrix
from tfmacenv.resolver.resolve import resolve


@click.command(
    "resolve",
    epilog=examples(
        "tfmacenv resolve",
        "tfmacenv resolve --macos 14.5 --arch arm64 --python 3.11",
        "tfmacenv resolve --macos Monterey --arch intel --tensorflow 2.9 --json",
    ),
)
@stack_options
@machine_options
@reporting
def command(out: Output, stack: StackFlags, machine: MachineFlags) -> CommandResult:
    """Show what create would choose, and why. Offline."""
    request, extras = stack.read("create")
    target = machine.target()
    plan = resolve(
        load_matrix(stack.matrix_file),
        replace(target, python=target.python or extras.python),
        request,
    )
    show_plan(out, plan)
    return CommandResult(plan.to_json(), (*plan.findings, *extras.notes))
