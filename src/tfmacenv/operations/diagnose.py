"""`tfmacenv diagnose`, below the command line."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tfmacenv.actions import Create, Repair, folder_has_lock
from tfmacenv.diagnose.availability import live_catalogs, shipped_catalog
from tfmacenv.diagnose.candidates import DiagnosisContext, is_from_elsewhere
from tfmacenv.diagnose.explain import explain_log, first_cause
from tfmacenv.diagnose.facts import LogFacts, read_facts
from tfmacenv.diagnose.log import LogText
from tfmacenv.diagnose.missing_wheel import judge_requirement
from tfmacenv.diagnose.reading import read_log
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement, read_unmet
from tfmacenv.environments.mendable import has_stack, with_repair_from_log
from tfmacenv.errors import InputError, TfmacenvError, UsageError
from tfmacenv.findings import Finding, Fix
from tfmacenv.host import machine
from tfmacenv.matrix.inventory import PROJECTS
from tfmacenv.project.load import project_matrix
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.suggest import spec_for_fixes
from tfmacenv.target import PartialTarget, Target

# The packages of Apple's, Homebrew's, python.org's and pyenv's own Pythons, and a user's for them.
_SHARED_PYTHON = re.compile(
    r"(?:/opt/homebrew|/usr/local|/versions/[\d.]+|/Library/Python/[\d.]+|/\.local)"
    r"(?:/lib/python[\d.]*)?/site-packages/",
    re.IGNORECASE,
)


class Diagnosis(NamedTuple):
    findings: list[Finding]
    facts: LogFacts
    unmet: list[UnmetRequirement]
    empty_log: bool = False

    @property
    def cause(self) -> str | None:
        return first_cause(self.findings)

    def to_json(self) -> dict[str, Any]:
        requirements = [str(unmet) for unmet in self.unmet]
        return {"cause": self.cause, "requirements": requirements, "log": self.facts.to_json()}


def diagnose(
    chunks: Iterable[str],
    requirement: str | None,
    flags: PartialTarget,
    team_file: Path | None,
    online: bool = False,
) -> Diagnosis:
    """Explain the log in `chunks`. With a `requirement`, say instead whether that installs."""
    matrix = project_matrix(team_file)
    if flags.describes_a_mac:
        machine.complete_target(flags)  # refuses an impossible Mac
    log = read_log(chunks)
    facts = read_facts(log)
    catalogs = live_catalogs() if online else shipped_catalog
    remembered, locked = _folder_lock()
    action = Create(spec=spec_for_fixes(matrix, remembered), has_flags=team_file is not None)
    context = DiagnosisContext(facts, _users_mac(flags, facts), matrix, action, catalogs, locked)
    if requirement is not None:
        asked = _parse_requirement(requirement, online)
        return Diagnosis(judge_requirement(asked, context), facts, [asked])
    unmet = read_unmet(log)
    findings = explain_log(log, unmet, context)
    if _is_mendable(log, context):
        repair = Repair(matrix=team_file)
        findings = [with_repair_from_log(finding, repair) for finding in findings]
    return Diagnosis(findings, facts, unmet, empty_log=not log.text)


def _is_mendable(log: LogText, context: DiagnosisContext) -> bool:
    """Whether the log is from an environment that repair may change, on a Python with a stack."""
    target = context.fix_target()
    if target is None or context.likeliest.rosetta or _SHARED_PYTHON.search(log.text):
        return False
    return has_stack(context.matrix, replace(target, python=context.python), gpu=True)


def _folder_lock() -> tuple[Spec, tuple[Target, ...]]:
    """The flags and the targets of the lock that a bare create would use."""
    if not folder_has_lock():
        return Spec(), ()
    from tfmacenv.lockfile.inputs import load_folder_lock  # slow to import

    with suppress(TfmacenvError):  # a broken lock must not stop a diagnosis
        if found := load_folder_lock():
            lock, relock = found
            return relock.spec.flags(), tuple(lock.packages)
    return Spec(), ()


def _users_mac(flags: PartialTarget, facts: LogFacts) -> PartialTarget:
    """Return what the flags say, completed from this Mac unless the log is from another."""
    if not flags.describes_a_mac and (here := machine.read_machine()).is_mac:
        this_mac = PartialTarget("macos", hardware=here.hardware, macos=here.macos)
        if not is_from_elsewhere(facts, this_mac):
            return replace(this_mac, python=flags.python, arch=flags.arch)
    # An Intel Python does not imply an Intel Mac: it may run under Rosetta.
    hardware = flags.hardware or ("arm64" if flags.arch == "arm64" else None)
    is_mac = flags.describes_a_mac or (flags.arch and not flags.interpreter)
    return replace(flags, os="macos" if is_mac else None, hardware=hardware)


def _parse_requirement(text: str, online: bool) -> UnmetRequirement:
    try:
        parsed = Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        parsed = None
    if parsed is None or parsed.url:
        raise UsageError(f"{text!r} is not a requirement such as tensorflow-macos==2.9.0.")
    asked = UnmetRequirement(canonicalize_name(parsed.name), parsed.specifier)
    if not online and asked.name not in (*PROJECTS, *load_signatures().wrong_names):
        raise InputError(
            f"tfmacenv has no list of the wheels of {asked.name}, but can ask the index.",
            id="unknown-package",
            fix=[Fix.of("tfmacenv", "diagnose", "--requirement", asked, "--online")],
        )
    return asked
