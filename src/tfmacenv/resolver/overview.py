"""The part of the matrix that concerns one kind of Mac."""

from __future__ import annotations

from typing import Any, NamedTuple

from tfmacenv.matrix.evidence import evidence_for
from tfmacenv.matrix.model import FieldReport, Issue, Matrix, Stack
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import best_first
from tfmacenv.resolver.select import fits
from tfmacenv.target import Target


class Row(NamedTuple):
    stack: Stack
    profiles: tuple[str, ...]  # those that choose it
    evidence: tuple[str, ...]
    issues: tuple[Issue, ...]
    reports: tuple[FieldReport, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.stack.to_json(),
            "profiles": self.profiles,
            "evidence": self.evidence,
            "known_issues": [issue.id for issue in self.issues],
            "reports": [report.to_json() for report in self.reports],
        }


def profile_stacks(matrix: Matrix, target: Target) -> dict[str, Stack | None]:
    chosen = {p.name: fits(matrix, target, Spec(p.name)) for p in matrix.profiles}
    return {name: found.stack if found else None for name, found in chosen.items()}


def overview(matrix: Matrix, target: Target, profiles: dict[str, Stack | None]) -> list[Row]:
    """The rows for the target's architecture, Python and macOS, broken ones too, best first."""
    return [
        Row(
            stack,
            tuple(name for name, chosen in profiles.items() if chosen is stack),
            tuple(evidence_for(stack, matrix, target.python)),
            matrix.issues_for(stack, stack.arch),
            tuple(matrix.reports_for(stack)),
        )
        for stack in best_first([s for s in matrix.stacks if s.arch == target.arch])
        if (target.python is None or target.python in stack.pythons)
        and (target.macos is None or target.macos >= stack.macos)
    ]
