"""The flags that describe a machine and that choose a stack."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfmacenv.cli.base import options, parsed
from tfmacenv.errors import InputError
from tfmacenv.redact import redact
from tfmacenv.target import (
    LAST_INTEL_MACOS,
    Arch,
    Minor,
    Target,
    dotted,
    parse_arch,
    parse_macos,
    parse_python,
)

if TYPE_CHECKING:
    from tfmacenv.host.interpreter import Interpreter
    from tfmacenv.project.user_requirements import UserRequirements
    from tfmacenv.resolver.request import Request

Command = Callable[..., Any]


@dataclass(frozen=True)
class MachineFlags:
    """The flags as given: None where one was not. An interpreter's path fills in two of them."""

    python: Minor | None = None
    arch: Arch | None = None
    hardware: Arch | None = None
    macos: Minor | None = None
    interpreter: Interpreter | None = None

    @property
    def another_mac(self) -> bool:
        return bool(self.macos or self.hardware)

    def words(self, python: bool = True) -> list[str]:
        """These flags on a command line, with --python or without."""
        given = {
            "--python": python and (self.interpreter.path if self.interpreter else self.python),
            "--arch": not self.interpreter and self.arch,
            "--hardware": self.hardware,
            "--macos": self.macos,
        }
        return [
            word
            for flag, value in given.items()
            if value
            for word in (flag, dotted(value) if isinstance(value, tuple) else str(value))
        ]

    def target(self) -> Target:
        """The Mac that the flags describe, or else this machine."""
        if self.another_mac:
            old = self.macos is not None and self.macos < (10, 16)
            hardware = self.hardware or self.arch or ("x86_64" if old else "arm64")
            target = Target("macos", self.arch or hardware, hardware, self.python, self.macos)
        else:
            from tfmacenv.host.machine import host_target

            host = host_target()
            arch = self.arch or host.arch
            hardware = host.hardware if host.is_mac else arch
            target = replace(host, arch=arch, hardware=hardware, python=self.python)
        if problem := _impossible(target):
            raise InputError(problem, id="bad-usage")
        return target


def _impossible(target: Target) -> str | None:
    if (target.hardware, target.arch) == ("x86_64", "arm64"):
        return "An Intel Mac cannot run an arm64 Python."
    if target.macos and target.hardware == "x86_64" and target.macos[0] > LAST_INTEL_MACOS:
        return f"macOS {dotted(target.macos)} does not run on Intel Macs."
    return None


def python_choice(text: str) -> Minor | Interpreter:
    try:
        return parse_python(text)
    except ValueError:
        from tfmacenv.host.pythons import python_at

        found = python_at(text.strip())
    if found:
        return found
    if os.sep not in text:
        raise ValueError(f"{text!r} is neither a version such as 3.12 nor an interpreter's path")
    exists = os.path.lexists(os.path.expanduser(text))
    raise ValueError(f"{text} {'does not run as a Python 3' if exists else 'does not exist'}")


def machine_options(function: Command) -> Command:
    """Passes `machine: MachineFlags`."""

    @options(
        _option("--python", python_choice, "VERSION", "3.12, or an interpreter's path."),
        _option("--arch", parse_arch, "ARCH", "The interpreter's: arm64 or x86_64."),
        _option("--hardware", parse_arch, "ARCH", "Another Mac's: arm64 or x86_64."),
        _option("--macos", parse_macos, "VERSION", "Another Mac's: 14.5 or Sonoma."),
    )
    @functools.wraps(function)
    def command(
        *arguments: Any, python: Any, arch: Any, hardware: Any, macos: Any, **rest: Any
    ) -> Any:
        machine = MachineFlags(python, arch, hardware, macos)
        if python is not None and not isinstance(python, tuple):
            if arch not in (None, python.arch):
                raise InputError(
                    f"{python.path} runs as {python.arch}, not {arch}.", id="bad-usage"
                )
            machine = MachineFlags(python.minor, python.arch, hardware, macos, python)
        return function(*arguments, machine=machine, **rest)

    return command


@dataclass(frozen=True)
class StackFlags:
    profile: str | None = None
    tensorflow: str | None = None
    metal: str | None = None
    extras: tuple[str, ...] = ()  # --with
    files: tuple[Path, ...] = ()  # -r
    build: tuple[str, ...] = ()
    matrix_file: Path | None = None

    def read(self, *command: str) -> tuple[Request, UserRequirements]:
        """`command` starts each suggested fix, after the word tfmacenv."""
        from tfmacenv.project.user_requirements import read_requirements
        from tfmacenv.resolver.request import Request

        extras = read_requirements(self.extras, self.files)
        carry = [("--with", redact(extra)) for extra in self.extras]
        carry += [("-r", str(path)) for path in self.files]
        carry += [("--matrix", str(self.matrix_file))] if self.matrix_file else []
        request = Request(
            self.profile,
            self.tensorflow,
            self.metal,
            extras.requirements,
            extras.constraints,
            self.build,
            ("tfmacenv", *command),
            tuple(word for pair in carry for word in pair),
        )
        return request, extras


def _wanted(text: str) -> str:
    from tfmacenv.matrix.model import parse_version_prefix

    return parse_version_prefix(text)


def _package(text: str) -> str:
    from packaging.utils import canonicalize_name

    return canonicalize_name(text.strip(), validate=True)


def _option(flag: str, parse: Callable[[str], Any], metavar: str, help: str, **more: Any) -> Any:
    return click.option(flag, callback=parsed(parse), metavar=metavar, help=help, **more)


FILE = click.Path(path_type=Path, readable=False)
matrix_option = click.option(
    "--matrix", "matrix_file", type=FILE, metavar="FILE", help="A team's rows, laid over ours."
)


engine_option = click.option(
    "--engine",
    type=click.Choice(("uv", "pip"), case_sensitive=False),
    default="uv",
    help="The installer (default: uv).",
)


def stack_options(function: Command) -> Command:
    """Passes `stack: StackFlags`."""

    @options(
        _option(
            "--profile",
            lambda name: name.strip().lower().replace("_", "-"),
            "NAME",
            "stable (the default), latest, keras2, legacy or cpu.",
        ),
        _option("--tensorflow", _wanted, "VERSION", "2.18.1, or 2.18 for the best 2.18.x."),
        _option("--metal", _wanted, "VERSION", "tensorflow-metal's version."),
        click.option(
            "--with", "extras", multiple=True, metavar="REQUIREMENT", help="Add a package."
        ),
        click.option(
            "-r",
            "--requirements",
            "files",
            multiple=True,
            type=FILE,
            metavar="FILE",
            help="Add a requirements file or an environment.yml.",
        ),
        _option("--build", _package, "NAME", "Let this package build from source.", multiple=True),
        matrix_option,
    )
    @functools.wraps(function)
    def command(*arguments: Any, **rest: Any) -> Any:
        stack = StackFlags(**{field.name: rest.pop(field.name) for field in fields(StackFlags)})
        return function(*arguments, stack=stack, **rest)

    return command
