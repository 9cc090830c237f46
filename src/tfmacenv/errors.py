"""Failures that end a command, each with its exit code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from tfmacenv.findings import Finding, Fix

_E = TypeVar("_E", bound="TfmacenvError")


class TfmacenvError(Exception):
    """Carries findings, the cause first, and the part of the JSON result that is known."""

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
        result: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(summary)
        cause = Finding(
            id or self.default_id, "error", summary, tuple(evidence), tuple(fix), tuple(advice)
        )
        self.findings: tuple[Finding, ...] = (cause,)
        self.result = result or {}

    @classmethod
    def of(cls: type[_E], *findings: Finding, result: Mapping[str, Any] | None = None) -> _E:
        """An error from findings that already exist."""
        error = cls(findings[0].summary, result=result)
        error.findings = findings
        return error

    @property
    def cause(self) -> Finding:
        return self.findings[0]

    def amended(self: _E, *notes: Finding, **changes: Any) -> _E:
        """A copy with more findings, and with these fields of its cause replaced."""
        error = type(self).__new__(type(self), *self.args)
        findings = (replace(self.cause, **changes), *self.findings[1:], *notes)
        vars(error).update(vars(self), findings=findings)
        return error


class InputError(TfmacenvError):
    """Bad usage or bad input."""

    exit_code = 2
    default_id = "bad-input"


class UsageError(InputError):
    """Flags that cannot be used together, or on this machine."""

    default_id = "bad-usage"


class NoFitError(TfmacenvError):
    """No combination fits."""

    exit_code = 3
    default_id = "no-stack"


class InstallError(TfmacenvError):
    """A download, an install or a write failed."""

    exit_code = 4
    default_id = "install-failed"
