"""The flags that describe a machine and that choose a stack."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfmacenv.cli.base import option, options
from tfmacenv.errors import UsageError
from tfmacenv.matrix.model import parse_version_prefix
from tfmacenv.project.spec import LIST_SETTINGS, STACK_SETTINGS, Spec, parse_profile
from tfmacenv.tables import parse_name
from tfmacenv.target import (
    PLATFORMS,
    Minor,
    PartialTarget,
    parse_arch,
    parse_macos,
    parse_platform,
    parse_python,
)

if TYPE_CHECKING:
    from tfmacenv.host.interpreter import Interpreter

Callback = Callable[..., Any]


def python_choice(text: str) -> Minor | Interpreter:
    """Parse --python, which is a version or an interpreter."""
    try:
        return parse_python(text)
    except ValueError:
        from tfmacenv.host.pythons import python_at  # a version needs none of it

        found = python_at(text.strip())
    if found:
        return found
    if os.sep not in text:
        raise ValueError(f"{text!r} is neither a version such as 3.12 nor an interpreter's path")
    exists = os.path.lexists(os.path.expanduser(text))
    raise ValueError(f"{text} {'does not run as a Python 3' if exists else 'does not exist'}")


def machine_options(function: Callback) -> Callback:
    """Add the flags that describe a machine. The command gets `machine: PartialTarget`."""

    @options(
        option("--python", python_choice, "VERSION", "3.12, or an interpreter's path."),
        option("--arch", parse_arch, "ARCH", "The Python's architecture: arm64 or x86_64."),
        option("--hardware", parse_arch, "ARCH", "Another Mac's architecture: arm64 or x86_64."),
        option("--macos", parse_macos, "VERSION", "Another Mac's macOS: 14.5 or Sonoma."),
    )
    @functools.wraps(function)
    def command(
        *arguments: Any, python: Any, arch: Any, hardware: Any, macos: Any, **rest: Any
    ) -> Any:
        machine = PartialTarget(None, arch, hardware, python, macos)
        if python is not None and not isinstance(python, tuple):
            if arch not in (None, python.arch):
                raise UsageError(f"{python.path} runs as {python.arch}, not {arch}.")
            machine = replace(
                machine, python=python.minor, arch=python.arch, interpreter=python.path
            )
        return function(*arguments, machine=machine, **rest)

    return command


class _UserPath(click.Path):
    """A path, in which `~` counts even if the shell has left it."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Path:
        return Path(os.path.expanduser(value))


FILE = _UserPath(readable=False)
lock_option = click.option(
    "--lock", "lock_file", type=FILE, metavar="FILE", help="The lock; default pylock.toml."
)
matrix_option = click.option(
    "--matrix",
    "matrix_file",
    type=FILE,
    metavar="FILE",
    help="Add your team's entries to the built-in matrix.",
)
engine_option = click.option(
    "--engine",
    type=click.Choice(("uv", "pip"), case_sensitive=False),
    default="uv",
    help="The installer (default: uv).",
)


def platform_option(default: str) -> Callable[[Callback], Callback]:
    help = f"{', '.join(PLATFORMS)}. Repeats; default: {default}."
    return option("--platform", parse_platform, "NAME", help, multiple=True)


def stack_options(function: Callback) -> Callback:
    """Add the flags that choose a stack and packages. The command gets `spec: Spec`."""

    @options(
        option(
            "--profile",
            parse_profile,
            "NAME",
            "stable (the default), latest, keras2, legacy or cpu.",
        ),
        option(
            "--tensorflow", parse_version_prefix, "VERSION", "2.18.1, or 2.18 for the best 2.18.x."
        ),
        option("--metal", parse_version_prefix, "VERSION", "tensorflow-metal's version."),
        click.option(
            "--with", "requirements", multiple=True, metavar="REQUIREMENT", help="Add a package."
        ),
        click.option(
            "-r",
            "--requirements",
            "requirements_files",
            multiple=True,
            type=FILE,
            metavar="FILE",
            help="Add a requirements file or an environment.yml.",
        ),
        option("--build", parse_name, "NAME", "Let this package build from source.", multiple=True),
        matrix_option,
    )
    @functools.wraps(function)
    def command(*arguments: Any, **rest: Any) -> Any:
        names = (*STACK_SETTINGS, *LIST_SETTINGS)
        spec = Spec(matrix=rest.pop("matrix_file"), **{name: rest.pop(name) for name in names})
        return function(*arguments, spec=spec, **rest)

    return command
