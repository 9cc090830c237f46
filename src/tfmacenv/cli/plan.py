"""Showing a plan: the choice, and with -v the reasons for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tfmacenv.cli.output import Output
from tfmacenv.findings import Fix
from tfmacenv.matrix.evidence import MEANINGS
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import dotted
from tfmacenv.units import join_names

_MOST_PACKAGES = 8


def show_choice(out: Output, install: InstallPlan) -> None:
    """Show the pair, and the machine that it is for."""
    plan, target = install.resolution, install.target
    out.line(str(install.pair), bold=True)
    profile = f" (profile {plan.profile})" if plan and plan.profile else ""
    if install.lock:
        out.paragraph(f"for {replace(target, macos=None)}{profile}, from {install.lock.path}")
    elif plan and target.is_mac and not target.macos:
        out.paragraph(f"for {target}{profile}; needs macOS {dotted(plan.stack.macos)}")
    else:
        out.paragraph(f"for {target}{profile}")


def show_plan(out: Output, install: InstallPlan) -> list[str | Fix]:
    """Show the choice and the user's packages. Returns the closing lines, with the next step."""
    plan = install.resolution
    assert plan
    show_choice(out, install)
    if names := [*map(str, plan.requirements), *(project.path.name for project in plan.local)]:
        out.paragraph(f"with {join_names(names, len(names) if out.verbose else _MOST_PACKAGES)}")
    if plan.stack.note and (out.verbose or plan.stack.origin == "team"):
        out.paragraph(plan.stack.note)
    where = "" if install.is_for_this_machine else " there"
    closing: list[str | Fix] = [Fix(install.action.native, f"To build it{where}")]
    if not out.verbose:
        return [*closing, "Add -v for the evidence, the pins and what was ruled out."]
    _show_reasons(out, plan)
    return closing


def _show_reasons(out: Output, plan: Plan) -> None:
    ruled_out: dict[str, list[str]] = {}
    for item in plan.rejected:
        ruled_out.setdefault(item.reason, []).append("+".join(item.stack.packages.values()))
    minor = [issue for issue in plan.known_issues if issue.minor]
    title = f"Evidence for {plan.stack}" if plan.twin else "Evidence"
    _section(out, title, [f"{level}: {MEANINGS[level]}" for level in plan.evidence] or ["none"])
    _section(out, "Reports", (f"{r.outcome}: {r.summary} ({r.source})" for r in plan.reports))
    _section(out, "Bounds", (f"{bound.requirement}: {bound.why}" for bound in plan.bounds))
    _section(out, "Known limits", (f"{issue.summary} {issue.workaround}" for issue in minor))
    _section(out, "Ruled out", (f"{', '.join(pairs)}: {why}" for why, pairs in ruled_out.items()))
    _section(out, "Pins", (f"{name}=={version}" for name, version in plan.pins.items()), "  ")


def _section(out: Output, title: str, items: Iterable[str], mark: str = "  - ") -> None:
    for number, item in enumerate(items):
        if not number:
            out.line()
            out.line(title, bold=True)
        out.paragraph(item, mark)
