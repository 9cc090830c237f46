"""lock and lock --check."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tfmacenv.actions import LOCK_NAMES, Edit, LockFormat, WriteLock, default_lock
from tfmacenv.change import Change
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Check, Finding, Fix, Reporter, any_failed
from tfmacenv.lockfile.compare import changes
from tfmacenv.lockfile.inputs import load_lock_spec
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.staleness import faults, staleness, stored_values
from tfmacenv.lockfile.store import format_of, read_lock, write_lock
from tfmacenv.matrix.load import load_matrix
from tfmacenv.operations.unread import unread_notes
from tfmacenv.outputs import has_content, require_writable
from tfmacenv.project.line import one_package_lines
from tfmacenv.project.load import overridden_settings
from tfmacenv.project.spec import Spec
from tfmacenv.redact import redact
from tfmacenv.units import join_names


class LockResult(NamedTuple):
    lock: Lock
    findings: Sequence[Finding]
    changed: bool = False
    changes: Sequence[Change] = ()
    stale: bool | None = None  # None unless the lock was only checked
    checks: Sequence[Check] = ()  # those of --verify

    def to_json(self) -> dict[str, Any]:
        lock = self.lock
        targets = [lock.describe(target) for target in lock.packages]
        result: dict[str, Any] = {
            "path": os.path.abspath(lock.path),
            "format": lock.format,
            "targets": targets,
        }
        if self.checks:
            result["checks"] = [check.to_json() for check in self.checks]
        if self.stale is not None:
            return {**result, "stale": self.stale, "checksum": lock.checksum}
        return {**result, "changed": self.changed, "changes": [c.to_json() for c in self.changes]}


def update_lock(action: WriteLock, ui: Reporter, convert: bool = False) -> LockResult:
    """Write the lock. With `convert`, a new file starts from the lock in the other format."""
    # --check does without these, and they are slow to import.
    from tfmacenv.environments.journal import Journal
    from tfmacenv.environments.locate import default_path
    from tfmacenv.lockfile.cures import with_cures
    from tfmacenv.lockfile.destination import check_destination

    path = action.path
    require_writable(path)
    for root in filter(None, (Path(), default_path())):  # a killed add may have edited the inputs
        Journal(root).recover(ui.progress)
    previous, unread = _previous(path)
    format = action.format or (previous.format if previous else format_of(path))
    if convert and not path.exists():
        previous, _ = _previous(default_lock())
    action = with_cures(load_lock_spec(action, previous), previous)
    check_destination(action, format, unread)
    notes = [*action.spec.parsed.notes, *_overridden(action.spec), *_dropped(action, previous)]
    try:
        lock, findings, checks = _make(action, format, previous, ui)
    except TfmacenvError as error:
        # A requirement that was left out may be the very cause.
        raise error.amended(*(note for note in notes if note.severity == "warning")) from None
    if format == "pylock" and not re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name):
        summary = "Other tools install a lock only if it is named pylock.toml or pylock.NAME.toml."
        findings.append(Finding("lock-name", "info", summary))
    if any_failed(checks):
        return LockResult(lock, [*findings, *notes], checks=checks)
    changed = lock is not previous and write_lock(lock)
    moved = changes(previous, lock) if previous else []
    return LockResult(
        lock, [*findings, *notes, *unread_notes(action)], changed, moved, checks=checks
    )


def _make(
    action: WriteLock, format: LockFormat, previous: Lock | None, ui: Reporter
) -> tuple[Lock, list[Finding], list[Check]]:
    from tfmacenv.fit.changes import Changes, build_question  # slow to import
    from tfmacenv.lockfile.fit_team import BuildsNeeded
    from tfmacenv.lockfile.make import LockMaker

    maker = LockMaker(action, format, previous, load_matrix(action.spec.matrix), ui.progress)
    try:
        lock, findings = maker.make()
    except BuildsNeeded as error:
        if not (error.names and ui.confirm(build_question(error.names), False)):
            raise
        action = replace(action, spec=Changes(error.names).to_spec(action.spec))
        return _make(action, format, previous, ui)
    if not action.verify:
        return lock, findings, []
    from tfmacenv.operations.prove_lock import prove_lock

    lock, findings, check = prove_lock(maker, lock, findings, ui)
    return lock, findings, [check]


def check_lock(action: WriteLock) -> LockResult:
    """Check that the lock is current and holds nothing known to fail. Offline."""
    try:
        lock = read_lock(action.path)
    except InputError as error:
        if action.path.exists():
            raise
        raise TfmacenvError.of(error.amended(fix=(Fix(action, "Make it"),)).cause) from None
    action = load_lock_spec(action, lock, offline=True)
    stale = staleness(lock, action)
    errors = [*faults(lock, load_matrix(action.spec.matrix)), *stale]
    return LockResult(lock, errors or stored_values(lock, action.spec), stale=bool(stale))


def _previous(path: Path) -> tuple[Lock | None, InputError | None]:
    """The lock that is there, or else the reason why the file there cannot be read as one."""
    try:
        return (read_lock(path) if has_content(path) else None), None
    except InputError as error:
        return None, error


def _overridden(spec: Spec) -> list[Finding]:
    names = ", ".join(overridden_settings(spec))
    summary = f"Flags override {names} in {spec.project_file}, for this run only."
    advice = ("Change the file too, or `tfmacenv lock --check` will find the lock stale.",)
    return [Finding("settings-overridden", "warning", summary, advice=advice)] if names else []


def _dropped(action: WriteLock, previous: Lock | None) -> list[Finding]:
    """A warning that --with has replaced the packages which the lock remembered."""
    if previous is None or action.forget:
        return []
    before = previous.flags.requirements
    kept = {line.key for line in one_package_lines(action.spec.requirements, Path())}
    lost = [line.text for line in one_package_lines(before, Path()) if line.key not in kept]
    if not lost:
        return []
    lost = [*map(redact, lost)]
    summary = f"--with replaces the lock's packages, so {join_names(lost, len(lost))} "
    summary += f"{'were' if lost[1:] else 'was'} dropped."
    lock = action.path if action.path not in LOCK_NAMES.values() else None
    fix = Fix(Edit("add", tuple(lost), lock=lock), "`add` keeps the others. To get these back")
    return [Finding("requirement-dropped", "warning", summary, fix=(fix,))]
