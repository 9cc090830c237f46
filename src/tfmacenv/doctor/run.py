"""Running doctor's checks. One that crashes is a result of its own, and the rest still run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfmacenv.actions import DEFAULT_VENV
from tfmacenv.doctor import binaries, contents, machine, plugin, stack
from tfmacenv.doctor.context import DoctorContext, MachineContext
from tfmacenv.doctor.locks import check_locks, is_lock
from tfmacenv.environments.locate import default_path, find_environment, locate
from tfmacenv.environments.mendable import offering_repair
from tfmacenv.errors import UsageError
from tfmacenv.findings import Check, CheckResult, Finding, any_failed, by_importance, skipped
from tfmacenv.host.machine import complete_target
from tfmacenv.matrix.model import Matrix
from tfmacenv.project.folder import locks_in
from tfmacenv.target import PartialTarget, Target


class Examination(NamedTuple):
    target: Target  # the machine
    context: DoctorContext | None
    checks: list[Check]
    findings: list[Finding]

    @property
    def failed(self) -> bool:
        return any_failed(self.checks)

    @property
    def pythons(self) -> list[dict[str, Any]]:
        return [python for check in self.checks for python in check.data.get("pythons", ())]

    def to_json(self) -> dict[str, Any]:
        context = self.context
        environment = context and {
            "path": str(context.environment.path),
            "site_packages": str(context.environment.site_packages),
            "target": context.target.to_json(),
            "packages": context.environment.versions(),
        }
        return {
            "target": self.target.to_json(),
            "environment": environment,
            "checks": [check.to_json() for check in self.checks],
        }


def examine(matrix: Matrix, flags: PartialTarget, paths: Sequence[Path]) -> Examination:
    """Judge the locks that are named, or else the machine, an environment and a project's locks."""
    host = MachineContext(matrix, flags, complete_target(flags))
    if paths and all(map(is_lock, paths)):
        check, findings = check_locks(host, paths, named=True)
        return Examination(host.target, None, [check], by_importance(findings))
    if paths[1:]:
        raise UsageError("doctor takes one environment, or any number of locks.")
    path, locks = _environment_and_locks(paths[0] if paths else None)
    context = DoctorContext.of(host, locate(path)) if path else None
    results = [
        _run("machine", machine.check_machine, host),
        _run("rosetta", machine.check_rosetta, host, context),
        _run("gpu-visible", machine.check_gpu, host),
        _run("pythons", machine.check_pythons, host),
        _run("pip", machine.check_pip, host, context),
    ]
    if context:
        results += _examine_environment(context)
    else:
        results.append(skipped("environment", "There is no .venv here, and none is active."))
    findings = [finding for _, found in results for finding in found]
    findings = offering_repair(findings, context, flags) if context else findings
    if locks:
        results.append(_run("lock", check_locks, host, locks, False))
        findings += results[-1][1]
    checks = [check for check, _ in results]
    return Examination(host.target, context, checks, by_importance(findings))


def _environment_and_locks(path: Path | None) -> tuple[Path | None, list[Path]]:
    """A project's folder may have locks and no environment yet."""
    if path is None:
        return default_path(), locks_in(Path())
    locks = locks_in(path) if path.is_dir() and not find_environment(path) else []
    return None if locks and not (path / DEFAULT_VENV).is_dir() else path, locks


def _examine_environment(context: DoctorContext) -> list[CheckResult]:
    """Run the checks in the order in which their faults would stop `import tensorflow`."""
    environment = _run("environment", contents.check_environment, context)
    if context.environment.unfinished:
        return [environment, skipped("files", "The venv is only half built.")]
    of_binaries = _run("binaries", binaries.check_binaries, context)
    links, about_links = _run("plugin-links", plugin.check_plugin_links, context)
    reported = {finding.id for finding in of_binaries[1]}
    return [
        environment,
        _run("tensorflow", stack.check_tensorflow, context),
        of_binaries,
        _run("plugin-once", plugin.check_plugin_once, context),
        _run("ownership", contents.check_ownership, context),
        (links, [finding for finding in about_links if finding.id not in reported]),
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
