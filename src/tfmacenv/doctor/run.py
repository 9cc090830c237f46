"""Every check in order. One that crashes is a result of its own, and the rest still run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmacenv.doctor import contents, machine, plugin, stack
from tfmacenv.doctor.context import DoctorContext, Host
from tfmacenv.doctor.installation import Installation
from tfmacenv.findings import Check, CheckResult, Finding, by_importance, skipped
from tfmacenv.host.interpreter import inspect


@dataclass(frozen=True)
class Examination:
    host: Host
    context: DoctorContext | None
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
        context = self.context
        environment = context and {
            "path": str(context.installed.path),
            "site_packages": str(context.installed.environment.site_packages),
            "target": context.target.to_json(),
            "packages": context.installed.environment.versions(),
        }
        return {
            "target": self.host.target.to_json(),
            "environment": environment,
            "checks": [check.to_json() for check in self.checks],
        }


def examine(host: Host, path: Path | None) -> Examination:
    context = None
    if path is not None:
        installed = Installation.at(path)
        python = None if host.described else installed.environment.python
        context = DoctorContext.of(host, installed, inspect(python) if python else None)
    of_machine = [
        _run("machine", machine.check_machine, host),
        _run("rosetta", machine.check_rosetta, host, context),
        _run("gpu-visible", machine.check_gpu, host),
        _run("pythons", machine.check_pythons, host),
        _run("pip", machine.check_pip, host, context),
    ]
    if context:
        of_environment = _examine_environment(context)
    else:
        of_environment = [skipped("environment", "There is no .venv here, and none is active.")]
    findings = [finding for _, found in (*of_machine, *of_environment) for finding in found]
    checks = ([check for check, _ in outcomes] for outcomes in (of_machine, of_environment))
    return Examination(host, context, next(checks), next(checks), by_importance(findings))


def _examine_environment(context: DoctorContext) -> list[CheckResult]:
    """In the order in which their faults would stop `import tensorflow`."""
    environment = _run("environment", contents.check_environment, context)
    if context.installed.environment.unfinished:
        return [environment, skipped("files", "A half-built venv is not worth examining.")]
    binaries = _run("binaries", contents.check_binaries, context)
    links, of_links = _run("plugin-links", plugin.check_plugin_links, context)
    told = {finding.id for finding in binaries[1]}
    return [
        environment,
        _run("tensorflow", stack.check_tensorflow, context),
        binaries,
        _run("plugin-once", plugin.check_plugin_once, context),
        _run("ownership", contents.check_ownership, context),
        (links, [finding for finding in of_links if finding.id not in told]),
        _run("pair", stack.check_pair, context, links),
        _run("bounds", stack.check_bounds, context),
        _run("files", contents.check_files, context),
        _run("settings", stack.check_settings, context),
        _run("guards", stack.check_guards, context),
        _run("known-issues", stack.check_known_issues, context, links),
    ]


def _run(id: str, check: Callable[..., CheckResult], *arguments: object) -> CheckResult:
    try:
        return check(*arguments)
    except Exception as error:
        summary = f"The {id} check could not finish ({type(error).__name__}: {error})."
        advice = ("Please report it, with the output of `tfmacenv doctor --report`.",)
        finding = Finding("check-crashed", "warning", summary, advice=advice)
        return Check(id, "skipped", "It could not finish."), [finding]
