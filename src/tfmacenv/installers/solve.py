"""Resolving a plan to exact packages, of which only one owns the `tensorflow` folder."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tfmacenv.findings import Finding
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine, Package, ResolveRequest, scratch
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.sources import with_variables
from tfmacenv.matrix import inventory
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN, Pair
from tfmacenv.resolver.plan import Plan
from tfmacenv.variables import expand


@dataclass(frozen=True)
class Solution:
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...] = ()


def pinned_solution(plan: Plan) -> Solution:
    return Solution(tuple(Package(name, version) for name, version in plan.pins.items()))


def resolve_dependencies(
    plan: Plan,
    engine: Engine,
    preferences: Mapping[str, str] | None = None,
    *,
    python: Interpreter | None = None,
    via: bool = False,
) -> Solution:
    """Resolve the pair with the user's packages. `preferences` replaces the plan's pins."""
    asked = {requirement.name for requirement in plan.requirements}
    pair, added = plan.pair, _additions(plan, asked)
    kept = plan.pins if preferences is None else preferences
    with scratch() as folder:
        while True:
            stand_ins = _stand_ins(plan, pair.distribution, folder)
            request = _request(plan, pair, added, stand_ins)
            request = replace(request, preferences=kept, python=python, via=via)
            packages = _resolved(engine, request, plan)
            names = {package.name for package in packages}
            more = _additions(plan, names)
            if pair.distribution == "tensorflow-cpu" and "tensorflow" in names:
                pair = replace(pair, distribution="tensorflow")  # Linux has that name too
            elif more.keys() <= names:
                break
            added.update(more)
    notes = [
        Finding("companion-added", "info", f"{name} was added. {why}")
        for name, why in added.items()
        if name not in asked
    ]
    notes += [_stand_in_note(name, pair.distribution) for name in stand_ins if name in names]
    real = (
        replace(package, via=tuple(name for name in package.via if name not in stand_ins))
        for package in with_variables(packages, plan.requirements)
        if package.name not in stand_ins
    )
    return Solution(tuple(real), (*notes, *_limit_notes(plan, names)))


def _request(
    plan: Plan, pair: Pair, added: Iterable[str], stand_ins: Mapping[str, Path]
) -> ResolveRequest:
    requirements = [
        *(f"{name}=={version}" for name, version in pair.packages.items()),
        *plan.stack.adds,
        *(expand(str(requirement)) for requirement in plan.requirements),
        *(project.line for project in plan.local),
        *added,
    ]
    constraints = [
        *map(str, plan.constraints),
        *(f"{name}=={pair.tensorflow}" for name in DISTRIBUTIONS),
        *(f"{name} @ {path.as_uri()}" for name, path in stand_ins.items()),
    ]
    return ResolveRequest(plan.target, requirements, constraints, build=plan.build)


def _resolved(engine: Engine, request: ResolveRequest, plan: Plan) -> list[Package]:
    try:
        return engine.resolve(request)
    except InstallerFailed as error:
        # The installer names our limits without their reasons.
        limits = {b.requirement.name: f"{b.requirement}: {b.why}" for b in plan.bounds}
        limits.update({rule.package: rule.why for rule in plan.companions if rule.limit})
        reasons = tuple(why for name, why in limits.items() if name in error.failure.limited)
        if not reasons:
            raise
        summary = f"tfmacenv set some of these limits, for {plan.pair}."
        raise error.amended(Finding("stack-bounds", "info", summary, reasons)) from None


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
    wheels, target, version = {}, plan.target, plan.pair.tensorflow
    for name in DISTRIBUTIONS:
        if name == distribution or (name in plan.pins and name != plan.pair.distribution):
            continue
        # Loading the inventory is not free, and only a Mac's two names have stubs for each other.
        real = target.is_mac and inventory.find_wheel(name, version, target)
        if not (real and real.stub):
            wheels[name] = _empty_wheel(folder, name, str(version))
    if not plan.pair.metal:  # a package must not slip in a plugin that nobody checked
        plugin = plan.stack.metal or inventory.versions(PLUGIN)[-1]
        wheels[PLUGIN] = _empty_wheel(folder, PLUGIN, str(plugin))
    return wheels


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    layout = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in {"METADATA": metadata, "WHEEL": layout, "RECORD": ""}.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
    return path


def _stand_in_note(name: str, distribution: str) -> Finding:
    if name == PLUGIN:
        summary = f"A package requires {PLUGIN}. It was left out: this stack has no plugin."
        return Finding("requirement-dropped", "warning", summary)
    return Finding(
        "distribution-substituted",
        "info",
        f"A package requires {name} by name. {distribution} serves it instead.",
        advice=(f"`pip check` will report {name} as missing. Do not install it.",),
    )
