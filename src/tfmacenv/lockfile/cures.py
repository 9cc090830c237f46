"""Which cures a lock repeats: its own, and those that create found for the same packages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from tfmacenv.actions import WriteLock
from tfmacenv.environments.locate import default_path
from tfmacenv.environments.record import RECORD, readable_record, recorded_cures
from tfmacenv.lockfile.model import Lock
from tfmacenv.matrix.model import Companion
from tfmacenv.project.spec import Spec


def with_cures(action: WriteLock, previous: Lock | None) -> WriteLock:
    """The action, whose Spec is loaded, with the cures that are to apply."""
    spec = action.spec
    # --upgrade alone keeps them, since nothing would test the new versions.
    if action.forget or (action.upgrade and action.verify):
        return replace(action, spec=replace(spec, cures=()))
    freed = {canonicalize_name(line.name) for line in action.upgrade_packages}
    cures = (
        rule._replace(holds=tuple(hold for hold in rule.holds if hold.name not in freed))
        for rule in dict.fromkeys((*spec.cures, *_from_venv(spec, previous)))
        if not (rule.fails and rule.package in freed)
    )
    return replace(action, spec=replace(spec, cures=tuple(r for r in cures if r.has_effect)))


def _from_venv(spec: Spec, previous: Lock | None) -> Iterator[Companion]:
    """The cures of .venv or the active venv, if it was created with some of the same packages."""
    path = default_path() if spec.has_packages else None
    record = path and readable_record(path)
    if not (path and record and record.command == "create"):
        return
    names = {canonicalize_name(line.name) for line in spec.parsed.requirements}
    if spec.parsed.local or not names.isdisjoint(record.requested):
        # A lock that was written after the venv has had its say on its own packages.
        later = previous and previous.path.stat().st_mtime > (path / RECORD).stat().st_mtime
        settled = previous.names if previous and later else ()
        yield from (rule for rule in recorded_cures(record, spec) if rule.package not in settled)
