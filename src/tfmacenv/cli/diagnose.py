from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import FILE, machine_options
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.diagnose.availability import Catalog, shipped_catalog
from tfmacenv.diagnose.explain import Diagnosis, diagnose, read_log
from tfmacenv.diagnose.facts import LogFacts
from tfmacenv.diagnose.log import LogText
from tfmacenv.diagnose.missing_wheel import DiagnosisContext, judge_requirement
from tfmacenv.diagnose.reading import read_chunks
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement, parse_requirement
from tfmacenv.errors import InputError
from tfmacenv.findings import Fix, Shell
from tfmacenv.host.machine import complete_target
from tfmacenv.matrix.inventory import PROJECTS
from tfmacenv.target import PartialTarget, dotted

_BOTH_STREAMS = "pip install tensorflow-metal 2>&1 | tfmacenv diagnose -"


@click.command(
    "diagnose",
    epilog=examples(
        "tfmacenv diagnose install.log",
        _BOTH_STREAMS,
        "pbpaste | tfmacenv diagnose - --hardware arm64 --macos 14.5",
        "tfmacenv diagnose --requirement tensorflow-macos==2.9.0 --python 3.12",
    ),
)
@click.argument("log", required=False, type=FILE)
@click.option("--requirement", metavar="REQUIREMENT", help="Ask if this installs; needs no log.")
@click.option("--online", is_flag=True, help="Ask your package index, about any package.")
@machine_options
@reporting
def command(
    out: Output, log: Path | None, requirement: str | None, online: bool, machine: PartialTarget
) -> CommandResult:
    """Explain a failure from its output.

    LOG is a file, or - for what is piped in.
    """
    if requirement is not None and log is not None:
        raise InputError("Give a log or --requirement, not both.", id="bad-usage")
    given = _given(machine)
    host = None if machine.describes_a_mac else _this_mac()
    if requirement is not None:
        diagnosis = _of_requirement(parse_requirement(requirement), given, host, online)
        return CommandResult(_result(diagnosis), diagnosis.findings)
    text = _read(log)
    diagnosis = diagnose(text, given, host=host, catalogs=_catalogs(online))
    if not _cause(diagnosis):
        out.paragraph(_no_cause(text, diagnosis, online))
    return CommandResult(_result(diagnosis), diagnosis.findings)


def _given(flags: PartialTarget) -> PartialTarget:
    """Only what was said. The log may well show an Intel Python on Apple silicon."""
    if flags.describes_a_mac:
        complete_target(flags)  # refuses an impossible Mac
    hardware = flags.hardware or ("arm64" if flags.arch == "arm64" else None)
    is_mac = flags.describes_a_mac or (flags.arch and not flags.interpreter)
    return PartialTarget(
        "macos" if is_mac else None, flags.arch, hardware, flags.python, flags.macos
    )


def _this_mac() -> PartialTarget | None:
    from tfmacenv.host.machine import read_machine

    machine = read_machine()
    return (
        PartialTarget("macos", None, machine.hardware, None, machine.macos)
        if machine.is_mac
        else None
    )


def _read(path: Path | None) -> LogText:
    if path is None or str(path) == "-":
        if sys.stdin is None or (path is None and sys.stdin.isatty()):
            raise InputError(
                "Give a log file, pipe the output in, or use --requirement.",
                id="bad-usage",
                fix=[Fix(Shell(_BOTH_STREAMS))],
            )
        return read_log(read_chunks(sys.stdin.buffer, "The input"))
    try:
        with path.open("rb") as file:
            return read_log(read_chunks(file, str(path)))
    except OSError as error:
        raise InputError(f"Cannot read the log {path}: {error.strerror}.") from error


def _catalogs(online: bool) -> Callable[[str], Catalog]:
    if not online:
        return shipped_catalog
    from tfmacenv.diagnose.online import live_catalogs

    return live_catalogs()


def _of_requirement(
    demand: UnmetRequirement, given: PartialTarget, host: PartialTarget | None, online: bool
) -> Diagnosis:
    if host:
        given = replace(host, python=given.python, arch=given.arch)
    if not online and demand.name not in (*PROJECTS, *load_signatures().wrong_names):
        raise InputError(
            f"tfmacenv has no list of the wheels of {demand.name}, but can ask the index.",
            id="unknown-package",
            fix=[Fix.of("tfmacenv", "diagnose", "--requirement", demand, "--online")],
        )
    scene = DiagnosisContext(LogFacts(), given, _catalogs(online))
    return Diagnosis(judge_requirement(demand, scene), scene, [demand])


def _cause(diagnosis: Diagnosis) -> str | None:
    return next((f.id for f in diagnosis.findings if f.severity != "info"), None)


def _no_cause(log: LogText, diagnosis: Diagnosis, online: bool) -> str:
    if not log.text.strip():
        return "The log is empty. Errors go to stderr: when you pipe a command in, add 2>&1."
    unknown = [demand.name for demand in diagnosis.demands if demand.name not in PROJECTS]
    if unknown and not online:
        return f"No known cause: {unknown[0]} is not TensorFlow. Add --online to ask the index."
    return "No known cause is in this log. To examine the environment, run: tfmacenv doctor"


def _result(diagnosis: Diagnosis) -> dict[str, Any]:
    clues = diagnosis.scene.clues
    facts = {name: getattr(clues, name) for name in ("os", "arch", "hardware", "python", "macos")}
    values = {name: clue and clue.value for name, clue in {**facts, "pip": clues.pip}.items()}
    return {
        "cause": _cause(diagnosis),
        "requirements": [str(demand) for demand in diagnosis.demands],
        "log": {k: dotted(v) if isinstance(v, tuple) else v for k, v in values.items()},
    }
