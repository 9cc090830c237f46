"""The environment's files: whole, owned once, and built for the machine that is to run them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tfmacenv.doctor.context import DoctorContext
from tfmacenv.doctor.installation import compiled_for, tags
from tfmacenv.environments.environment import Distribution
from tfmacenv.findings import CheckResult, Finding, Fix, judged, skipped
from tfmacenv.linkcheck.check import unloadable
from tfmacenv.linkcheck.dyld import TENSORFLOW, UnloadableError, blaming, plugins
from tfmacenv.linkcheck.macho import WrongArchitectureError, architectures, read_image
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import dotted

_CODE = (".py", ".so", ".dylib", ".pyd")
_EXTENSION = re.compile(r"\.(?:cpython-3\d+[mt]?-[\w-]+|abi3)\.so$")
# Careless wheels share these harmlessly, and namespace packages share their __init__.py.
_SHARED = re.compile(r"^(?:\.\.|bin|tests?|docs?|examples?|benchmarks?)/|(?:^|/)__init__\.py$")
# Other installers, such as conda and apt, keep their own lists and move files afterwards.
_KEEP_A_RECORD = ("", "pip", "uv", "poetry", "pdm", "installer", "virtualenv")


def check_environment(context: DoctorContext) -> CheckResult:
    installed, environment = context.installed, context.installed.environment
    python, home = environment.python, installed.venv_settings.get("home")
    kind = "conda prefix" if installed.is_conda else "venv" if installed.venv_settings else "prefix"
    facts = [f"Python {dotted(context.target.python)}"] if context.target.python else []
    facts += [" ".join(filter(None, (installed.system, installed.arch)))] * bool(installed.system)
    facts += [f"{len(installed.distributions)} packages"]
    line = (
        f"{installed.path}: {kind if environment.prefix else 'site-packages'}, {', '.join(facts)}."
    )
    findings = []
    if environment.unfinished:
        summary = f"{installed.path} is half built: its install was cut short, or is still running."
        fixes = context.rebuild("incomplete-install", str(installed.path))
        advice = ("Run the command that was building it again. Any venv that it replaced is kept.",)
        findings.append(Finding("incomplete-install", "error", summary, (), fixes, advice))
    elif (python or installed.venv_settings) and not context.interpreter and not context.elsewhere:
        gone = os.path.realpath(python) if python and not python.exists() else None
        if base := gone or (home and not os.path.isdir(home) and home):
            id, summary = "base-python-missing", f"was made from {base}, which has been removed"
        else:
            id, summary = "broken-interpreter", "has no Python that runs"
        fixes = context.rebuild(id)
        findings.append(Finding(id, "error", f"{installed.path} {summary}.", fix=fixes))
    return judged("environment", findings, line, line)


def check_files(context: DoctorContext) -> CheckResult:
    installed = context.installed
    lacking: dict[Distribution, list[str]] = {}
    unlisted = []
    for dist in installed.distributions:
        if ((dist.read("INSTALLER") or "").lower().split() or [""])[0] not in _KEEP_A_RECORD:
            continue
        if not installed.files[dist]:
            unlisted.append(dist)
            continue
        missing = dist.missing_files()
        if not installed.environment.prefix:  # scripts lie outside a bare site-packages
            missing = [file for file in missing if not file.startswith("../")]
        if missing:
            lacking[dist] = missing
    findings = []
    if lacking:
        fatal = installed.tensorflow_dist in lacking or any(
            file.endswith(_CODE) for missing in lacking.values() for file in missing
        )
        findings.append(
            Finding(
                "missing-files",
                "error" if fatal else "warning",
                "Installed packages lack some of their files, as after an install that was killed "
                "or the removal of a package that shared them.",
                tuple(
                    f"{_name(dist)} lacks {len(missing):,} of {len(installed.files[dist]):,}, "
                    f"such as {missing[0]}"
                    for dist, missing in lacking.items()
                ),
                _replace(context, list(lacking), "missing-files"),
            )
        )
    if unlisted:
        summary = "Some packages have no list of their files, so their install may not have ended."
        fixes = context.rebuild("missing-files")
        findings.append(
            Finding("missing-files", "warning", summary, (*map(_name, unlisted),), fixes)
        )
    counts = {dist.name: len(missing) for dist, missing in lacking.items()}
    bad = f"{sum(counts.values()):,} missing." if counts else "Some cannot be checked."
    return judged("files", findings, "None is missing.", bad, missing=counts)


def check_ownership(context: DoctorContext) -> CheckResult:
    installed = context.installed
    owners = defaultdict(list)
    for dist, files in installed.files.items():
        for file in set(files):
            if file.endswith(_CODE) and (
                file.startswith("tensorflow/") or not _SHARED.search(file)
            ):
                owners[file].append(dist)
    clashes = defaultdict(list)
    for file, dists in sorted(owners.items()):
        if len(dists) > 1:
            clashes[tuple(dists)].append(file)
    findings = []
    for rivals, files in clashes.items():
        ours = any(dist in installed.tensorflows or dist.name == PLUGIN for dist in rivals)
        findings.append(
            Finding(
                "files-owned-twice",
                "error" if ours else "warning",
                f"{' and '.join(map(_name, rivals))} own the same files, so one has overwritten "
                "the other.",
                (f"They share {len(files):,}, such as {files[0]}",),
                context.rebuild("files-owned-twice") if ours else (),
                ("To mend it in place, uninstall them all, then install the one you need.",),
            )
        )
    return judged("ownership", findings, "No file has two owners.", "Some files have two owners.")


def check_binaries(context: DoctorContext) -> CheckResult:
    """Goes by the binaries themselves: inside several of Apple's wheels, the tags are wrong."""
    installed, target = context.installed, context.target
    if installed.system == "Windows" and not target.is_mac:
        return skipped("binaries", "Windows binaries are not read.")
    wanted = target.arch if target.is_mac else "Linux"
    ours = {TENSORFLOW, *plugins(installed.tree)}
    groups: dict[Distribution | None, list[str]] = {
        dist: [file for file in files if file.endswith(_CODE[1:])]
        for dist, files in installed.files.items()
        if not any(platform == "any" for *_, platform in tags(dist)) or dist.name == PLUGIN
    }
    groups[None] = sorted(ours.difference(*groups.values()))
    faults: dict[Distribution | None, UnloadableError] = {}
    count = 0
    for dist, files in groups.items():
        present = [file for file in files if installed.tree.locate(file)]
        core = dist is None or dist == installed.tensorflow_dist or dist.name == PLUGIN
        errors = list(_faults(context, present, wanted, deep=core and target.is_mac))
        count += len(present)
        # Some packages carry helpers for every platform beside their own modules.
        fatal = [
            e for e in errors if core or len(errors) == len(present) or _EXTENSION.search(e.path)
        ]
        if fatal:
            faults[dist] = min(fatal, key=lambda error: error.path not in ours)
    findings = []
    for id in ("wrong-architecture-binary", "damaged-binary"):
        causes = {d: c for d, e in faults.items() if (c := unloadable(e, wanted)).id == id}
        order = sorted(causes, key=lambda dist: faults[dist].path not in ours)
        if order:
            others = (f"Also {causes[dist].summary}" for dist in order[1:])
            whole = id != "damaged-binary" and (
                installed.tensorflow_dist in causes or None in causes
            )
            fixes = _replace(context, [] if whole else list(filter(None, order)), id)
            findings.append(replace(causes[order[0]], evidence=(*others,), fix=fixes))
    findings += _wrong_python(context)
    if not count and not findings:
        return skipped("binaries", "There are none.")
    return judged("binaries", findings, f"{count} read, for {wanted}.", "Some cannot load.")


