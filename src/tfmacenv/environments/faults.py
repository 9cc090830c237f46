"""The faults of an installed environment that both doctor and verify report."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement

from tfmacenv.actions import Repair
from tfmacenv.environments.context import EnvironmentContext
from tfmacenv.errors import InputError
from tfmacenv.findings import Finding, Fix, Severity
from tfmacenv.matrix.judge import MACOS_TOO_OLD, conflict_id, judge, judge_installed
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.resolver.requirements import applying


def half_built(context: EnvironmentContext) -> Finding:
    path = context.environment.path
    summary = f"{path} is half built: its install was stopped, or is still running."
    advice = "Run the command that was building it again. The venv that it replaced is kept."
    return replace(context.fault("incomplete-install", summary), advice=(advice,))


def half_changed(context: EnvironmentContext) -> Finding:
    path = context.environment.path
    summary = f"A change to {path} was killed, or is still running."
    return Finding("incomplete-install", "error", summary, fix=(Fix(Repair(path), "Undo it"),))


def broken_python(context: EnvironmentContext) -> Finding:
    """The finding for an environment whose Python does not run."""
    environment = context.environment
    python, home = environment.python, environment.venv_settings.get("home")
    base = os.path.realpath(python) if python and not python.exists() else home
    if base and not os.path.exists(base):
        id, state = "base-python-missing", f"was made from {base}, which has been removed"
    else:
        id, state = "broken-interpreter", "has no Python that runs"
    return context.fault(id, f"{environment.path} {state}.")


def pair_faults(context: EnvironmentContext) -> list[Finding]:
    """An error for each known problem of the installed pair."""
    pair = context.environment.pair
    findings = []
    for problem in judge_installed(context.matrix, pair, context.target) if pair else ():
        too_old = problem.id == MACOS_TOO_OLD
        fixes = context.new_venv(problem.id) if too_old else context.fixes_for_pair()
        findings.append(
            Finding(problem.installed_id, "error", problem.summary, problem.evidence, fixes)
        )
    return findings


def broken_bounds(context: EnvironmentContext) -> dict[str, Finding]:
    """An error for each package that is outside one of the pair's bounds, by its name."""
    pair, versions = context.environment.pair, context.environment.versions()
    findings, declared = {}, declared_requirements(context)
    for problem in judge(context.matrix, pair, context.target, versions) if pair else ():
        if problem.bound:
            limit = Requirement(str(problem.bound.requirement))
            if own := declared.get(limit.name):
                limit.specifier &= own.specifier
            findings[limit.name] = outside_limit(context, limit, problem.bound.why, "error")
    return findings


def outside_limit(
    context: EnvironmentContext, limit: Requirement, why: str, severity: Severity
) -> Finding:
    """The finding for an installed package whose version the limit excludes."""
    version = context.environment.versions()[limit.name]
    return Finding(
        conflict_id(limit, version),
        severity,
        f"{limit.name} {version} is installed, and this environment needs {limit}.",
        (why,),
        (context.pip("install", limit, label="Change it"),),
    )


def declared_requirements(context: EnvironmentContext) -> dict[str, Requirement]:
    """What the installed TensorFlow requires on this machine, by name and without markers."""
    dist, target = context.environment.tensorflow_dist, context.target
    windows = {"platform_system": "Windows", "sys_platform": "win32", "os_name": "nt"}
    markers = windows if context.environment.system == "Windows" else {}
    declared = {}
    for needed in dist.requirements if dist else ():
        with suppress(InputError):
            declared.update({line.name: line for line in applying([needed], target, **markers)})
    return {name: line for name, line in declared.items() if name not in DISTRIBUTIONS}
