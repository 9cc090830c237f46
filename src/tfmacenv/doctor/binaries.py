"""Whether the environment's binaries are built for the machine that is to run them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from tfmacenv.doctor.contents import reinstall_fixes
from tfmacenv.doctor.context import DoctorContext
from tfmacenv.environments.distribution import Distribution
from tfmacenv.findings import CheckResult, Finding, judged, skipped
from tfmacenv.linkcheck.dyld import TENSORFLOW, UnloadableError, as_unloadable, plugins
from tfmacenv.linkcheck.macho import WrongArchitectureError, architectures, read_image
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import Minor, dotted

_BINARIES = (".so", ".dylib", ".pyd")
_EXTENSION = re.compile(r"\.(?:cpython-3\d+[mt]?-[\w-]+|abi3)\.so$")


def check_binaries(context: DoctorContext) -> CheckResult:
    """Read the binaries themselves: inside several of Apple's wheels, the tags are wrong."""
    environment, target = context.environment, context.target
    if environment.system == "Windows" and not target.is_mac:
        return skipped("binaries", "Windows binaries are not read.")
    wanted, vital = _wanted(context), _vital(context)
    groups = _binaries_by_owner(context, vital)
    errors = _errors(context, groups)
    faults: dict[Distribution | None, Finding] = {}  # one for each package, vital files first
    for dist, error in sorted(errors, key=lambda item: item[1].path not in vital):
        faults.setdefault(dist, error.finding(wanted))
    findings = [*_merge_faults(context, faults), *_wrong_python(context)]
    count = sum(map(len, groups.values()))
    if not count and not findings:
        return skipped("binaries", "There are none.")
    return judged("binaries", findings, f"{count} read, for {wanted}.", "Some cannot load.")


def with_bad_binaries(context: DoctorContext) -> set[str]:
    """The packages whose binaries cannot load on the machine, or in its Python."""
    errors = _errors(context, _binaries_by_owner(context, _vital(context)))
    return {
        dist.name for dist in (*(dist for dist, _ in errors), *_for_other_python(context)) if dist
    }


def _wanted(context: DoctorContext) -> str:
    return context.target.arch if context.target.is_mac else "Linux"


def _vital(context: DoctorContext) -> set[str]:
    return {TENSORFLOW, *plugins(context.environment.tree)}


def _errors(
    context: DoctorContext, groups: Mapping[Distribution | None, list[str]]
) -> list[tuple[Distribution | None, UnloadableError]]:
    return [
        (dist, error)
        for dist, files in groups.items()
        for error in _fatal_errors(context, dist, files, _wanted(context))
    ]


def _for_other_python(context: DoctorContext) -> dict[Distribution, Minor]:
    return {
        dist: built
        for dist in context.environment.distributions
        if (built := dist.compiled_for) and built != context.target.python and dist.name != PLUGIN
    }


def _binaries_by_owner(
    context: DoctorContext, vital: set[str]
) -> dict[Distribution | None, list[str]]:
    """The binaries that exist. Those of `vital` that no package lists come under None."""
    groups: dict[Distribution | None, list[str]] = {
        dist: [file for file in dist.files if file.endswith(_BINARIES)]
        for dist in context.environment.distributions
        if dist.name == PLUGIN or not any(platform == "any" for *_, platform in dist.tags)
    }
    groups[None] = sorted(vital.difference(*groups.values()))
    return {dist: [*filter(context.environment.tree.locate, some)] for dist, some in groups.items()}


def _fatal_errors(
    context: DoctorContext, dist: Distribution | None, files: list[str], wanted: str
) -> list[UnloadableError]:
    core = dist is None or dist == context.environment.tensorflow_dist or dist.name == PLUGIN
    errors = []
    for path in files:
        try:
            with as_unloadable(path), context.environment.tree.open(path) as (file, size):
                found = architectures(file, size)
                if wanted not in found:
                    raise WrongArchitectureError(" and ".join(found))
                if core and context.target.is_mac:
                    read_image(file, size, context.target.arch)
        except UnloadableError as error:
            errors.append(error)
    # Some packages carry helpers for every platform beside their own modules.
    return [e for e in errors if core or len(errors) == len(files) or _EXTENSION.search(e.path)]


def _merge_faults(
    context: DoctorContext, faults: dict[Distribution | None, Finding]
) -> Iterator[Finding]:
    """Keep one finding for each kind of fault, about the first package that has it."""
    for id in ("wrong-architecture-binary", "damaged-binary"):
        causes = {dist: finding for dist, finding in faults.items() if finding.id == id}
        if causes:
            first, *others = causes.values()
            in_core = context.environment.tensorflow_dist in causes or None in causes
            to_reinstall = [] if in_core and id != "damaged-binary" else [*filter(None, causes)]
            evidence = (f"Also {other.summary}" for other in others)
            fix = reinstall_fixes(context, to_reinstall)
            yield context.fault(id, first.summary, *evidence, fix=fix)


def _wrong_python(context: DoctorContext) -> Iterator[Finding]:
    python = context.target.python
    evidence = tuple(
        f"{dist} is for {dotted(built)}" for dist, built in _for_other_python(context).items()
    )
    if evidence and python:
        summary = f"Some packages were compiled for another Python than {dotted(python)}."
        yield context.fault("wrong-python-binary", summary, *evidence)
