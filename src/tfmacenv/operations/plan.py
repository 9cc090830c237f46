"""The first step of create and sync: what is to be installed, and on which Python."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement

from tfmacenv.actions import Build, Bundle, Create, WriteLock
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError, NoFitError
from tfmacenv.findings import Finding, Fix, Reporter
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import complete_target, host_target
from tfmacenv.host.pythons import python_at
from tfmacenv.installers.python import pick_python
from tfmacenv.lockfile.inputs import remembered_action
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.staleness import stale_warnings
from tfmacenv.lockfile.store import default_lock, read_lock
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import Pair
from tfmacenv.project.load import load_spec
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import fitting_pythons
from tfmacenv.target import Minor, PartialTarget, Target

KERNEL_PACKAGE = "ipykernel"


@dataclass(frozen=True)
class InstallPlan:
    """What a venv should hold: the resolver's choice, or the exact packages of a lock."""

    action: Build  # with its Spec loaded
    spec: Spec  # for a lock, the one that it was made from, as far as that can be read
    machine: Target  # has a Python only if the user named one
    target: Target
    resolution: Plan | None = None
    lock: Lock | None = None
    notes: tuple[Finding, ...] = ()
    base: Interpreter | None = None  # the Python to build on, once it is chosen

    @cached_property
    def matrix(self) -> Matrix:
        try:
            return load_matrix(self.spec.matrix)
        except InputError:  # a lock may be copied without the team's matrix
            return load_matrix()

    @property
    def pair(self) -> Pair | None:
        if self.lock:
            return self.lock.pair(self.target)
        return self.resolution.pair if self.resolution else None

    @property
    def pythons(self) -> list[Minor]:
        """The versions of Python that it can be installed on."""
        if self.lock:
            return [t.python for t in targets_for(self.lock, self.machine) if t.python]
        named = self.machine.python
        return [named] if named else fitting_pythons(self.matrix, self.machine, self.spec)

    @property
    def is_for_this_machine(self) -> bool:
        if not self.action.machine.describes_a_mac and self.lock is None:
            return True
        asked, host = self.machine, host_target()
        # A lock serves a range of macOS versions, so there the version only picks its target.
        other_macos = asked.macos and host.macos and asked.macos[0] != host.macos[0]
        same_kind = (asked.os, asked.hardware) == (host.os, host.hardware)
        return same_kind and not (other_macos and self.resolution)

    def on_python(self, python: Minor) -> InstallPlan:
        machine = replace(self.machine, python=python)
        plan = replace(self, target=targets_for(self.lock, machine)[0] if self.lock else machine)
        if isinstance(self.action, Create) and self.resolution:
            plan = replace(plan, resolution=resolve(self.matrix, machine, self.action))
        return plan


def plan_install(action: Build) -> InstallPlan:
    """Load the action's inputs, and plan for the newest Python that fits. Offline."""
    if isinstance(action, Create) and not action.lock:
        return _from_spec(action)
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
    return _from_lock(replace(action, lock=path), read_lock(path))


def _from_spec(action: Create) -> InstallPlan:
    spec = load_spec(action.spec, folders=())
    if action.kernel:
        spec = spec.with_requirement(Requirement(KERNEL_PACKAGE))
    action, machine = replace(action, spec=spec), complete_target(action.machine)
    if machine.python is None and len(spec.named_pythons) == 1:
        machine = replace(machine, python=spec.named_pythons[0])
    resolution = resolve(load_matrix(spec.matrix), machine, action)
    return InstallPlan(
        action, spec, machine, resolution.target, resolution, notes=spec.parsed.notes
    )


def _from_lock(action: Build, lock: Lock) -> InstallPlan:
    machine, remembered = complete_target(action.machine), remembered_action(lock)
    if action.validation and action.validation.require_gpu is False:
        machine = replace(machine, metal_gpu=None)
    spec = remembered.spec if remembered else Spec()
    notes = tuple(stale_warnings(lock, remembered))
    plan = InstallPlan(action, spec, machine, machine, lock=lock, notes=notes)
    require_this_machine(plan)
    target = targets_for(lock, machine)[0]
    if action.kernel and KERNEL_PACKAGE not in lock.versions(target):
        more = Spec(requirements=(*lock.flags.requirements, KERNEL_PACKAGE))
        fix = Fix(WriteLock(lock.path, more), "Add it")
        raise InputError(f"--kernel needs {KERNEL_PACKAGE}, which is not in the lock.", fix=[fix])
    return replace(plan, target=target)


def require_this_machine(plan: InstallPlan) -> None:
    if not plan.is_for_this_machine:
        raise InputError(
            f"A venv is built for this machine, and the flags describe another: {plan.machine}.",
            id="bad-usage",
            advice=["For that Mac, resolve shows the choice, lock pins it and bundle fetches it."],
            fix=[Fix(replace(plan.action, machine=PartialTarget()), "Build for this machine")],
        )


def keep_python(plan: InstallPlan, installed: Environment | None) -> InstallPlan | None:
    """The plan on the Python of the venv that is there, if it fits that one."""
    if installed is None or (plan.action.force and plan.resolution):
        return None
    own = installed.interpreter
    if own is None or own.arch != plan.machine.arch or own.minor not in plan.pythons:
        return None
    return replace(plan.on_python(own.minor), base=own if plan.lock else None)


def choose_python(
    plan: InstallPlan, keep: bool, venv: VenvTransaction, ui: Reporter | None
) -> InstallPlan:
    """Find the interpreter to build on: the one given, the venv's own, or the newest that fits.

    `keep` holds it to the plan's version. With no `ui`, no download is offered.
    """
    action, path = plan.action, plan.action.machine.interpreter
    minors = [plan.target.python] if keep and plan.target.python else plan.pythons
    base = venv.outside(python_at(str(path)) if path else plan.base)
    if base and not base.standard:
        raise NoFitError(
            f"{base.path} is not a standard CPython, and TensorFlow has wheels for no other.",
            id="python-not-found",
            fix=[Fix(action.on_python(max(minors)))],
        )
    base = base or pick_python(
        plan.machine, minors, action, lambda text: bool(ui and ui.confirm(text, action.yes))
    )
    return replace(plan.on_python(base.minor), base=base)
