"""Loading the shipped matrix, and laying a team's file over it."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from tfmacenv.files import read_toml, shipped
from tfmacenv.matrix.model import Matrix, Stack
from tfmacenv.matrix.parse import open_document, parse_matrix, parse_stacks
from tfmacenv.matrix.validate import check_references, complete_stack
from tfmacenv.tables import Table
from tfmacenv.target import Minor

CURATED = ("stacks", "profiles", "plugins", "dependencies", "issues", "reports")


def load_matrix(team_file: Path | None = None) -> Matrix:
    """The built-in matrix, with the entries of a team's file if one is given."""
    if team_file is None:
        return _shipped()
    return replace(_overlay(_shipped(), _open(team_file)), team_file=team_file)


@cache
def usual_python() -> Minor:
    """The newest Python that the plugin supports. It is assumed where none is known."""
    return max(max(row.pythons) for row in _shipped().stacks if row.metal and not row.broken)


def check_shipped() -> Matrix:
    """Hold our own files to the checks that a team's file gets on every load."""
    matrix = _shipped()
    for name in CURATED:
        root = _open(shipped(f"{name}.toml"))
        _checked_stacks(root, matrix)
        check_references(root, matrix)
    return matrix


def _open(path: Path) -> Table:
    return open_document(read_toml(path, "matrix file"), str(path))


@cache
def _shipped() -> Matrix:
    parts = [parse_matrix(_open(shipped(f"{name}.toml"))) for name in CURATED]
    lists = (field.name for field in fields(Matrix) if field.default == ())
    merged: dict[str, Any] = {name: sum((getattr(p, name) for p in parts), ()) for name in lists}
    return Matrix(**merged)


def _checked_stacks(root: Table, matrix: Matrix) -> list[Stack]:
    return [
        complete_stack(stack, row, matrix)
        for row in root.tables("stack")
        for stack in parse_stacks(row)
    ]


def _remainder(ours: Stack, theirs: Matrix) -> Stack | None:
    """A team's row replaces ours. One that only bans some Pythons leaves us the others."""
    rows = theirs.rows(ours, ours.arch)
    if not rows:
        return ours
    left = tuple(
        py for py in ours.pythons if all(row.broken and py not in row.pythons for row in rows)
    )
    return replace(ours, pythons=left) if left else None


def _overlay(ours: Matrix, root: Table) -> Matrix:
    """A team's entry replaces ours of the same name, version or id. The rest add up."""
    team = parse_matrix(root)
    merged = replace(
        ours,
        profiles=tuple({p.name: p for p in (*ours.profiles, *team.profiles)}.values()),
        plugins=tuple({p.version: p for p in (*ours.plugins, *team.plugins)}.values()),
        issues=tuple({i.id: i for i in (*ours.issues, *team.issues)}.values()),
        reports=tuple({r.id: r for r in (*ours.reports, *team.reports)}.values()),
        bounds=(*ours.bounds, *team.bounds),
        companions=(*ours.companions, *team.companions),
    )
    theirs = Matrix(tuple(replace(s, origin="team") for s in _checked_stacks(root, merged)))
    kept = [rest for stack in ours.stacks if (rest := _remainder(stack, theirs))]
    merged = replace(merged, stacks=(*theirs.stacks, *kept))
    check_references(root, merged)
    return merged
