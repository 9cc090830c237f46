"""Showing a plan."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.cli.output import Output
from tfmacenv.matrix.evidence import MEANINGS
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import dotted


def show_choice(out: Output, install: InstallPlan) -> None:
    """Show the pair, and what it is for."""
    plan, target = install.resolution, install.target
    out.line(str(install.pair), bold=True)
    profile = f" (profile {plan.profile})" if plan and plan.profile else ""
    if install.lock:
        out.paragraph(f"for {replace(target, macos=None)}{profile}, from {install.lock.path}")
    elif plan and target.is_mac and not target.macos:
        out.paragraph(f"for {target}{profile}; needs macOS {dotted(plan.stack.macos)}")
    else:
        out.paragraph(f"for {target}{profile}")


def show_plan(out: Output, install: InstallPlan) -> None:
    show_choice(out, install)
    plan = install.resolution
    assert plan
    if plan.stack.note:
        out.paragraph(plan.stack.note)
    _section(out, f"Evidence for {plan.stack}" if plan.twin else "Evidence")
    out.table([(level, MEANINGS[level]) for level in plan.evidence] or [("none",)], "  ")
    for report in plan.reports if out.verbose else ():
        out.paragraph(f"{report.outcome}: {report.summary} ({report.source})", "  - ")
    if plan.bounds:
        _section(out, "Bounds")
        out.table([(str(bound.requirement), bound.why) for bound in plan.bounds], "  ")
    if plan.requirements:
        _section(out, "Extras")
        out.paragraph(", ".join(map(str, plan.requirements)), "  ")
    if minor := [known.issue for known in plan.known_issues if known.issue.minor]:
        _section(out, "Known limits")
        for issue in minor:
            out.paragraph(f"{issue.summary} {issue.workaround}", "  - ")
    _show_rejected(out, plan)
    if out.verbose:
        _section(out, "Pins")
        for name, version in plan.pins.items():
            out.line(f"  {name}=={version}")


def _show_rejected(out: Output, plan: Plan) -> None:
    groups: dict[str, list[str]] = {}
    for item in plan.rejected:
        groups.setdefault(item.reason, []).append("+".join(item.stack.packages.values()))
    if groups:
        _section(out, "Ruled out")
    shown = list(groups.items()) if out.verbose else list(groups.items())[:4]
    for reason, pairs in shown:
        out.paragraph(f"{', '.join(pairs)}: {reason}", "  - ")
    if len(shown) < len(groups):
        out.line("  - and others (-v shows all)")


def _section(out: Output, title: str) -> None:
    out.line()
    out.line(title, bold=True)
