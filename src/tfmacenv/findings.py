"""What commands report: findings, with their fixes, and checks."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Severity = Literal["error", "warning", "info"]
Status = Literal["pass", "warn", "fail", "skipped"]

# Receives one line about what a long job is doing now.
Progress = Callable[[str], None]

_RANK = {"error": 0, "warning": 1, "info": 2}


class Action(Protocol):
    """Something that the user can run. tfmacenv's own actions are in `actions.py`."""

    @property
    def command(self) -> str:
        """The action as text to paste into a shell."""


class Shell(NamedTuple):
    """An action that tfmacenv only shows, and never runs or changes."""

    command: str


@dataclass(frozen=True)
class Fix:
    """An action to offer, and a few words on when to choose it."""

    action: Action
    label: str = ""

    @classmethod
    def of(cls, *argv: object, label: str = "") -> Fix:
        """A shell command from its words, which are quoted as needed."""
        return cls(Shell(shlex.join(map(str, argv))), label)

    @property
    def command(self) -> str:
        return self.action.command


@dataclass(frozen=True)
class Finding:
    """One thing to tell the user. `advice` holds the remedies that are not commands."""

    id: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...] = ()
    fix: tuple[Fix, ...] = ()
    advice: tuple[str, ...] = ()
    brief: bool = False  # the text output shows the evidence only with -v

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
    routine: bool = False  # says nothing new, so the text output shows it only with -v

    def to_json(self) -> dict[str, Any]:
        return {**self.data, "id": self.id, "status": self.status, "summary": self.summary}


CheckResult = tuple[Check, list[Finding]]


def skipped(id: str, reason: str) -> CheckResult:
    """The result of a check that did not run."""
    return Check(id, "skipped", reason), []


def judged(
    id: str, findings: list[Finding], good: str, bad: str = "", **data: object
) -> CheckResult:
    """The result of a check that ran. Its summary is `good` unless it found more than a note."""
    status = status_of(findings)
    return Check(id, status, good if status == "pass" else bad or good, data), findings


def by_importance(findings: Iterable[Finding]) -> list[Finding]:
    """Sort errors first, then warnings, then notes, and drop repeats."""
    return sorted(dict.fromkeys(findings), key=lambda finding: _RANK[finding.severity])


def status_of(findings: Iterable[Finding]) -> Status:
    """The status of a check that ran and found these."""
    severities = {finding.severity for finding in findings}
    return "fail" if "error" in severities else "warn" if "warning" in severities else "pass"


def any_failed(checks: Iterable[Check]) -> bool:
    return any(check.status == "fail" for check in checks)


class Validation(NamedTuple):
    """The checks of one environment."""

    checks: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    guards: tuple[str, ...] | None = None  # those installed afterwards; None if it was not run

    @property
    def ok(self) -> bool:
        return not any_failed(self.checks)

    def to_json(self) -> dict[str, Any]:
        guards = {} if self.guards is None else {"guards": list(self.guards)}
        return {"checks": [check.to_json() for check in self.checks], **guards}


class Reporter(Protocol):
    """How a running command reaches its user."""

    def progress(self, message: str) -> None: ...

    def paragraph(self, text: str) -> None: ...

    def confirm(self, question: str, yes: bool) -> bool: ...

    def notify(self, finding: Finding) -> None: ...
