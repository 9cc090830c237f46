"""add and remove, as one flow: edit the request, update the lock, change the venv."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tfmacenv.actions import DEFAULT_VENV, Create, Edit, Repair, WriteLock
from tfmacenv.change import Change
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.journal import Journal
from tfmacenv.environments.locate import locate
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Finding, Fix, Reporter, Validation
from tfmacenv.fit.changes import Changes, build_question
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.lockfile.compare import changes
from tfmacenv.lockfile.cures import with_cures
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.store import write_lock
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Companion
from tfmacenv.matrix.pair import parse_version
from tfmacenv.operations.edit_offers import needed_builds, with_edit_offers
from tfmacenv.operations.edit_venv import VenvEditor, rebuilds
from tfmacenv.operations.in_place import about
from tfmacenv.operations.lock import LockResult
from tfmacenv.operations.request import Edited, Request
from tfmacenv.project.spec import Spec


class EditResult(NamedTuple):
    path: Path | None  # the venv, if there is one
    changes: Sequence[Change]  # to the venv, or with none to the lock
    files: Sequence[Path]  # all that were rewritten outside the venv
    lock: LockResult | None = None
    checks: Validation = Validation()
    findings: Sequence[Finding] = ()
    log: Path | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path and os.path.realpath(self.path),
            "changed": bool(self.changes or self.files),
            "changes": [change.to_json() for change in self.changes],
            "files": [os.path.abspath(path) for path in self.files],
            "lock": self.lock and self.lock.to_json(),
            "log": self.log,
            **self.checks.to_json(),
        }


def edit(action: Edit, ui: Reporter) -> EditResult:
    """Change the project's file, its lock and its venv together, or none of them."""
    venv = VenvTransaction(action.path, ui.notify)
    venv.recover(ui.progress)
    try:
        with venv.locked(ui.progress):
            installed = _our_venv(action, venv)
            in_place = installed and not rebuilds(action, installed)
            with Journal(venv.path if in_place else Path()).change(
                ui.progress, ui.notify
            ) as journal:
                return _Editor(action, ui, installed, journal).run(venv)
    except TfmacenvError as error:
        names = needed_builds(error, action)
        if not (names and ui.confirm(build_question(names), action.yes)):
            raise
    return edit(replace(action, settings=Changes((*names,)).to_spec(action.settings)), ui)


def _our_venv(action: Edit, venv: VenvTransaction) -> Environment | None:
    if venv.vacant and action.path == DEFAULT_VENV:
        return None
    found = locate(action.path)
    if found.record is None or os.path.realpath(found.path) != str(venv.path):
        raise InputError(
            f"{action.path} is not a venv that tfmacenv built, so it has no request to edit.",
            id="not-a-venv",
            advice=["Use pip there. If that breaks TensorFlow, `tfmacenv repair` mends it."],
        )
    if found.interpreter is None:
        raise InputError(
            f"The Python of {action.path} no longer runs.",
            id="broken-interpreter",
            fix=[Fix(Repair(action.path), "Find out what to do")],
        )
    return found


class _Editor:
    def __init__(
        self, action: Edit, ui: Reporter, installed: Environment | None, journal: Journal
    ) -> None:
        self._action, self._ui, self._installed, self._journal = action, ui, installed, journal
        self._request = Request(action, installed)
        self._lock = self._request.lock
        self._lock_findings: list[Finding] = []

    def run(self, venv: VenvTransaction) -> EditResult:
        edited = self._request.edit(self._journal.files)
        specs = self._request.specs()
        python = self._installed and self._installed.python_version
        current = specs[0]
        try:
            if self._lock:
                self._relock(())
            current = specs[-1]
            return self._finish(edited, current, venv)
        except TfmacenvError as error:
            cause = self._explained(error, current)
            cause = with_edit_offers(cause, self._action, current, python or None)
            raise cause.amended(advice=(*cause.cause.advice, "Nothing was changed.")) from None

    def _explained(self, error: TfmacenvError, spec: Spec) -> TfmacenvError:
        if not isinstance(error, InstallerFailed):
            return error
        from tfmacenv.diagnose.installer_failure import explain_failure  # slow to import

        return explain_failure(error, load_matrix(spec.matrix), Create(spec=spec, has_flags=True))

    def _finish(self, edited: Edited, spec: Spec, venv: VenvTransaction) -> EditResult:
        result = EditResult(None, (), (), findings=edited.notes)
        if self._installed:
            followed = self._lock if self._request.follows_lock else None
            spec = replace(spec, cures=followed.cures) if followed else spec
            editor = VenvEditor(self._action, self._installed, self._ui, spec, followed)
            edited = edited._replace(lock=self._lock)
            changes, checks, findings = editor.run(edited, self._journal, self._relock, venv)
            findings = (*findings, *edited.notes)
            result = EditResult(
                self._action.path, changes, (), None, checks, findings, editor.log.path
            )
        elif not self._lock:
            self._resolve_alone(spec)
        return self._with_lock(result._replace(files=self._request.edited))

    def _with_lock(self, result: EditResult) -> EditResult:
        previous, lock = self._request.lock, self._lock
        if not (previous and lock):
            return result
        written = lock is not previous and write_lock(lock, self._journal.files.write)
        moved, notes = changes(previous, lock), self._lock_findings
        notes = about(notes, moved) if previous.packages.keys() == lock.packages.keys() else notes
        told = {finding.summary for finding in result.findings}
        notes = [note for note in notes if not any(note.summary.endswith(text) for text in told)]
        return result._replace(
            changes=result.changes if self._installed else moved,
            files=(*result.files, lock.path) if written else result.files,
            lock=LockResult(lock, notes, written, moved),
            findings=(*result.findings, *notes),
        )

    def _relock(self, cures: Sequence[Companion]) -> Lock | None:
        """Make the lock for the edited request, with these cures too. It is written last."""
        from tfmacenv.lockfile.make import LockMaker  # slow to import

        if (previous := self._lock) is None:
            return None
        spec = replace(
            self._request.specs()[0], cures=tuple(dict.fromkeys((*previous.cures, *cures)))
        )
        action = with_cures(WriteLock(previous.path, spec, engine=self._action.engine), previous)
        versions = self._installed.versions() if self._installed else {}
        installed = {name: version for name, version in versions.items() if parse_version(version)}
        matrix, progress = load_matrix(spec.matrix), self._ui.progress
        maker = LockMaker(action, previous.format, previous, matrix, progress, True, installed)
        self._lock, self._lock_findings = maker.make()
        return self._lock

    def _resolve_alone(self, spec: Spec) -> None:
        """With no venv and no lock, see that the project's packages still fit some stack."""
        from tfmacenv.operations.build import preview  # slow to import

        preview(Create(self._action.path, engine=self._action.engine, spec=spec.flags()), self._ui)
