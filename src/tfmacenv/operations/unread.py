"""The note on a dependency file in the folder that a command was not told to read."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.actions import SpecAction
from tfmacenv.findings import Finding, Fix
from tfmacenv.project.load import unread_requirements_file


def unread_notes(action: SpecAction) -> list[Finding]:
    """Offer the action, whose Spec is loaded, with the -r that reads that file."""
    if not (path := unread_requirements_file(action.spec)):
        return []
    fix = Fix(replace(action, spec=replace(action.spec, requirements_files=(path,))), "To add it")
    return [Finding("requirements-not-read", "info", f"{path} was not read.", fix=(fix,))]
