"""Planning the install of a lock."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from tfmacenv.actions import Build, Bundle, Create, WriteLock, default_lock
from tfmacenv.errors import InputError, NoFitError, TfmacenvError, UsageError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.machine import complete_target
from tfmacenv.lockfile.inputs import load_folder_lock, remembered_action
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.staleness import faults, stale_warnings, staleness
from tfmacenv.lockfile.store import read_lock
from tfmacenv.lockfile.targets import locked_plan
from tfmacenv.matrix.load import load_matrix
from tfmacenv.operations.plan import KERNEL_PACKAGE, InstallPlan
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.select import fits
from tfmacenv.target import Target


def plan_named_lock(action: Build) -> InstallPlan:
    """Plan sync, or `create --lock`. They install the lock even if it is stale."""
    if isinstance(action, Create) and action.spec != Spec():
        raise UsageError(
            "--lock installs exactly what the lock holds, so it takes no stack or packages.",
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
    targets = _targets(plan.action, lock, machine, spec)
    return replace(plan, target=targets[0], lock_targets=dict.fromkeys(targets))


def plan_current_lock(action: Create) -> tuple[InstallPlan | None, Spec, list[Finding]]:
    """Plan a bare create from the folder's lock. A finding says whether it was used.

    If its pins cannot be used, there is no plan, and the flags that it remembers are returned.
    """
    flags = Spec()
    try:
        if not (found := load_folder_lock()):
            return None, flags, []
        lock, relock = found
        flags = relock.spec.flags()
        plan = _plan_lock(action, lock, relock)
    except TfmacenvError as error:
        summary = f"The lock's versions were not used. {error.cause.summary}"
        note = replace(error.cause, id="lock-not-used", severity="warning", summary=summary)
        return None, flags, [note]
    note = Finding("lock-used", "info", f"Using the exact versions in {relock.path}.")
    return plan, flags, [note]


def _plan_lock(action: Create, lock: Lock, relock: WriteLock) -> InstallPlan:
    """Raise unless the lock is current and covers the machine."""
    spec, machine = relock.spec, _machine(action)
    if errors := [*faults(lock, load_matrix(spec.matrix)), *staleness(lock, relock)]:
        raise TfmacenvError.of(*errors)
    targets = _targets(action, lock, machine, spec)
    plans = {target: _resolution(lock, target, machine, spec) for target in targets}
    notes = tuple(stale_warnings(lock, relock))
    return InstallPlan(action, spec, machine, targets[0], plans[targets[0]], lock, plans, notes)


def _machine(action: Build) -> Target:
    machine = complete_target(action.machine)
    gpu_waived = action.validation and action.validation.require_gpu is False
    return replace(machine, metal_gpu=None) if gpu_waived else machine


def _targets(action: Build, lock: Lock, machine: Target, spec: Spec) -> list[Target]:
    try:
        targets = targets_for(lock, machine)
    except NoFitError as error:
        raise _offering_locked_python(error, action, lock, machine, spec) from None
    if action.kernel and KERNEL_PACKAGE not in lock.versions(targets[0]):
        more = Spec(requirements=(*lock.flags.requirements, KERNEL_PACKAGE))
        fix = Fix(WriteLock(lock.path, more), "Add it")
        raise InputError(f"--kernel needs {KERNEL_PACKAGE}, which is not in the lock.", fix=[fix])
    return targets


def _offering_locked_python(
    error: NoFitError, action: Build, lock: Lock, machine: Target, spec: Spec
) -> NoFitError:
    """If only the Python is not covered, offer the lock's. Offer to add it only if it fits."""
    with suppress(TfmacenvError):
        python = targets_for(lock, replace(machine, python=None))[0].python
        use = Fix(action.on_python(python), "Build on the lock's Python")
        error = error.amended(fix=(*error.cause.fix, use))
        if not fits(load_matrix(spec.matrix), machine, spec):
            error = error.amended(fix=(use,), advice=())
    return error


def _resolution(lock: Lock, target: Target, machine: Target, spec: Spec) -> Plan:
    """What the matrix knows about the locked stack, with the lock's pins in place of its own."""
    matrix = load_matrix(spec.matrix)
    plan = locked_plan(matrix, lock, replace(machine, python=target.python), spec)
    return replace(plan, pins=lock.versions(target), pins_complete=True)
