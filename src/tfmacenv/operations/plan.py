"""The first step of create and sync, and all of resolve: what is to be installed. Offline."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from tfmacenv.actions import Build, Create, folder_has_lock
from tfmacenv.errors import InputError, NoFitError, TfmacenvError, UsageError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host.machine import complete_target, host_target
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import Pair
from tfmacenv.operations.unread import unread_notes
from tfmacenv.project.load import load_spec, overridden_settings
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import fitting_pythons
from tfmacenv.target import Minor, PartialTarget, Target

if TYPE_CHECKING:
    from tfmacenv.host.interpreter import Interpreter
    from tfmacenv.installers.solve import Solution
    from tfmacenv.lockfile.model import Lock

KERNEL_PACKAGE = "ipykernel"
# Tries the offers of a refusal against the user's packages. The action's Spec is loaded.
Review = Callable[[NoFitError, Create], NoFitError]


@dataclass(frozen=True)
class InstallPlan:
    """What a venv should hold.

    sync and `create --lock` have a `lock`, whose exact packages are installed. Any other create
    has a `resolution`, the resolver's choice. A bare create beside a current lock has both.
    """

    action: Build  # with its Spec loaded
    spec: Spec  # for a lock, the one that it was made from, as far as that can be read
    machine: Target  # has a Python only if the user named one
    target: Target
    resolution: Plan | None = None
    lock: Lock | None = None
    # The lock's targets that the machine can install, each with its resolution.
    lock_targets: Mapping[Target, Plan | None] = field(default_factory=dict)
    notes: tuple[Finding, ...] = ()
    sources: tuple[Finding, ...] = ()  # which project file and lock were used, or why not
    base: Interpreter | None = None  # the Python to build on, once it is chosen
    solution: Solution | None = None  # the exact packages, once the user's have been resolved

    @cached_property
    def matrix(self) -> Matrix:
        try:
            return load_matrix(self.spec.matrix)
        except InputError:  # a lock may be copied without the team's matrix
            return load_matrix()

    @property
    def needs_solving(self) -> bool:
        """Whether the user's packages have yet to be resolved against the index."""
        unlocked = self.resolution if not (self.lock or self.solution) else None
        return bool(unlocked and unlocked.has_user_requirements)

    @property
    def pair(self) -> Pair | None:
        if self.lock:
            return self.lock.pair(self.target)
        return self.resolution.pair if self.resolution else None

    @cached_property
    def pythons(self) -> list[Minor]:
        """The versions of Python that it can be installed on."""
        if self.lock:
            return [target.python for target in self.lock_targets if target.python]
        named = self.machine.python
        return [named] if named else fitting_pythons(self.matrix, self.machine, self.spec)

    def on_python(self, python: Minor) -> InstallPlan:
        """The plan for one of `pythons`."""
        if self.lock:
            target = next(target for target in self.lock_targets if target.python == python)
            return replace(self, target=target, resolution=self.lock_targets[target])
        target = replace(self.machine, python=python)
        if self.resolution and self.resolution.target == target:
            return self
        resolution = resolve(self.matrix, target, Create(spec=self.spec))
        # The reason for a stack that is not the default is known only where it was chosen.
        earlier = self.resolution.findings if self.resolution else ()
        why = [note for note in earlier if note.id == "stack-chosen"]
        resolution = replace(resolution, findings=(*why, *resolution.findings))
        return replace(self, target=target, resolution=resolution)

    @property
    def is_for_this_machine(self) -> bool:
        if self.resolution and not self.action.machine.describes_a_mac:
            return True
        asked, host = self.machine, host_target()
        other_macos = asked.macos and host.macos and asked.macos[0] != host.macos[0]
        # For sync, --macos only chooses among the lock's targets.
        same_kind = (asked.os, asked.hardware) == (host.os, host.hardware)
        return same_kind and not (other_macos and self.resolution)

    def require_this_machine(self) -> None:
        if not self.is_for_this_machine:
            raise UsageError(
                f"A venv is built for this machine, and the flags describe {self.machine}.",
                advice=["For that Mac, use resolve, lock or bundle."],
                fix=[Fix(replace(self.action, machine=PartialTarget()), "Build for this machine")],
            )


def plan_install(action: Build, review: Review | None = None) -> InstallPlan:
    """Load the action's inputs, and plan for the newest Python that fits."""
    if not isinstance(action, Create) or action.lock:
        from tfmacenv.operations.plan_lock import plan_named_lock  # resolve does without it

        return plan_named_lock(action)
    flags, sources = action.spec, list[Finding]()
    if flags == Spec() and folder_has_lock():
        from tfmacenv.operations.plan_lock import plan_current_lock

        plan, flags, sources = plan_current_lock(action)
        if plan:
            return replace(plan, sources=(*_project_note(plan.spec, action), *sources))
    with noting(sources):
        spec = load_spec(flags)
    sources = [*_project_note(spec, action), *sources]
    with noting(sources), _preferring_lock(sources, spec):
        plan = _plan_spec(replace(action, spec=spec, has_flags=action.spec != Spec()), review)
    return replace(plan, sources=tuple(sources))


@contextmanager
def noting(sources: Sequence[Finding]) -> Iterator[None]:
    """Add to an error the notes on where the request came from. They may be its cause."""
    try:
        yield
    except TfmacenvError as error:
        raise error.amended(*sources) from error.__cause__


@contextmanager
def _preferring_lock(sources: Sequence[Finding], spec: Spec) -> Iterator[None]:
    """If the lock works on another Python, offer that in place of the same spec without pins."""
    try:
        yield
    except NoFitError as error:
        locked = [fix for note in sources for fix in note.fix if isinstance(fix.action, Create)]
        if not locked:
            raise
        others = (fix for fix in error.cause.fix if getattr(fix.action, "spec", None) != spec)
        raise error.amended(fix=(*locked, *others)) from None


def _plan_spec(action: Create, review: Review | None) -> InstallPlan:
    spec, machine = action.spec, complete_target(action.machine)
    if action.kernel:
        spec = spec.with_requirement(Requirement(KERNEL_PACKAGE))
    action, machine = replace(action, spec=spec), named_machine(spec, machine)
    try:
        plan = resolve(load_matrix(spec.matrix), machine, action)
    except NoFitError as error:
        raise (review(error, action) if review and spec.has_packages else error) from None
    return InstallPlan(action, plan.spec, machine, plan.target, plan, notes=spec.parsed.notes)


def named_machine(spec: Spec, machine: Target) -> Target:
    """The machine with the spec's Python, if the flags name none and the spec exactly one."""
    if machine.python is None and len(spec.named_pythons) == 1:
        return replace(machine, python=spec.named_pythons[0])
    return machine


def _project_note(spec: Spec, action: Create) -> list[Finding]:
    if not spec.project:
        return []
    python = action.machine.python
    if python and python not in spec.pythons:
        spec = replace(spec, pythons=(python,))
    names = ", ".join(overridden_settings(spec))
    summary = f"Using the settings in {spec.project_file}{names and f', except {names}'}."
    return [Finding("project-file-used", "info", summary)]


def input_notes(plan: InstallPlan, built: bool) -> list[Finding]:
    """The notes on what was read, and an offer of -r for a requirements file that was not.

    If the venv is `built`, that offer has to replace it.
    """
    notes = [*plan.sources, *plan.notes]
    if plan.lock or not isinstance(action := plan.action.native, Create):
        return notes
    return [*notes, *unread_notes(replace(action, force=action.force or built))]
