"""Commands as values. The command line makes one, an operation runs it, and a Fix offers one.

A fix is usually the user's own action with one thing changed, so it keeps their other flags.
"""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar, Union

from packaging.requirements import Requirement

from tfmacenv.arguments import as_flags
from tfmacenv.project.spec import Spec
from tfmacenv.target import Arch, Minor, PartialTarget
from tfmacenv.variables import portable

DEFAULT_VENV = Path(".venv")
DEFAULT_LOCK = Path("pylock.toml")
DEFAULT_ENGINE = "uv"
DEFAULT_LEAK_SECONDS = 30

LockFormat = Literal["pylock", "requirements"]
LOCK_NAMES: dict[LockFormat, Path] = {
    "pylock": DEFAULT_LOCK,
    "requirements": Path("requirements-lock.txt"),  # not requirements.txt, which is often an input
}
_B = TypeVar("_B", bound="Build")


class Command(ABC):
    @abstractmethod
    def argv(self) -> list[str]:
        """The command line, as words."""

    @property
    def command(self) -> str:
        return shlex.join(self.argv())


@dataclass(frozen=True)
class ValidationOptions:
    require_gpu: bool | None = None  # None: on a Mac that has the plugin installed
    leak_seconds: float = DEFAULT_LEAK_SECONDS
    fix: bool = False  # install a guard if one is needed

    def args(self) -> list[str]:
        seconds = _unless(f"{self.leak_seconds:g}", f"{DEFAULT_LEAK_SECONDS}")
        gpu = self.require_gpu
        return as_flags(require_gpu=gpu, no_require_gpu=gpu is False, leak_seconds=seconds)


@dataclass(frozen=True)
class Build(Command):
    """What create and sync have in common."""

    path: Path = DEFAULT_VENV
    machine: PartialTarget = field(default_factory=PartialTarget)
    lock: Path | None = None
    engine: str = DEFAULT_ENGINE
    validation: ValidationOptions | None = ValidationOptions(fix=True)  # None for --no-verify
    yes: bool = False
    force: bool = False  # create only
    kernel: bool = False  # create only
    wheelhouse: Path | None = None  # sync only
    name_path: bool = False  # write the path out even if it is the default

    def on_python(self: _B, python: Minor | None, arch: Arch | None = None) -> _B:
        """The same action on another Python, for the machine that runs it."""
        return replace(self, machine=PartialTarget(python=python, arch=arch))

    def _argv(self, name: str, *choice: str) -> list[str]:
        named = self.name_path or self.path != DEFAULT_VENV
        words = ["tfmacenv", name, *([_positional(self.path)] if named else []), *choice]
        words += as_flags(wheelhouse=self.wheelhouse, force=self.force, kernel=self.kernel)
        words += as_flags(engine=_unless(self.engine, DEFAULT_ENGINE))
        words += self.validation.args() if self.validation else ["--no-verify"]
        return words + as_flags(yes=self.yes)


@dataclass(frozen=True)
class Create(Build):
    spec: Spec = field(default_factory=Spec)
    has_flags: bool = False  # the user gave some, and so does not get the folder's lock

    def argv(self) -> list[str]:
        spec, flags = self.spec, self.spec.flags()
        if self.has_flags and flags == Spec():  # they only repeat the project file
            flags = Spec(spec.profile, spec.tensorflow, spec.metal, spec.matrix)
        stack = Spec(flags.profile, flags.tensorflow, flags.metal)
        rest = replace(flags.with_stack(), platforms=(), pythons=(), macos=None)
        choice = [*as_flags(lock=self.lock), *stack.args(), *self.machine.args(), *rest.args()]
        return self._argv("create", *choice)


class Sync(Build):
    def argv(self) -> list[str]:
        lock = as_flags(lock=_unless(self.lock, DEFAULT_LOCK))
        return self._argv("sync", *lock, *self.machine.args())


@dataclass(frozen=True)
class WriteLock(Command):
    path: Path = DEFAULT_LOCK
    spec: Spec = field(default_factory=Spec)
    format: LockFormat | None = None
    upgrade: bool = False
    upgrade_packages: tuple[Requirement, ...] = ()  # a version limit on one holds for this run
    forget: bool = False
    force: bool = False
    engine: str = DEFAULT_ENGINE

    def on_python(self, python: Minor | None, arch: Arch | None = None) -> WriteLock:
        return replace(self, spec=replace(self.spec, pythons=(python,) if python else ()))

    def argv(self) -> list[str]:
        flags = self.spec.flags()
        words = ["tfmacenv", "lock", *as_flags(o=_unless(self.path, DEFAULT_LOCK))]
        words += replace(flags, requirements=tuple(map(portable, flags.requirements))).args()
        words += as_flags(upgrade=self.upgrade, forget=self.forget)
        words += as_flags(upgrade_package=[*self.upgrade_packages], format=self.format)
        return words + as_flags(force=self.force, engine=_unless(self.engine, DEFAULT_ENGINE))


@dataclass(frozen=True)
class Bundle(Command):
    folder: Path
    lock: Path = DEFAULT_LOCK

    def argv(self) -> list[str]:
        lock = as_flags(lock=_unless(self.lock, DEFAULT_LOCK))
        return ["tfmacenv", "bundle", _positional(self.folder), *lock]


@dataclass(frozen=True)
class Verify(Command):
    path: Path | None = None
    options: ValidationOptions = field(default_factory=ValidationOptions)
    matrix: Path | None = None
    report: Path | None = None
    remove_guards: bool = False

    def argv(self) -> list[str]:
        words = ["tfmacenv", "verify", *([_positional(self.path)] if self.path else [])]
        words += as_flags(fix=self.options.fix, remove_guards=self.remove_guards)
        return [*words, *self.options.args(), *as_flags(matrix=self.matrix, report=self.report)]


@dataclass(frozen=True)
class Doctor(Command):
    path: Path
    matrix: Path | None = None

    def argv(self) -> list[str]:
        return ["tfmacenv", "doctor", _positional(self.path), *as_flags(matrix=self.matrix)]


@dataclass(frozen=True)
class Pip(Command):
    """Install or uninstall packages in an environment, in place."""

    python: Path | None  # None for the one on PATH
    verb: Literal["install", "uninstall"]
    packages: tuple[str, ...]
    options: tuple[str, ...] = ()
    with_uv: bool = False  # for an environment that has no pip

    def argv(self) -> list[str]:
        python = str(self.python or "python")
        if self.with_uv:
            return ["uv", "pip", self.verb, "--python", python, *self.options, *self.packages]
        return [python, "-m", "pip", self.verb, *self.options, *self.packages]


# The actions that choose a stack from a Spec.
SpecAction = Union[Create, WriteLock]


def default_lock() -> Path:
    """pylock.toml, unless only the other format's file is here."""
    return next(filter(os.path.lexists, LOCK_NAMES.values()), DEFAULT_LOCK)


def _positional(path: Path) -> str:
    """A path that no command takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _unless(value: object, default: object) -> object:
    return None if value == default else value
