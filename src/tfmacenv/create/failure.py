"""Putting the cause of an installer's failure first."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.diagnose.explain import explain_output
from tfmacenv.errors import InstallerFailed, InstallError
from tfmacenv.findings import Finding

# Faults of this machine or of one file, which no diagnosis of versions would explain.
_LOCAL = {
    "disk-full": ("The disk is full.", ("no space left on device", "disk quota exceeded")),
    "permission-denied": (
        "The installer may not write where it has to.",
        ("permission denied", "read-only file system"),
    ),
    "hash-mismatch": (
        "A download does not have the expected hash, so it was refused.",
        ("hash mismatch", "do not match the hashes"),
    ),
    "download-corrupt": (
        "A wheel arrived cut short or damaged, so it was refused.",
        (
            "failed to extract",
            "invalid zip",
            "end of central directory",
            "is invalid.",
            "incomplete",
        ),
    ),
}


def diagnosed(failure: InstallerFailed) -> InstallError:
    general, *notes = failure.findings
    text = failure.output.lower()
    causes = [
        Finding(id, "error", summary)
        for id, (summary, signs) in _LOCAL.items()
        if any(sign in text for sign in signs)
    ] or [f for f in explain_output(failure.output, failure.target) if f.severity == "error"]
    if not causes:
        return failure
    cause = replace(
        causes[0],
        evidence=causes[0].evidence or general.evidence,
        advice=(*causes[0].advice, *general.advice),
    )
    return InstallError.of([cause, *causes[1:], *notes], failure.result)
