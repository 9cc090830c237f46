"""Explaining the failure of an installer that tfmacenv ran."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.actions import Create
from tfmacenv.diagnose.explain import explain_output
from tfmacenv.errors import InstallError
from tfmacenv.findings import Finding, Fix
from tfmacenv.installers.failure import InstallerFailed, InstallFailure, Kind
from tfmacenv.matrix.model import Matrix
from tfmacenv.resolver.select import fits
from tfmacenv.target import Target

# Faults of this machine or of one file, which no diagnosis of versions would explain.
_SUMMARIES: dict[Kind, str] = {
    "disk-full": "The disk is full.",
    "permission-denied": "The installer has no permission to write its files.",
    "git-login": (
        "git needs a login and cannot ask for one. Run ssh-add, or set up a credential helper."
    ),
    "hash-mismatch": "A download does not have the expected hash, so it was refused.",
    "download-corrupt": "A download was cut short or damaged, so it was refused.",
}


def explain_failure(error: InstallerFailed, matrix: Matrix, action: Create) -> InstallError:
    """Return the same error with its cause first, if that is known. `action` is what failed."""
    general, *notes = error.findings
    known = _engine_cause(error.failure)
    found = [known] if known else explain_output(error.output, error.target, matrix, action)
    causes = [finding for finding in found if finding.severity == "error"]
    if not causes:
        return InstallError.of(*error.findings, result=error.result)
    # An installer explains a conflict over many lines, so show them all and not just one.
    evidence = () if error.failure.unsolvable else causes[0].evidence
    others = (fix for fix in causes[0].fix if not _repeats(fix, action, error.target, matrix))
    cause = replace(
        causes[0],
        evidence=evidence or general.evidence,
        fix=general.fix or tuple(others),  # the former were tried with the user's packages
        advice=(*causes[0].advice, *general.advice),
    )
    return InstallError.of(cause, *causes[1:], *notes, result=error.result)


def _repeats(fix: Fix, failed: Create, target: Target | None, matrix: Matrix) -> bool:
    """Whether the fix would install the very stack that has just failed."""
    if not (target and isinstance(fix.action, Create)):
        return False
    old, new = (fits(matrix, target, action.spec) for action in (failed, fix.action))
    return bool(old and new and old.stack == new.stack)


def _engine_cause(failure: InstallFailure) -> Finding | None:
    """Return a cause that the engine identified, and that TensorFlow's wheels cannot explain."""
    kind, name = failure.kind, failure.package or ""
    absent = f"No package index that pip is set to use has {name}{failure.specifier}."
    if kind == "package-not-found":
        advice = ("Check its spelling, and the indexes that `pip config list` shows.",)
        return Finding(kind, "error", absent, advice=advice)
    if kind == "version-not-published" and not name.startswith("tensorflow"):
        return Finding(kind, "error", absent)
    if kind == "other-tensorflow":
        summary = "One of your packages needs another TensorFlow than this stack has."
        return Finding("dependency-conflict", "error", summary)
    return Finding(kind, "error", _SUMMARIES[kind]) if kind in _SUMMARIES else None
