"""An environment on its machine, and the fixes that doctor and verify offer for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from tfmacenv.actions import DEFAULT_VENV, Create, Pip, Sync, ValidationOptions, Verify
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import recorded_spec
from tfmacenv.errors import InputError
from tfmacenv.files import free_name
from tfmacenv.findings import Finding, Fix, Severity
from tfmacenv.linkcheck.dyld import plugins
from tfmacenv.matrix.judge import CANNOT_LOAD
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.select import Selection, fits
from tfmacenv.resolver.suggest import (
    SYSTEM_FIXES,
    alternatives,
    each_profile,
    offer,
    search,
    spec_for_fixes,
)
from tfmacenv.target import Target

THIRD_PARTY_PLUGIN = "tensorflow-metal-plugin"
# The faults that sync sees as drift from a lock, and repairs.
_DRIFT = ("missing-files", "missing-dependency", "base-python-missing", "broken-interpreter")


@dataclass
class EnvironmentContext:
    matrix: Matrix
    environment: Environment
    target: Target  # the machine that it is to run on

    def pip(
        self,
        verb: Literal["install", "uninstall"],
        *packages: object,
        label: str,
        options: tuple[str, ...] = (),
    ) -> Fix:
        """Change the environment in place."""
        python = self.environment.python
        with_uv = bool(python) and "pip" not in self.environment.versions()
        return Fix(Pip(python, verb, tuple(map(str, packages)), options, with_uv), label)

    def reinstall(self, *pins: str, label: str = "Reinstall") -> Fix:
        return self.pip("install", *pins, label=label, options=("--force-reinstall", "--no-deps"))

    def verify(self, label: str, **options: Any) -> Fix:
        """Run verify on the environment, with these ValidationOptions."""
        # A bare site-packages has no Python to name, so there the active environment is meant.
        path = self.environment.path if self.environment.python else None
        return Fix(Verify(path, ValidationOptions(**options), self.matrix.team_file), label)

    def new_venv(self, cause: str) -> tuple[Fix, ...]:
        """Build the stack that is nearest to this one. `cause` is the id of the fault."""
        environment = self.environment
        if environment.system == "Windows":
            return ()
        record = environment.record if cause in _DRIFT else None
        if record and record.command == "sync":
            return (Fix(Sync(environment.path, name_path=True), "Restore it from the lock"),)
        place = environment.path if environment.unfinished else free_name(DEFAULT_VENV)
        action = Create(place, name_path=environment.unfinished, spec=self._same_stack())
        nearest = alternatives(self.matrix, self.target, action, cause)[:1]
        fixes = [replace(fix, label=f"A new venv ({fix.label})") for fix in nearest]
        return (*fixes, *filter(None, [SYSTEM_FIXES.get(cause)]))

    def fault(
        self,
        id: str,
        summary: str,
        *evidence: str,
        severity: Severity = "error",
        fix: Iterable[Fix] = (),
    ) -> Finding:
        """A finding that offers `fix`, and then a new venv."""
        return Finding(id, severity, summary, evidence, (*fix, *self.new_venv(id)))

    def profiles(self, cpu: bool | None = None) -> Iterator[Selection]:
        """The stack of each profile that fits the machine, on any Python."""
        native = replace(self.target, arch=self.target.hardware, python=None)
        return search(self.matrix, native, each_profile(self.matrix, self.spec, cpu))

    def create_beside(self) -> Create:
        """Build a venv with the same packages, at a path that is free."""
        return Create(free_name(DEFAULT_VENV), spec=self.spec, has_flags=True)

    def switch_to(self, found: Selection, label: str) -> Fix:
        """Build another stack: in place of a venv that tfmacenv built, and beside any other."""
        in_place = Create(self.environment.path, name_path=True, force=True)
        action = in_place if self.environment.record else self.create_beside()
        return offer(found, action, replace(found.target, python=None), label)

    def fixes_for_pair(self) -> tuple[Fix, ...]:
        """Install the plugin that goes with this TensorFlow, if there is one, or a new venv."""
        pair, new_venv = self.environment.pair, self.new_venv(CANNOT_LOAD)
        found = pair and fits(self.matrix, self.target, Spec(tensorflow=str(pair.tensorflow)))
        if pair and found and found.stack.distribution == pair.distribution:
            plugin = f"{PLUGIN}=={found.stack.metal}"
            return (self.reinstall(plugin, label="The right plugin"), *new_venv)
        name = THIRD_PARTY_PLUGIN if THIRD_PARTY_PLUGIN in self.environment.versions() else PLUGIN
        return (*new_venv, self.pip("uninstall", name, label="Remove the plugin, and use the CPU"))

    @cached_property
    def spec(self) -> Spec:
        """What a new venv keeps: the packages that this one was built with, and the project's."""
        environment, flags = self.environment, Spec()
        if environment.record and environment.prefix:
            with suppress(InputError):
                flags = recorded_spec(environment.record, environment.prefix)
        return spec_for_fixes(self.matrix, flags)

    def _same_stack(self) -> Spec:
        environment, pair = self.environment, self.environment.pair
        # An Intel environment's version was the newest that it could get, and is no guide.
        if pair is None or self.target.rosetta:
            return self.spec
        on_cpu = environment.system == "macOS" and not (pair.metal or plugins(environment.tree))
        specs = each_profile(self.matrix, self.spec, cpu=True) if on_cpu else []
        profile = specs[0].profile if specs else None
        return self.spec.with_stack(profile, str(pair.tensorflow))
