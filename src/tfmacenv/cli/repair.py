from __future__ import annotations

from typing import Any

import click

from tfmacenv.actions import Repair
from tfmacenv.change import Change
from tfmacenv.cli.base import option, subcommand, switch
from tfmacenv.cli.build import protect_option, validation_options, yes_option
from tfmacenv.cli.changes import show_changes
from tfmacenv.cli.flags import FILE, STACK_OPTIONS, engine_option, machine_options, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.cli.validation import show_validation
from tfmacenv.findings import Fix
from tfmacenv.operations.repair import RepairResult, repair
from tfmacenv.repair.plan import RepairPlan
from tfmacenv.tables import parse_name


@subcommand(
    "tfmacenv repair",
    "tfmacenv repair ~/miniforge3/envs/tf --dry-run",
    "tfmacenv repair --yes --ignore tensorflow-addons",
)
@click.argument("path", required=False, type=FILE)
@switch("--dry-run", "Show the plan, and change nothing.")
@option("--ignore", parse_name, "NAME", "Let this package stay broken.", multiple=True)
@STACK_OPTIONS["build"]
@matrix_option
@machine_options
@engine_option
@protect_option
@validation_options
@yes_option
def command(out: Output, dry_run: bool, **flags: Any) -> CommandResult:
    """Mend a venv or a conda prefix in place.

    It makes the smallest change that keeps the GPU and your packages. If anything fails, what was
    there is restored. The default PATH is .venv, or else the active environment.
    """
    action = Repair(**flags)
    shown: list[Change] = []

    def show(plan: RepairPlan) -> None:
        shown.extend(change for change in plan.changes if change.name not in plan.packages.conda)
        _show_plan(out, plan)

    result = repair(action, out, show, dry_run)
    if result.changed and result.changes != shown:
        show_changes(out, result.changes, spaced=True)
    if result.checks.checks and not (dry_run and result.plan.faults.findings):
        out.line()
        show_validation(out, result.checks)
    failed = any(finding.severity == "error" for finding in result.findings)
    return CommandResult(
        result.to_json(), result.findings, int(failed), _closing(action, result, failed)
    )


def _show_plan(out: Output, plan: RepairPlan) -> None:
    if plan.faults.findings:
        out.line(f"What is wrong with {plan.context.environment.path}", bold=True)
    for finding in plan.faults.findings:
        out.paragraph(finding.summary, "  - ")
    show_changes(out, plan.changes, spaced=True)
    if plan.failing:
        out.line()
        out.paragraph("Other versions are tried for what still does not import.")
    if plan.needs_guard:
        out.line()
        out.paragraph("A guard is installed that makes the results right. No package changes.")


def _closing(action: Repair, result: RepairResult, failed: bool) -> list[str | Fix]:
    path = result.plan.context.environment.path
    if failed:
        return []
    if not result.plan.faults.findings:
        return [f"No package of {path} needs repair."]
    if result.dry_run:
        return ["Dry run: nothing was changed. To repair it:", Fix(action)]
    return [f"{path} is repaired."]
