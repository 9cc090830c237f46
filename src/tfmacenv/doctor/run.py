"""Every check in order. One that crashes is a result of its own, and the rest still run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmacenv.doctor import contents, machine, plugin, stack
from tfmacenv.doctor.case import Case, Host, Outcome, skipped
from tfmacenv.doctor.installation import Installation
from tfmacenv.findings import Check, Finding, by_importance
from tfmacenv.host.interpreter import inspect


@dataclass(frozen=True)
class Examination:
    host: Host
    case: Case | None
    machine_checks: list[Check]
    environment_checks: list[Check]
    findings: list[Finding]

    @property
    def checks(self) -> list[Check]:
        return [*self.machine_checks, *self.environment_checks]

    @property
    def failed(self) -> bool:
        return any(check.status == "fail" for check in self.checks)

    @property
    def pythons(self) -> list[dict[str, Any]]:
        return [python for check in self.checks for python in check.data.get("pythons", ())]

    def to_json(self) -> dict[str, Any]:
        case = self.case
        environment = case and {
            "path": str(case.installed.path),
            "site_packages": str(case.installed.environment.site_packages),
            "target": case.target.to_json(),
            "packages": case.installed.environment.versions(),
        }
        return {
            "target": self.host.target.to_json(),
            "environment": environment,
            "checks": [check.to_json() for check in self.checks],
        }


def examine(host: Host, path: Path | None) -> Examination:
    case = None
    if path is not None:
        installed = Installation.at(path)
        python = None if host.described else installed.environment.python
        case = Case.of(host, installed, inspect(python) if python else None)
    of_machine = [
        _run("machine", machine.check_machine, host),
        _run("rosetta", machine.check_rosetta, host, case),
        _run("gpu-visible", machine.check_gpu, host),
        _run("pythons", machine.check_pythons, host),
        _run("pip", machine.check_pip, host, case),
    ]
    if case:
        of_environment = _examine_environment(case)
    else:
        of_environment = [skipped("environment", "There is no .venv here, and none is active.")]
    findings = [finding for _, found in (*of_machine, *of_environment) for finding in found]
    checks = ([check for check, _ in outcomes] for outcomes in (of_machine, of_environment))
    return Examination(host, case, next(checks), next(checks), by_importance(findings))


def _examine_environment(case: Case) -> list[Outcome]:
    """In the order in which their faults would stop `import tensorflow`."""
    environment = _run("environment", contents.check_environment, case)
    if case.installed.environment.unfinished:
        return [environment, skipped("files", "A half-built venv is not worth examining.")]
    binaries = _run("binaries", contents.check_binaries, case)
    links, of_links = _run("plugin-links", plugin.check_plugin_links, case)
    told = {finding.id for finding in binaries[1]}
    return [
        environment,
        _run("tensorflow", stack.check_tensorflow, case),
        binaries,
        _run("plugin-once", plugin.check_plugin_once, case),
        _run("ownership", contents.check_ownership, case),
        (links, [finding for finding in of_links if finding.id not in told]),
        _run("pair", stack.check_pair, case, links),
        _run("bounds", stack.check_bounds, case),
        _run("files", contents.check_files, case),
        _run("settings", stack.check_settings, case),
        _run("guards", stack.check_guards, case),
        _run("known-issues", stack.check_known_issues, case, links),
    ]


def _run(id: str, check: Callable[..., Outcome], *arguments: object) -> Outcome:
    try:
        return check(*arguments)
    except Exception as error:
        summary = f"The {id} check could not finish ({type(error).__name__}: {error})."
        advice = ("Please report it, with the output of `tfmacenv doctor --report`.",)
        finding = Finding("check-crashed", "warning", summary, advice=advice)
        return Check(id, "skipped", "It could not finish."), [finding]
