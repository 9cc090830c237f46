"""Planning the install of a lock."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.actions import Build, Bundle, Create, WriteLock, default_lock
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.machine import complete_target
from tfmacenv.lockfile.inputs import load_lock_spec, remembered_action
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.staleness import faults, stale_warnings, staleness
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.targets import keeping_pair
from tfmacenv.matrix.load import load_matrix
from tfmacenv.operations.plan import KERNEL_PACKAGE, InstallPlan
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import resolve
from tfmacenv.target import Target


def plan_named_lock(action: Build) -> InstallPlan:
    """Plan sync, or `create --lock`. They install the lock even if it is stale."""
    if isinstance(action, Create) and action.spec != Spec():
        raise InputError(
            "--lock installs exactly what the lock holds, so it takes no stack or packages.",
            id="bad-usage",
            advice=["Give those flags to `tfmacenv lock`."],
        )
    path = action.lock or default_lock()
    if action.wheelhouse and not action.wheelhouse.is_dir():
        fix = Fix(Bundle(action.wheelhouse, path), "Make it")
        raise InputError(f"The wheelhouse {action.wheelhouse} is not a folder.", fix=[fix])
    lock, machine = read_lock(path), _machine(action)
    remembered = remembered_action(lock)
    spec = remembered.spec if remembered else lock.flags
    notes = tuple(stale_warnings(lock, remembered))
    plan = InstallPlan(replace(action, lock=path), spec, machine, machine, lock=lock, notes=notes)
    plan.require_this_machine()
    targets = _targets(action, lock, machine)
    return replace(plan, target=targets[0], lock_targets=dict.fromkeys(targets))


def plan_current_lock(action: Create) -> tuple[InstallPlan | None, list[Finding]]:
    """Plan a bare create from the folder's lock, if it can be used. A finding says which."""
    path, machine = default_lock(), _machine(action)
    try:
        lock = read_lock(path)
        relock = load_lock_spec(WriteLock(path), lock, offline=True)
        if errors := [*faults(lock, load_matrix(relock.spec.matrix)), *staleness(lock, relock)]:
            raise TfmacenvError.of(*errors)
        targets = _targets(action, lock, machine)
        plans = {target: _resolution(lock, target, machine, relock.spec) for target in targets}
    except TfmacenvError as error:
        summary = f"The lock was not used. {error.cause.summary}"
        note = replace(error.cause, id="lock-not-used", severity="warning", summary=summary)
        return None, [] if error.cause.id == "foreign-lock" else [note]
    notes = tuple(stale_warnings(lock, relock))
    plan = InstallPlan(
        action, relock.spec, machine, targets[0], plans[targets[0]], lock, plans, notes
    )
    return plan, [Finding("lock-used", "info", f"Using the exact versions in {path}.")]


def _machine(action: Build) -> Target:
    machine = complete_target(action.machine)
    gpu_waived = action.validation and action.validation.require_gpu is False
    return replace(machine, metal_gpu=None) if gpu_waived else machine


def _targets(action: Build, lock: Lock, machine: Target) -> list[Target]:
    targets = targets_for(lock, machine)
    if action.kernel and KERNEL_PACKAGE not in lock.versions(targets[0]):
        more = Spec(requirements=(*lock.flags.requirements, KERNEL_PACKAGE))
        fix = Fix(WriteLock(lock.path, more), "Add it")
        raise InputError(f"--kernel needs {KERNEL_PACKAGE}, which is not in the lock.", fix=[fix])
    return targets


def _resolution(lock: Lock, target: Target, machine: Target, spec: Spec) -> Plan:
    """What the matrix knows about the locked stack, with the lock's pins in place of its own."""
    matrix = load_matrix(spec.matrix)
    plan = resolve(matrix, replace(machine, python=target.python), Create(spec=spec))
    plan = keeping_pair(matrix, plan, spec, lock.pair(target))
    return replace(plan, pins=lock.versions(target), pins_complete=True)
