"""What every command shares: the output flags, examples in --help, and typed values."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from tfmacenv.cli.output import CommandResult, Output

F = TypeVar("F", bound=Callable[..., Any])


class LazyGroup(click.Group):
    """A group that imports each of the `lazy` subcommands from cli/NAME.py when it is run."""

    def __init__(self, *arguments: Any, lazy: Sequence[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._lazy = lazy

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._lazy]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return self.commands.get(cmd_name)
        command: click.Command = importlib.import_module(f"tfmacenv.cli.{cmd_name}").command
        return command


def examples(*commands: str) -> str:
    """An epilog that click does not rewrap."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several click options as one decorator."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def option(
    names: str, parse: Callable[[str], Any], metavar: str, help: str, **more: Any
) -> Callable[[F], F]:
    """A click option whose value is read by `parse`, which raises ValueError for a bad one."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            if isinstance(value, tuple):
                return tuple(parse(item) for item in value)
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from error

    return click.option(*names.split(), callback=callback, metavar=metavar, help=help, **more)


def reporting(function: Callable[..., CommandResult | None]) -> Callable[..., int]:
    """Add --json, -q and -v. The command gets an Output first, and returns a CommandResult.

    A group returns None to leave the reporting to its subcommand.
    """

    @options(
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
        click.option("-q", "--quiet", is_flag=True, help="Print errors only."),
        click.option("-v", "--verbose", is_flag=True, help="Print every detail."),
    )
    @functools.wraps(function)
    def command(as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> int:
        context = click.get_current_context()
        out = context.ensure_object(Output)
        out.json, out.quiet, out.verbose = out.json or as_json, quiet, verbose
        report = function(out, **arguments)
        if report is None:
            return 0
        out.finish(context.find_root().invoked_subcommand, report)
        return report.exit_code

    return command
