"""Whether a lock gives each Mac that it covers a TensorFlow that loads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from tfmacenv.actions import ConstraintFormat, Constraints
from tfmacenv.doctor.context import MachineContext
from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.findings import Check, CheckResult, Finding, Fix, Severity, judged
from tfmacenv.lockfile.model import Lock
from tfmacenv.lockfile.staleness import known_bad
from tfmacenv.lockfile.store import read_lock
from tfmacenv.matrix import inventory
from tfmacenv.matrix.judge import BOUND_BROKEN, CANNOT_INSTALL, CANNOT_LOAD, Problem, judge
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import (
    DISTRIBUTIONS,
    MAC_DISTRIBUTIONS,
    PAIR_NAMES,
    PLUGIN,
    Pair,
    pair_packages,
    parse_version,
)
from tfmacenv.matrix.tags import accepts
from tfmacenv.project.declared import Declared, LockedPackage
from tfmacenv.project.dependency_files import LOCK_LIMIT
from tfmacenv.project.folder import is_our_lock
from tfmacenv.project.formats import LOCKS, format_by_name, format_of
from tfmacenv.project.locked import installed_on, installs
from tfmacenv.project.projects import read_other_lock
from tfmacenv.project.spec import Spec
from tfmacenv.target import ARCHES, PLATFORMS, PYTHONS, Target, mac_kinds, span
from tfmacenv.units import join_names

CHECK = "lock"
_TOOLS: dict[str, ConstraintFormat] = {"uv.lock": "uv", "poetry.lock": "poetry"}


class _Verdict(NamedTuple):
    target: Target
    pair: dict[str, str]
    findings: Sequence[Finding]
    label: str = ""  # the extra or the group that brings the pair


def is_lock(path: Path) -> bool:
    """Whether a PATH is meant as a lock, and not as an environment or its interpreter."""
    named = format_by_name(path.name) in LOCKS
    return (named and not path.is_dir()) or (path.is_file() and not os.access(path, os.X_OK))


def check_locks(host: MachineContext, paths: Sequence[Path], named: bool) -> CheckResult:
    """A lock that is not `named` may be unreadable, which is then only a warning."""
    findings, described, lines = list[Finding](), [], []
    for path in paths:
        try:
            verdicts, fixes = _judge(path, host)
        except InputError as error:
            if named:
                raise
            findings.append(replace(error.cause, severity="warning"))
            lines.append(f"{path} cannot be read.")
            continue
        findings += _merged(path, verdicts, fixes)
        targets = [{**each.target.to_json(), "packages": each.pair} for each in verdicts]
        described.append({"path": str(path), "targets": targets})
        lines.append(_summary(path, verdicts))
    if not (findings or any(each["targets"] for each in described)):
        return Check(CHECK, "skipped", " ".join(lines), {"locks": described}), []
    return judged(CHECK, findings, " ".join(lines), locks=described)


def _judge(path: Path, host: MachineContext) -> tuple[list[_Verdict], list[Fix]]:
    if not os.path.lexists(path):
        raise InputError(f"There is no lock {path}.", id="no-lock")
    text = read_text(path, "lock", LOCK_LIMIT)
    if is_our_lock(text):
        return _judge_ours(read_lock(path), host), []
    format = format_of(path, text)
    if format not in LOCKS:
        raise InputError(
            f"{path} is neither an environment nor a uv.lock, poetry.lock, Pipfile.lock or pylock.",
            id="no-environment",
        )
    if not text.strip():
        raise InputError(f"The lock {path} is empty.", id="bad-lock")
    try:
        verdicts = _judge_other(read_other_lock(path, format, text), host)
    except ValueError as error:
        raise InputError(f"The lock {path} is damaged: {error}.", id="bad-lock") from None
    return verdicts, constraint_fixes(format, host.matrix)


def _judge_ours(lock: Lock, host: MachineContext) -> list[_Verdict]:
    macs = (target for target in lock.packages if target.is_mac and _is_meant(target, host))
    return [_Verdict(t, lock.pair_packages(t), known_bad(lock, t, host.matrix)) for t in macs]


def _judge_other(declared: Declared, host: MachineContext) -> list[_Verdict]:
    if not any(package.name in PAIR_NAMES for package in declared.packages):
        return []
    spec = Spec(requires_python=reduce(and_, declared.requires_python, SpecifierSet()))
    targets = [
        Target.of(platform, python)
        for platform in PLATFORMS
        for python in PYTHONS
        if platform.startswith("macos") and spec.allows_python(python)
    ]
    verdicts: list[_Verdict] = []
    without_wheel: list[_Verdict] = []
    for install in installs(declared):
        for target in (target for target in targets if _is_meant(target, host)):
            packages = installed_on(declared, install, target)
            mac = replace(target, macos=host.flags.macos)
            if verdict := _judge_packages(host.matrix, packages, mac):
                earlier = (each for each in verdicts if each.target == mac)
                if all(each[1:3] != verdict[1:3] for each in earlier):
                    verdicts.append(verdict._replace(label=install.label))
            elif PLUGIN in packages and target.arch == "arm64":
                without_wheel.append(_not_installable(packages, mac))
    return verdicts or without_wheel


def _is_meant(target: Target, host: MachineContext) -> bool:
    flags = host.flags
    arch = flags.arch or flags.hardware
    return flags.python in (None, target.python) and arch in (None, target.arch)


def _judge_packages(
    matrix: Matrix, packages: Mapping[str, LockedPackage], target: Target
) -> _Verdict | None:
    """None if the lock has no TensorFlow for this Mac."""
    versions = {name: package.version for name, package in packages.items()}
    named = [packages[name] for name in DISTRIBUTIONS if name in packages]
    real = [package for package in named if not _is_stub(package, target)]
    if not named or not all(_has_wheel(package, target) for package in real or named):
        return None
    own = pair_packages(versions)
    if len(real) != 1:
        return _Verdict(target, own, [_not_one(named, real)])
    pair = Pair.of({name: versions[name] for name in (real[0].name, PLUGIN) if name in versions})
    findings = [*map(_finding, judge(matrix, pair, target, versions))] if pair else []
    if PLUGIN not in packages or _has_wheel(packages[PLUGIN], target):
        return _Verdict(target, own, findings)
    if target.arch != "arm64":  # the newer plugins were never meant for it
        return None
    summary = f"{PLUGIN} {versions[PLUGIN]} has no wheel, so the lock cannot be installed."
    fatal = [finding for finding in findings if finding.id == CANNOT_LOAD]
    return _Verdict(target, own, fatal or [Finding(CANNOT_INSTALL, "warning", summary)])


def _not_one(named: Sequence[LockedPackage], real: Sequence[LockedPackage]) -> Finding:
    if real:
        summary = f"{real[0].name} and {real[1].name} are both installed, into one folder."
        return Finding("files-owned-twice", "error", summary)
    summary = f"{named[0].name} {named[0].version} is only a stub, and its code is not locked."
    return Finding("installer-metadata-mismatch", "error", summary)


def _not_installable(packages: Mapping[str, LockedPackage], target: Target) -> _Verdict:
    own = pair_packages({name: package.version for name, package in packages.items()})
    summary = f"It has {PLUGIN}, and no TensorFlow that can be installed."
    return _Verdict(target, own, [Finding(CANNOT_INSTALL, "error", summary)])


def _finding(problem: Problem) -> Finding:
    is_mild = problem.installed_id in (BOUND_BROKEN, CANNOT_INSTALL)
    severity: Severity = "warning" if is_mild else "error"
    return Finding(problem.installed_id, severity, problem.summary, problem.evidence)


def _is_stub(package: LockedPackage, target: Target) -> bool:
    version = parse_version(package.version)
    wheel = inventory.find_wheel(package.name, version, target) if version else None
    return bool(wheel and wheel.stub)


def _has_wheel(package: LockedPackage, target: Target) -> bool:
    """By the lock's own list of files, or else by the inventory's."""
    if package.files:
        stems = (name.removesuffix(".whl") for name in package.files if name.endswith(".whl"))
        tags = (stem.split("-")[-3:] for stem in stems if stem.count("-") > 3)
        return any(accepts(target, f"{python}-{abi}", platform) for python, abi, platform in tags)
    version = parse_version(package.version)
    if version is None or not inventory.release_wheels(package.name, version):
        return target.arch == "arm64" and package.name in (*MAC_DISTRIBUTIONS, PLUGIN)
    return inventory.find_wheel(package.name, version, target) is not None


def constraint_fixes(format: str, matrix: Matrix) -> list[Fix]:
    """The commands after which a lock of this format keeps to a working pair."""
    spec = Spec(matrix=matrix.team_file)
    if not (tool := _TOOLS.get(format)):
        return [Fix(Constraints(spec), "The limits to make it again with")]
    write = Constraints(spec, format=tool, write=True)
    return [Fix(write, "In the project's folder"), Fix.of(tool, "lock", label="And then")]


def _merged(path: Path, verdicts: Sequence[_Verdict], fixes: Sequence[Fix]) -> Iterator[Finding]:
    """One finding for each fault, which says where it is."""
    places: dict[tuple[Finding, str], list[Target]] = {}
    for verdict in verdicts:
        for finding in verdict.findings:
            places.setdefault((finding, verdict.label), []).append(verdict.target)
    for (finding, label), targets in places.items():
        if finding.fix:  # one of our own locks, whose findings say all that
            yield finding
            continue
        where = f"In {path}{label and f' with {label}'}, on {_where(targets)}"
        is_curable = finding.id != CANNOT_INSTALL or finding.severity == "error"
        yield replace(finding, summary=f"{where}: {finding.summary}", fix=(*fixes,) * is_curable)


def _where(targets: Sequence[Target]) -> str:
    pythons = {arch: {t.python for t in targets if t.arch == arch and t.python} for arch in ARCHES}
    return " and ".join(
        f"{mac_kinds(a)} with Python {span(own)}" for a, own in pythons.items() if own
    )


def _summary(path: Path, verdicts: Sequence[_Verdict]) -> str:
    pairs = dict.fromkeys(str(pair) for each in verdicts if (pair := Pair.of(each.pair)))
    return f"{path}: {join_names([*pairs]) if pairs else 'no TensorFlow for a Mac'}."
