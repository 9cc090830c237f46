from __future__ import annotations

from tfmacenv.actions import Create
from tfmacenv.cli.base import subcommand
from tfmacenv.cli.flags import machine_options, stack_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.plan import show_plan
from tfmacenv.findings import Finding
from tfmacenv.operations.plan import input_notes, plan_install
from tfmacenv.project.spec import Spec
from tfmacenv.target import PartialTarget

_NOT_RESOLVED = Finding(
    "not-resolved",
    "info",
    "Your packages were not resolved, as this command is offline. They may need another stack.",
    advice=("`create --dry-run`, with the same flags, resolves them.",),
)


@subcommand(
    "tfmacenv resolve",
    "tfmacenv resolve --macos 14.5 --arch arm64 --python 3.11",
    "tfmacenv resolve --macos Monterey --arch intel --tensorflow 2.9 --json",
)
@stack_options
@machine_options
def command(out: Output, spec: Spec, machine: PartialTarget) -> CommandResult:
    """Show what create would choose; with -v, also why. Offline."""
    plan = plan_install(Create(spec=spec, machine=machine))
    assert plan.resolution
    closing = show_plan(out, plan)
    findings = (*plan.resolution.findings, *input_notes(plan, built=False))
    if plan.needs_solving:
        findings += (_NOT_RESOLVED,)
    return CommandResult(plan.resolution.to_json(), findings, closing=closing)
