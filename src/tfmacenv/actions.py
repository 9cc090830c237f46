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
    def argv(self) -> list[object]:
        """The command line, as words."""

    @property
    def command(self) -> str:
        return shlex.join(map(str, self.argv()))


@dataclass(frozen=True)
class ValidationOptions:
    require_gpu: bool | None = None  # None: on a Mac that has the plugin installed
    leak_seconds: float = DEFAULT_LEAK_SECONDS
    fix: bool = False  # install a guard if one is needed

    def args(self) -> list[object]:
        gpu = {None: [], True: ["--require-gpu"], False: ["--no-require-gpu"]}[self.require_gpu]
        seconds = _option("--leak-seconds", f"{self.leak_seconds:g}", f"{DEFAULT_LEAK_SECONDS}")
        return [*gpu, *seconds]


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

    def on_python(self: _B, python: Minor | None, arch: Arch | None = None) -> _B:
        """The same action on another Python, for the machine that runs it."""
        return replace(self, machine=PartialTarget(python=python, arch=arch))

    def _path(self) -> list[object]:
        return [] if self.path == DEFAULT_VENV else [_positional(self.path)]

    def _options(self) -> list[object]:
        return [
            *_option("--wheelhouse", self.wheelhouse),
            *_switches(force=self.force, kernel=self.kernel),
            *_option("--engine", self.engine, DEFAULT_ENGINE),
            *(self.validation.args() if self.validation else ["--no-verify"]),
            *_switches(yes=self.yes),
        ]


@dataclass(frozen=True)
class Create(Build):
    spec: Spec = field(default_factory=Spec)

    def argv(self) -> list[object]:
        flags = self.spec.flags()
        stack = Spec(flags.profile, flags.tensorflow, flags.metal)
        rest = replace(flags.with_stack(), platforms=(), pythons=(), macos=None)
        choice = [*_option("--lock", self.lock), *stack.args(), *self.machine.args(), *rest.args()]
        return ["tfmacenv", "create", *self._path(), *choice, *self._options()]


@dataclass(frozen=True)
class Sync(Build):
    def argv(self) -> list[object]:
        lock = _option("--lock", self.lock, DEFAULT_LOCK)
        return ["tfmacenv", "sync", *self._path(), *lock, *self.machine.args(), *self._options()]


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

    def argv(self) -> list[object]:
        flags = self.spec.flags()
        return [
            "tfmacenv",
            "lock",
            *_option("-o", self.path, DEFAULT_LOCK),
            *replace(flags, requirements=tuple(map(portable, flags.requirements))).args(),
            *_switches(upgrade=self.upgrade, forget=self.forget),
            *(word for name in self.upgrade_packages for word in ("--upgrade-package", name)),
            *_option("--format", self.format),
            *_switches(force=self.force),
            *_option("--engine", self.engine, DEFAULT_ENGINE),
        ]


@dataclass(frozen=True)
class Bundle(Command):
    folder: Path
    lock: Path = DEFAULT_LOCK

    def argv(self) -> list[object]:
        lock = _option("--lock", self.lock, DEFAULT_LOCK)
        return ["tfmacenv", "bundle", _positional(self.folder), *lock]


@dataclass(frozen=True)
class Verify(Command):
    path: Path | None = None
    options: ValidationOptions = field(default_factory=ValidationOptions)
    matrix: Path | None = None
    report: Path | None = None
    remove_guards: bool = False

    def argv(self) -> list[object]:
        return [
            "tfmacenv",
            "verify",
            *([_positional(self.path)] if self.path else []),
            *_switches(fix=self.options.fix, remove_guards=self.remove_guards),
            *self.options.args(),
            *_option("--matrix", self.matrix),
            *_option("--report", self.report),
        ]


@dataclass(frozen=True)
class Doctor(Command):
    path: Path
    matrix: Path | None = None

    def argv(self) -> list[object]:
        return ["tfmacenv", "doctor", _positional(self.path), *_option("--matrix", self.matrix)]


@dataclass(frozen=True)
class Pip(Command):
    """Install or uninstall packages in an environment, in place."""

    python: Path | None  # None for the one on PATH
    verb: Literal["install", "uninstall"]
    packages: tuple[str, ...]
    options: tuple[str, ...] = ()
    with_uv: bool = False  # for an environment that has no pip

    def argv(self) -> list[object]:
        if self.with_uv:
            return ["uv", "pip", self.verb, "--python", self.python, *self.options, *self.packages]
        return [self.python or "python", "-m", "pip", self.verb, *self.options, *self.packages]


# The actions that choose a stack from a Spec.
SpecAction = Union[Create, WriteLock]


def default_lock() -> Path:
    """pylock.toml, unless only the other format's file is here."""
    return next(filter(os.path.lexists, LOCK_NAMES.values()), DEFAULT_LOCK)


def _positional(path: Path) -> str:
    """A path that no command takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _option(flag: str, value: object, default: object = None) -> list[object]:
    return [] if value in (None, default) else [flag, value]


def _switches(**given: bool) -> list[object]:
    return [f"--{name.replace('_', '-')}" for name, on in given.items() if on]