def _faults(
    context: DoctorContext, paths: list[str], wanted: str, deep: bool
) -> Iterator[UnloadableError]:
    for path in paths:
        try:
            with blaming(path), context.installed.tree.open(path) as (file, size):
                found = architectures(file, size)
                if wanted not in found:
                    raise WrongArchitectureError(" and ".join(found))
                if deep:
                    read_image(file, size, context.target.arch)
        except UnloadableError as error:
            yield error


def _wrong_python(context: DoctorContext) -> Iterator[Finding]:
    python = context.target.python
    strays = {
        dist: built
        for dist in context.installed.distributions
        if (built := compiled_for(dist)) and python and built != python and dist.name != PLUGIN
    }
    if strays and python:
        yield Finding(
            "wrong-python-binary",
            "error",
            f"Some packages were compiled for another Python than {dotted(python)}.",
            tuple(f"{_name(dist)} is for {dotted(built)}" for dist, built in strays.items()),
            context.rebuild("wrong-python-binary"),
        )


def _replace(context: DoctorContext, dists: list[Distribution], cause: str) -> tuple[Fix, ...]:
    """Reinstall a few packages. When many are at fault, only a new venv is worth offering."""
    pins = [f"{dist.name}=={dist.version}" for dist in dists]
    return (*([context.reinstall(*pins)] if 0 < len(pins) <= 4 else []), *context.rebuild(cause))


def _name(dist: Distribution) -> str:
    return f"{dist.name} {dist.version}"
