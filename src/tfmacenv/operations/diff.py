"""The second step of create and sync: how the venv that is there differs from the plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import Record
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Package
from tfmacenv.lockfile.model import describe_target
from tfmacenv.matrix.judge import judge
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.operations.plan import InstallPlan
from tfmacenv.redact import comparable_url, redact, without_credentials
from tfmacenv.resolver.plan import Plan
from tfmacenv.target import dotted
from tfmacenv.variables import changed_selections, migrated_requirements, selections

_SEEDED = "pip"  # every venv has it, whether or not the lock does


@dataclass(frozen=True)
class Diff:
    python: Interpreter | None = None  # the venv's, if it runs
    record: Record | None = None  # the venv's, if tfmacenv built it
    add: Sequence[str] = ()
    change: Sequence[str] = ()
    remove: Sequence[str] = ()
    problems: Sequence[str] = ()  # with its Python or its files
    other_request: Sequence[str] = ()  # how the request that built it differs from this one
    user_packages: bool = False  # whether packages were added or changed since it was built

    def lines(self) -> list[str]:
        """A sentence for each difference. If there is none, the venv can stay."""
        return [
            *self.other_request,
            *self.problems,
            *(f"{item} is not in the lock" for item in self.remove),
            *self.change,
            *(f"{item} is missing" for item in self.add),
        ]

    def to_json(self) -> dict[str, Any]:
        return {key: list(getattr(self, key)) for key in ("add", "change", "remove", "problems")}


def compare(installed: Environment | None, plan: InstallPlan) -> Diff:
    """Compare a venv with the plan. Changes nothing."""
    path, target = plan.action.path, plan.target
    if installed is None:
        state = "is not a finished venv" if path.exists() else "does not exist"
        return Diff(problems=[f"{path} {state}"])
    python, record = installed.interpreter, installed.record
    if plan.lock:
        diff = _against_lock(installed, plan.lock.packages[target])
    elif record:
        diff = _against_request(installed, record, plan)
    else:
        diff = Diff(other_request=["it has no record of how it was built"])
    problems = list(diff.problems)
    if python is None:
        problems.insert(0, "its Python no longer runs: the one that it was built on may be gone")
    elif (python.minor, python.arch) != (target.python, target.arch):
        wanted = describe_target(target)
        problems.insert(0, f"it has Python {python.release} ({python.arch}), not {wanted}")
    # An egg has no RECORD, so its files count as the user's own and are never lost.
    own = {(dist.name, dist.version) for dist in installed.distributions if not dist.is_egg}
    untouched = record is not None and own <= record.installed.items()
    return replace(
        diff, python=python, record=record, problems=problems, user_packages=not untouched
    )


def recorded_inputs(plan: InstallPlan) -> dict[str, Any]:
    """What the venv's record stores of the plan. Equal inputs build the same venv."""
    target, resolution = plan.target, plan.resolution
    own = _user_inputs(resolution) if resolution else {}
    if plan.lock:
        pair = plan.lock.pair_packages(target)
        own["origins"] = {p.name: _origin(p) for p in plan.lock.packages[target]}
    else:
        assert resolution
        pair = resolution.pair.packages
    stack = [f"{name}=={version}" for name, version in pair.items()]
    python = target.python and dotted(target.python)
    return {"stack": stack, "platform": target.platform, "python": python, **own}


def _user_inputs(plan: Plan) -> dict[str, Any]:
    lines = (*map(str, plan.requirements), *(project.line for project in plan.local))
    limits = (*plan.user_constraints, *plan.locked)
    return {
        "extras": sorted(map(without_credentials, lines)),
        "constraints": sorted(without_credentials(str(line)) for line in limits),
        "selections": selections(plan.requirements),
    }


def _against_request(installed: Environment, record: Record, plan: InstallPlan) -> Diff:
    """Compare the inputs, the pair and its bounds. Users may upgrade their other packages."""
    assert plan.resolution
    inputs = recorded_inputs(plan)
    other = changed_selections(record.inputs.get("selections"), inputs.pop("selections"))
    if installed.interpreter is None:
        del inputs["python"]
    if "extras" not in record.inputs:  # sync records its lock's packages, and no request
        del inputs["extras"], inputs["constraints"]
        other.append("it was built from a lock")
    stored = dict(record.inputs)
    if isinstance(extras := stored.get("extras"), list):
        stored["extras"] = migrated_requirements([*map(str, extras)], inputs["extras"])
    changed = (key for key in inputs if stored.get(key) != inputs[key])
    other += [f"{key}: was {_words(stored.get(key))}, now {_words(inputs[key])}" for key in changed]
    if other:
        return Diff(other_request=other)
    versions, stack = installed.versions(), plan.resolution.stack
    fixed = {*plan.resolution.pair.packages, *DISTRIBUTIONS}
    expected = {name: v if name in fixed else "" for name, v in record.installed.items()}
    problems = installed.check_installed_files(expected)
    problems += [f"{name} was added" for name in fixed & versions.keys() - record.installed.keys()]
    problems += [p.summary for p in judge(plan.matrix, stack, plan.target, versions) if p.bound]
    return Diff(problems=problems)


def _words(value: object) -> str:
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "none"


def _against_lock(installed: Environment, packages: Sequence[Package]) -> Diff:
    locked = {package.name: package for package in packages}
    origins = installed.record.inputs.get("origins") if installed.record else None
    present, change, remove = {}, {}, []
    for dist in installed.distributions:
        package = locked.get(dist.name)
        if package is None or dist.is_egg:
            remove += [str(dist)] if dist.is_egg or dist.name != _SEEDED else []
            continue
        present[dist.name] = ""
        if package.version and not dist.has_version(package.version):
            change[dist.name] = f"{dist.name} is {dist.version}, not {package.version}"
        elif not _same_origin(package, origins):
            change.setdefault(dist.name, f"{dist.name} was not installed from the lock's files")
    return Diff(
        add=[f"{p.name} {p.version}".strip() for p in packages if p.name not in present],
        change=list(change.values()),
        remove=remove,
        problems=installed.check_installed_files(present),
    )


def _origin(package: Package) -> list[str]:
    """Return hash prefixes or the source, which tell two builds of one version apart."""
    return [digest[:12] for digest in package.hashes] or [redact(package.line())]


def _same_origin(package: Package, recorded: object) -> bool:
    if not isinstance(recorded, Mapping):  # no lock built it, so only versions can be compared
        return not package.source
    known = recorded.get(package.name)
    marks = {comparable_url(str(mark)) for mark in known} if isinstance(known, list) else set()
    return any(comparable_url(mark) in marks for mark in _origin(package))
