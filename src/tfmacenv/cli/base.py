"""What every command shares: the output flags, examples in --help, and typed values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from tfmacenv.cli.output import CommandResult, Output

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]

_OUTPUT_FLAGS = (
    click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
    click.Option(["-q", "--quiet"], is_flag=True, help="Print errors only."),
    click.Option(["-v", "--verbose"], is_flag=True, help="Print every detail."),
)


def examples(*commands: str) -> str:
    """An epilog that click does not rewrap."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def subcommand(*shown: str, **settings: Any) -> Callable[[Callback], Any]:
    """Make a command with --json, -q and -v, and with these examples in its help.

    The function gets an Output first, and returns a CommandResult. A group returns None to leave
    the reporting to its subcommand.
    """

    def decorate(function: Callable[..., CommandResult | None]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> int:
            context = click.get_current_context()
            out = context.ensure_object(Output)
            out.json, out.quiet, out.verbose = out.json or as_json, quiet, verbose
            report = function(out, **arguments)
            if report:
                out.finish(context.find_root().invoked_subcommand, report)
            return report.exit_code if report else 0

        command: click.Command = click.command(epilog=examples(*shown), **settings)(run)
        command.params += _OUTPUT_FLAGS
        return command

    return decorate


def combined(name: str, make: Callback, **options: Decorator) -> Decorator:
    """Add these options. The command gets one argument, `name`, made of their values."""

    def decorate(function: Callback) -> Callback:
        @functools.wraps(function)
        def run(*arguments: Any, **values: Any) -> Any:
            values[name] = make(**{key: values.pop(key) for key in options})
            return function(*arguments, **values)

        command: Callback = run
        for add_option in reversed(options.values()):
            command = add_option(command)
        return command

    return decorate


def option(
    names: str, parse: Callable[[str], Any], metavar: str, help: str, **more: Any
) -> Decorator:
    """A click option whose value is read by `parse`, which raises ValueError for a bad one."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            if isinstance(value, tuple):
                return tuple(parse(item) for item in value)
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from error

    return click.option(*names.split(), callback=callback, metavar=metavar, help=help, **more)


def switch(names: str, help: str) -> Decorator:
    """A click option that takes no value."""
    return click.option(*names.split(), is_flag=True, help=help)
