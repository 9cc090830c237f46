"""Failures that end a command, each with its exit code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tfmacenv.findings import Finding, Fix
from tfmacenv.target import Target

_E = TypeVar("_E", bound="TfmacenvError")


class TfmacenvError(Exception):
    """Carries findings, the cause first, and whatever result was reached."""

    exit_code = 1
    default_id = "check-failed"

    def __init__(
        self,
        summary: str,
        *,
        id: str | None = None,
        evidence: Iterable[str] = (),
        fix: Iterable[Fix] = (),
        advice: Iterable[str] = (),
    ) -> None:
        super().__init__(summary)
        cause = Finding(
            id or self.default_id, "error", summary, tuple(evidence), tuple(fix), tuple(advice)
        )
        self.findings = [cause]
        self.result: dict[str, Any] = {}

    @classmethod
    def of(
        cls: type[_E], findings: Iterable[Finding], result: Mapping[str, Any] | None = None
    ) -> _E:
        found = list(findings)
        error = cls(found[0].summary)
        error.findings = found
        error.result = dict(result or {})
        return error


class InputError(TfmacenvError):
    """Bad usage or bad input."""

    exit_code = 2
    default_id = "bad-input"


class NoFitError(TfmacenvError):
    """No combination fits."""

    exit_code = 3
    default_id = "no-stack"


class InstallError(TfmacenvError):
    """A download, an install or a write failed."""

    exit_code = 4
    default_id = "install-failed"


class InstallerFailed(InstallError):
    """uv, pip or virtualenv failed. The error handler has `output` diagnosed."""

    def __init__(self, action: str, output: str, log: Path, target: Target | None = None) -> None:
        last = [line.strip() for line in output.splitlines() if line.strip()][-8:]
        super().__init__(f"Could not {action}.", evidence=last, advice=[f"Full log: {log}"])
        self.output, self.target = output, target
        self.result = {"log": str(log)}

    @property
    def unsolvable(self) -> bool:
        """Whether the versions were at fault. uv words a refused login alike, but for a hint."""
        signs = ("No solution found", "No matching distribution", "ResolutionImpossible")
        blocked = re.search(
            r"\b40[13] (Unauthorized|Forbidden)|network (was|is) disabled", self.output
        )
        return any(sign in self.output for sign in signs) and not blocked
