"""Putting the cause of an installer's failure first."""

from __future__ import annotations

import re
from dataclasses import replace

from tfmacenv.diagnose.explain import explain_output
from tfmacenv.errors import InstallerFailed, InstallError
from tfmacenv.findings import Finding

# Faults of this machine or of one file, which no diagnosis of versions would explain.
_LOCAL = {
    "disk-full": ("The disk is full.", ("no space left on device", "disk quota exceeded")),
    "permission-denied": (
        "The installer may not write where it has to.",
        ("os error 13", "errno 13", "read-only file system"),
    ),
    "git-login": (
        "git needs a login and cannot ask for one. Run ssh-add, or set up a credential helper.",
        ("(publickey", "terminal prompts disabled", "host key verification failed"),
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
        ),
    ),
}


def diagnosed(failure: InstallerFailed) -> InstallError:
    general, *notes = failure.findings
    causes = _local(failure) or _of_extras(failure) or _explained(failure)
    if not causes:
        return failure
    cause = replace(
        causes[0],
        # An installer's account of versions is a chain, and means little in part.
        evidence=causes[0].evidence
        if causes[0].evidence and not failure.unsolvable
        else general.evidence,
        fix=general.fix or causes[0].fix,  # ours were tried with the user's extras
        advice=(*causes[0].advice, *general.advice),
    )
    return InstallError.of([cause, *causes[1:], *notes], failure.result)


def _local(failure: InstallerFailed) -> list[Finding]:
    text = failure.output.lower()
    return [
        Finding(id, "error", summary)
        for id, (summary, signs) in _LOCAL.items()
        if any(sign in text for sign in signs)
    ][:1]


def _of_extras(failure: InstallerFailed) -> list[Finding]:
    """What the inventory would misread, since it knows neither extras nor our stand-in wheels."""
    if not failure.unsolvable:
        return []
    if missing := re.search(r"([\w.-]+) was not found in the", failure.output):
        summary = f"No package index that pip is set to use has {missing[1]}."
        advice = ("Check its spelling, and the indexes that `pip config list` shows.",)
        return [Finding("package-not-found", "error", summary, advice=advice)]
    if absent := re.search(r"there is no version of (?!tensorflow)(\S+)", failure.output):
        summary = f"No package index that pip is set to use has {absent[1]}."
        return [Finding("version-not-published", "error", summary)]
    if re.search(r"only tensorflow[\w-]*[<>=!]\S* is available", failure.output):
        summary = "One of your packages needs another TensorFlow than this stack has."
        return [Finding("dependency-conflict", "error", summary)]
    return []


def _explained(failure: InstallerFailed) -> list[Finding]:
    return [f for f in explain_output(failure.output, failure.target) if f.severity == "error"]
