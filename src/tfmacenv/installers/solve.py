"""A plan and its extras to exact packages, with one owner for the `tensorflow` folder."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tfmacenv.errors import InstallerFailed
from tfmacenv.findings import Finding
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine, Package, ResolveRequest
from tfmacenv.installers.sources import with_variables
from tfmacenv.matrix.inventory import load_inventory
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.plan import Plan
from tfmacenv.variables import expand


@dataclass(frozen=True)
class Solution:
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...] = ()


def pinned_solution(plan: Plan) -> Solution:
    return Solution(tuple(Package(name, version) for name, version in plan.pins.items()))


def solve(
    plan: Plan,
    engine: Engine,
    preferences: Mapping[str, str] | None = None,
    *,
    local: Sequence[str] = (),
    python: Interpreter | None = None,
    via: bool = False,
) -> Solution:
    """`preferences` replaces the pins as the versions to keep. `local` holds folders, as lines."""
    asked = {requirement.name for requirement in plan.requirements}
    distribution, added = plan.distribution, _additions(plan, asked)
    with TemporaryDirectory(prefix="tfmacenv-") as folder:
        while True:
            stand_ins = _stand_ins(plan, distribution, Path(folder))
            pair = {distribution: str(plan.tensorflow), PLUGIN: plan.packages.get(PLUGIN)}
            problem = ResolveRequest(
                target=plan.target,
                requirements=[
                    *(f"{name}=={version}" for name, version in pair.items() if version),
                    *plan.stack.adds,
                    *(expand(str(requirement)) for requirement in plan.requirements),
                    *local,
                    *added,
                ],
                constraints=[
                    *map(str, plan.constraints),
                    *(f"{n}=={plan.tensorflow}" for n in DISTRIBUTIONS),
                    *(f"{name} @ {path.as_uri()}" for name, path in stand_ins.items()),
                ],
                preferences=plan.pins if preferences is None else preferences,
                build=plan.build,
                python=python,
                via=via,
            )
            packages = _resolved(engine, problem, plan)
            names = {package.name for package in packages}
            more = _additions(plan, names)
            if distribution == "tensorflow-cpu" and "tensorflow" in names:
                distribution = "tensorflow"  # on Linux the name that is asked for can be had
            elif more.keys() <= names:
                break
            added.update(more)
    notes = [
        Finding("companion-added", "info", f"{name} was added. {why}")
        for name, why in added.items()
        if name not in asked
    ]
    notes += [_stand_in_note(name, distribution) for name in stand_ins if name in names]
    notes += _limit_notes(plan, names)
    kept = (
        replace(package, via=tuple(name for name in package.via if name not in stand_ins))
        for package in with_variables(packages, plan.requirements)
        if package.name not in stand_ins
    )
    return Solution(tuple(kept), tuple(notes))


def _resolved(engine: Engine, problem: ResolveRequest, plan: Plan) -> list[Package]:
    try:
        return engine.resolve(problem)
    except InstallerFailed as failure:
        # The installer's words name our limits without their reasons.
        limits = {
            bound.requirement.name: f"{bound.requirement}: {bound.why}" for bound in plan.bounds
        }
        limits.update({rule.package: rule.why for rule in plan.companions if rule.limit})
        reasons = tuple(
            why
            for name, why in limits.items()
            if any(f"{name}{operator}" in failure.output for operator in "<>=")
        )
        if reasons:
            summary = f"tfmacenv set some of these limits, for {plan}."
            failure.findings.append(Finding("stack-bounds", "info", summary, reasons))
        raise


def _additions(plan: Plan, names: set[str]) -> dict[str, str]:
    return {new: rule.why for rule in plan.companions if rule.package in names for new in rule.adds}


def _limit_notes(plan: Plan, names: set[str]) -> list[Finding]:
    limited = {limit.name: limit for limit in plan.constraints}
    return [
        Finding("companion-limited", "info", f"{limited[rule.package]} was applied: {rule.why}")
        for rule in plan.companions
        if rule.limit and rule.package in names and rule.package in limited
    ]


def _stand_ins(plan: Plan, distribution: str, folder: Path) -> dict[str, Path]:
    """Empty wheels for TensorFlow's other names, which exist only while resolving.

    Leaving those names out would also lose the version limits that packages put on them.
    """
    wheels = {}
    for name in DISTRIBUTIONS:
        if name == distribution or (name in plan.pins and name != plan.distribution):
            continue
        # Loading the inventory is not free, and only a Mac's two names have stubs for each other.
        real = plan.target.is_mac and load_inventory().wheel(name, plan.tensorflow, plan.target)
        if not (real and real.stub):
            wheels[name] = _empty_wheel(folder, name, str(plan.tensorflow))
    if not plan.has_plugin:  # a package must not slip in a plugin that nobody checked
        plugin = plan.stack.metal or load_inventory().versions(PLUGIN)[-1]
        wheels[PLUGIN] = _empty_wheel(folder, PLUGIN, str(plugin))
    return wheels


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        info = f"{stem}.dist-info"
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    return path


def _stand_in_note(name: str, distribution: str) -> Finding:
    if name == PLUGIN:
        summary = f"A package requires {PLUGIN}. It was left out: this stack has no plugin."
        return Finding("requirement-dropped", "warning", summary)
    return Finding(
        "distribution-substituted",
        "info",
        f"A package requires {name} by name. {distribution} serves it instead.",
        advice=(f"`pip check` will miss {name}. Do not install it.",),
    )
