"""Installing a lock, for `sync` and `create --lock`: its questions and its report."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfmacenv.cli.building import DEFAULT_PATH, building_words, conclude
from tfmacenv.cli.flags import MachineFlags, StackFlags
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Check, Finding, Fix
from tfmacenv.installers.log import InstallLog
from tfmacenv.lockfile.model import Lock, flag_words, lock_command, naming
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.staleness import known_bad, stale_warnings, team_matrix
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.sync import Drift, Job, awaits_validation, examine, rebuild
from tfmacenv.operations.build import FILES_OK, Finished, finish, not_validated
from tfmacenv.operations.kernel import KERNEL_PACKAGE, register_kernel
from tfmacenv.operations.python import pick_python
from tfmacenv.project.settings import Settings
from tfmacenv.target import Target

if TYPE_CHECKING:
    from tfmacenv.actions import ValidationOptions


@dataclass(frozen=True)
class SyncFlags:
    path: Path
    lock_file: Path
    machine: MachineFlags
    engine: str
    validation: ValidationOptions | None  # None for --no-verify
    yes: bool
    wheelhouse: Path | None = None
    check: bool = False
    # create's own: it replaces a venv only with --force, and then always.
    force: bool | None = None
    dry_run: bool = False
    kernel: bool = False

    def again(self, python: bool = True) -> list[str]:
        """The command that does what this one was asked to, for fixes."""
        words = [] if self.path == DEFAULT_PATH else [str(self.path)]
        if self.kernel:  # sync has no such flag
            words = ["create", *words, "--lock", str(self.lock_file), "--force", "--kernel"]
        else:
            words = ["sync", *words, *naming("--lock", self.lock_file)]
        words += ["--wheelhouse", str(self.wheelhouse)] if self.wheelhouse else []
        words += self.machine.words(python)
        return ["tfmacenv", *words, *building_words(self.engine, self.validation, self.yes)]


def create_from_lock(
    out: Output, flags: SyncFlags, stack: StackFlags, kernel: bool
) -> CommandResult:
    if stack != StackFlags():
        raise InputError(
            "--lock installs exactly what the lock holds, so it takes no stack or packages.",
            id="bad-usage",
            advice=["Give those flags to `tfmacenv lock`."],
        )
    return install_lock(out, replace(flags, kernel=kernel))


def install_lock(out: Output, flags: SyncFlags) -> CommandResult:
    lock, slot = read_lock(flags.lock_file), VenvTransaction(flags.path, out.notify)
    targets = targets_for(lock, _machine(flags))
    if flags.kernel and KERNEL_PACKAGE not in lock.versions(targets[0]):
        extras = Settings(requirements=(*lock.flags.requirements, KERNEL_PACKAGE))
        fix = lock_command(lock.path, *flag_words(extras), label="Add it")
        raise InputError(f"--kernel needs {KERNEL_PACKAGE}, which is not in the lock.", fix=[fix])
    if flags.check or flags.dry_run:
        return _report_drift(flags, slot, lock, targets)
    log, findings = InstallLog("sync"), list[Finding]()
    with ExitStack() as held:
        held.enter_context(slot.held(out.progress))
        target, drift = examine(slot, lock, targets)
        python, changed = drift.python, bool(drift.lines() or flags.force)
        options = flags.validation
        if changed or python is None:
            job = _approved_job(out, flags, slot, lock, targets, drift)
            python, findings = rebuild(job, log, out.progress)
            target = job.target
        if changed or (options and (options.require_gpu or awaits_validation(drift.record))):
            finished = finish(slot, python, team_matrix(lock), options, out.progress)
        else:
            past = "It passed before" if drift.record and drift.record.validated else "Never run"
            reason = f"{past}, and nothing changed. `tfmacenv verify` runs it."
            finished = Finished((FILES_OK, *not_validated(reason)))
    out.line(" + ".join(f"{name} {v}" for name, v in lock.stack(target).items()), bold=True)
    out.paragraph(f"for {replace(target, macos=None)}, from {lock.path}")
    if changed and not target.is_mac:
        summary = "This is not a Mac, so it gets the lock's CPU twin. Metal is not tested here."
        findings.append(Finding("cpu-twin", "info", summary))
    tensorflow = next(iter(lock.stack(target).values()))
    return conclude(
        out,
        flags.path,
        python,
        finished,
        _described(slot, lock, target, drift),
        (*findings, *stale_warnings(lock)),
        log=log.path if changed else None,
        kernel=register_kernel(python, tensorflow, log) if flags.kernel else None,
    )


def _machine(flags: SyncFlags) -> Target:
    machine, host = flags.machine.target(), MachineFlags().target()
    if (machine.os, machine.hardware) != (host.os, host.hardware):
        raise InputError(
            f"sync installs for this machine, and the flags describe another: {machine}.",
            id="bad-usage",
            advice=["bundle fetches another machine's wheels."],
        )
    waived = flags.validation and flags.validation.require_gpu is False
    return replace(machine, metal_gpu=None) if waived else machine


def _approved_job(
    out: Output,
    flags: SyncFlags,
    slot: VenvTransaction,
    lock: Lock,
    targets: list[Target],
    drift: Drift,
) -> Job:
    slot.check_replaceable()
    # A venv keeps its Python, unless another is asked for.
    minors = [drift.python.minor] if drift.python else [t.python for t in targets if t.python]
    given = slot.outside(flags.machine.interpreter or drift.python)
    base = pick_python(
        targets[0], minors, given, lambda q: out.confirm(q, flags.yes), flags.again(python=False)
    )
    target = next(target for target in targets if target.python == base.minor)
    if bad := known_bad(lock, target, team_matrix(lock)):
        raise TfmacenvError.of(bad)
    if not slot.vacant:
        _approve_replacing(out, flags, slot, drift)
    return Job(slot, lock, target, base, flags.engine, flags.wheelhouse, bool(flags.validation))


def _approve_replacing(out: Output, flags: SyncFlags, slot: VenvTransaction, drift: Drift) -> None:
    if flags.force is False:
        raise InputError(
            f"The venv {slot.shown} does not match the lock, so it is replaced only with --force.",
            id="venv-exists",
            evidence=drift.lines(),
            fix=[Fix.of(*flags.again(), label="Make it match")],
        )
    if drift.remove:
        out.paragraph(f"Not in the lock, so to be removed: {', '.join(drift.remove)}.")
    question = f"tfmacenv did not build {slot.shown}. Replace it?"
    if drift.record is None and not flags.force and not out.confirm(question, flags.yes):
        error = InputError(
            f"The venv {slot.shown} is not one of ours, so it is replaced only if you agree.",
            id="venv-exists",
            evidence=drift.lines(),
            fix=[Fix.of(*flags.again(), "--yes", label="Replace it")],
        )
        error.result = {"drift": drift.to_json()}
        raise error


def _report_drift(
    flags: SyncFlags, slot: VenvTransaction, lock: Lock, targets: list[Target]
) -> CommandResult:
    target, drift = examine(slot, lock, targets)
    lines = tuple(drift.lines())
    summary = f"{slot.shown} {'does not match' if lines else 'matches'} {lock.path}."
    checks = [Check("lock", "fail" if lines else "pass", summary).to_json()]
    result = {**_described(slot, lock, target, drift), "changed": False, "checks": checks}
    if not lines:
        return CommandResult(result, stale_warnings(lock), closing=[summary])
    fix = (Fix.of(*flags.again(), label="Make it match"),)
    finding = Finding("venv-drift", "error" if flags.check else "info", summary, lines, fix)
    return CommandResult(result, (finding, *stale_warnings(lock)), int(flags.check))


def _described(slot: VenvTransaction, lock: Lock, target: Target, drift: Drift) -> dict[str, Any]:
    return {
        "path": str(slot.path),
        "lock": os.path.abspath(lock.path),
        "target": target.to_json(),
        "python": target.to_json()["python"],
        "packages": lock.stack(target),
        "drift": drift.to_json(),
    }
