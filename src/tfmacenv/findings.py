"""What commands report: findings, with their fixes, and checks."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]
Status = Literal["pass", "warn", "fail", "skipped"]

# Told what a long job is doing now. The command line shows it on stderr.
Progress = Callable[[str], None]

_RANK = {"error": 0, "warning": 1, "info": 2}


@dataclass(frozen=True)
class Fix:
    """A command to paste, and a few words on when to choose it."""

    command: str
    label: str = ""

    @classmethod
    def of(cls, *argv: object, label: str = "") -> Fix:
        return cls(shlex.join(str(word) for word in argv), label)


@dataclass(frozen=True)
class Finding:
    """One thing to tell the user. `advice` holds the remedies that are not commands."""

    id: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...] = ()
    fix: tuple[Fix, ...] = ()
    advice: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "severity": self.severity,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "fix": [fix.command for fix in self.fix],
            "advice": list(self.advice),
        }


@dataclass(frozen=True)
class Check:
    """One thing examined. For a skipped check, `summary` is the reason."""

    id: str
    status: Status
    summary: str
    data: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {**self.data, "id": self.id, "status": self.status, "summary": self.summary}


def by_importance(findings: Iterable[Finding]) -> list[Finding]:
    """Errors, warnings, then notes, each in the order given, without repeats."""
    return sorted(dict.fromkeys(findings), key=lambda finding: _RANK[finding.severity])


def status_of(findings: Iterable[Finding]) -> Status:
    """The status of a check that ran and found these."""
    severities = {finding.severity for finding in findings}
    return "fail" if "error" in severities else "warn" if "warning" in severities else "pass"


def silent(message: str) -> None:
    """A Progress that shows nothing."""
