"""What is to be installed on one target, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.findings import Finding
from tfmacenv.matrix.model import Bound, Companion, FieldReport, Issue, Stack
from tfmacenv.target import Target, dotted


@dataclass(frozen=True)
class Rejected:
    stack: Stack
    id: str
    reason: str


@dataclass(frozen=True)
class KnownIssue:
    issue: Issue
    sources: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        keys = ("id", "finding", "summary", "workaround", "minor", "guarded")
        return {**{key: getattr(self.issue, key) for key in keys}, "sources": self.sources}


@dataclass(frozen=True)
class Plan:
    target: Target  # with its Python
    stack: Stack  # away from a Mac, the stack that this is the twin of
    profile: str | None  # None when a version was asked for
    packages: Mapping[str, str]  # TensorFlow's distribution first, then the plugin if any
    pins: Mapping[str, str]  # every package of the stack, without extras
    pinned: bool  # False if a team's row leaves some of them to the installer
    bounds: tuple[Bound, ...]
    requirements: tuple[Requirement, ...]  # the user's extras, without markers
    constraints: tuple[Requirement, ...]  # the user's own, the bounds, and companions' limits
    user_constraints: tuple[Requirement, ...]
    companions: tuple[Companion, ...]
    build: tuple[str, ...]
    evidence: tuple[str, ...]
    reports: tuple[FieldReport, ...]
    known_issues: tuple[KnownIssue, ...]
    rejected: tuple[Rejected, ...]
    findings: tuple[Finding, ...]

    @property
    def twin(self) -> bool:
        return not self.target.is_mac

    @property
    def distribution(self) -> str:
        return next(iter(self.packages))

    @property
    def tensorflow(self) -> Version:
        return self.stack.tensorflow

    @property
    def has_plugin(self) -> bool:
        return len(self.packages) > 1

    def __str__(self) -> str:
        return " + ".join(f"{name} {version}" for name, version in self.packages.items())

    def to_json(self) -> dict[str, Any]:
        assert self.target.python
        return {
            "target": self.target.to_json(),
            "profile": self.profile,
            "python": dotted(self.target.python),
            "packages": dict(self.packages),
            "twin_of": self.stack.packages if self.twin else None,
            "macos_floor": None if self.twin else dotted(self.stack.macos),
            "pins": dict(self.pins),
            "pins_complete": self.pinned,
            "bounds": [{"requirement": str(b.requirement), "why": b.why} for b in self.bounds],
            "extras": [str(requirement) for requirement in self.requirements],
            "evidence": list(self.evidence),
            "reports": [report.to_json() for report in self.reports],
            "known_issues": [issue.to_json() for issue in self.known_issues],
            "rejected": [
                {"packages": item.stack.packages, "id": item.id, "reason": item.reason}
                for item in self.rejected
            ],
        }
