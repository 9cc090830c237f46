"""The environment's files: present, and each owned by one package."""

from __future__ import annotations

import re
from collections import defaultdict

from tfmacenv.doctor.context import DoctorContext
from tfmacenv.environments.distribution import Distribution
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.faults import broken_python, half_built, half_changed
from tfmacenv.findings import CheckResult, Finding, Fix, Severity, judged
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import dotted

_CODE = (".py", ".so", ".dylib", ".pyd")
# Careless wheels share these harmlessly, and namespace packages share their __init__.py.
_SHARED = re.compile(r"^(?:\.\.|bin|tests?|docs?|examples?|benchmarks?)/|(?:^|/)__init__\.py$")
# Other installers, such as conda and apt, keep their own lists and move files afterwards.
_RECORD_KEEPERS = ("", "pip", "uv", "poetry", "pdm", "installer", "virtualenv")


def check_environment(context: DoctorContext) -> CheckResult:
    environment, python = context.environment, context.target.python
    kind = "venv" if environment.venv_settings else "prefix"
    facts = [
        "conda prefix" if environment.is_conda else kind if environment.prefix else "site-packages",
        f"Python {dotted(python)}" if python else "",
        f"{environment.system} {environment.arch or ''}".strip() if environment.system else "",
        f"{len(environment.distributions)} packages",
    ]
    line = f"{environment.path}: {', '.join(filter(None, facts))}."
    should_run = (environment.python or environment.venv_settings) and not context.elsewhere
    findings = []
    if environment.unfinished:
        findings.append(half_built(context))
    elif environment.half_changed:
        findings.append(half_changed(context))
    elif should_run and not context.interpreter:
        findings.append(broken_python(context))
    return judged("environment", findings, line)


def lacking_files(
    environment: Environment,
) -> tuple[dict[Distribution, list[str]], list[Distribution]]:
    """The files that each package lacks, and the packages that have no list of their files."""
    lacking, unlisted = {}, []
    for dist in environment.distributions:
        installer = ((dist.read("INSTALLER") or "").lower().split() or [""])[0]
        if dist.is_egg or installer not in _RECORD_KEEPERS:
            continue
        if not dist.files:
            unlisted.append(dist)
            continue
        missing = dist.missing_files()
        if not environment.prefix:  # scripts lie outside a bare site-packages
            missing = [file for file in missing if not file.startswith("../")]
        if missing:
            lacking[dist] = missing
    return lacking, unlisted


def check_files(context: DoctorContext) -> CheckResult:
    environment = context.environment
    lacking, unlisted = lacking_files(environment)
    findings = []
    if lacking:
        fatal = environment.tensorflow_dist in lacking or any(
            file.endswith(_CODE) for missing in lacking.values() for file in missing
        )
        summary = (
            "Installed packages lack some of their files, as after an install that was killed or "
            "the removal of a package that shared them."
        )
        evidence = tuple(
            f"{dist} lacks {len(missing):,} of {len(dist.files):,}, such as {missing[0]}"
            for dist, missing in lacking.items()
        )
        severity: Severity = "error" if fatal else "warning"
        fix = reinstall_fixes(context, list(lacking))
        findings.append(
            context.fault("missing-files", summary, *evidence, severity=severity, fix=fix)
        )
    if unlisted:
        summary = "Some packages have no list of their files, so their install may be incomplete."
        findings.append(
            context.fault("missing-files", summary, *map(str, unlisted), severity="warning")
        )
    counts = {dist.name: len(missing) for dist, missing in lacking.items()}
    bad = f"{sum(counts.values()):,} missing." if counts else "Some cannot be checked."
    return judged("files", findings, "None is missing.", bad, missing=counts)


def shared_files(environment: Environment) -> dict[tuple[Distribution, ...], list[str]]:
    """The code that several packages list, by those packages."""
    owners = defaultdict(list)
    for dist in environment.distributions:
        for file in (file for file in set(dist.files) if file.endswith(_CODE)):
            if file.startswith("tensorflow/") or not _SHARED.search(file):
                owners[file].append(dist)
    clashes = defaultdict(list)
    for file, dists in sorted(owners.items()):
        if len(dists) > 1:
            clashes[tuple(dists)].append(file)
    return clashes


def check_ownership(context: DoctorContext) -> CheckResult:
    environment, clashes = context.environment, shared_files(context.environment)
    findings = []
    for rivals, files in clashes.items():
        ours = any(dist in environment.tensorflows or dist.name == PLUGIN for dist in rivals)
        findings.append(
            Finding(
                "files-owned-twice",
                "error" if ours else "warning",
                f"{' and '.join(map(str, rivals))} own the same files, so one has overwritten "
                "the other.",
                (f"They share {len(files):,}, such as {files[0]}",),
                context.new_venv("files-owned-twice") if ours else (),
                () if ours else ("Uninstall them all, then install the one you need.",),
            )
        )
    return judged("ownership", findings, "No file has two owners.", "Some files have two owners.")


def reinstall_fixes(context: DoctorContext, dists: list[Distribution]) -> list[Fix]:
    """Reinstall a few packages. When many are at fault, only a new venv is worth offering."""
    pins = [f"{dist.name}=={dist.version}" for dist in dists]
    return [context.reinstall(*pins)] if 0 < len(pins) <= 4 else []
