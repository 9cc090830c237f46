"""Showing which packages move."""

from __future__ import annotations

from collections.abc import Sequence

from tfmacenv.change import Change
from tfmacenv.cli.output import Output


def show_changes(
    out: Output, changes: Sequence[Change], platforms: int = 0, spaced: bool = False
) -> None:
    """A change that is not on all of a lock's `platforms` says where it is."""
    rows = []
    for change in changes:
        where = f"({', '.join(change.platforms)})" if len(change.platforms) < platforms else ""
        if change.before is None or change.after is None:
            what = f"added {change.after}" if change.before is None else "removed"
        elif change.before == change.after:
            what = f"{change.after}, installed again"
        else:
            what = f"{change.before} -> {change.after}"
        rows.append((change.name, what, where))
    if rows and spaced:
        out.line()
    if rows:
        out.line("Changes", bold=True)
        out.table(rows, "  ")
