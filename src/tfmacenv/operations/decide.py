"""The third step of create and sync: whether the venv that is there may be replaced."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from tfmacenv.actions import Doctor, Sync
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError, TfmacenvError
from tfmacenv.findings import Finding, Fix, Reporter
from tfmacenv.installers.pip_config import local_path
from tfmacenv.lockfile.staleness import known_bad
from tfmacenv.operations.diff import Diff, recorded_inputs
from tfmacenv.operations.plan import InstallPlan


def approve_build(
    plan: InstallPlan, diff: Diff, venv: VenvTransaction, ui: Reporter
) -> list[Finding]:
    """Raise unless the plan may be built at the venv's path. Returns what to tell the user."""
    action = plan.action
    venv.check_replaceable(_local_inputs(plan))
    if plan.lock and (bad := known_bad(plan.lock, plan.target, plan.matrix)):
        raise TfmacenvError.of(*bad)
    if venv.vacant:
        return []
    if isinstance(action, Sync) or action.force:
        _confirm(plan, diff, ui)
        return []
    if plan.lock and plan.resolution and _only_pins_differ(plan, diff):
        summary = f"{action.path} did not match {plan.lock.path}, so it was built again."
        return [Finding("venv-rebuilt", "warning", summary, tuple(diff.lines()))]
    if plan.lock:
        raise _needs_force(plan, diff, "does not match the lock")
    if diff.record is None:
        raise _needs_force(plan, Diff(), "was not created by tfmacenv")
    if diff.other_request:
        raise _needs_force(plan, diff, "was built for another request")
    if diff.user_packages:
        raise _needs_force(plan, diff, "is damaged or changed, and has packages that you installed")
    summary = f"{action.path} was damaged, so it was built again."
    return [Finding("venv-rebuilt", "warning", summary, tuple(diff.lines()))]


def sync_fix(plan: InstallPlan) -> Fix:
    """The command that makes the venv match the plan's lock."""
    action = plan.action
    if action.kernel:  # sync has no such flag
        return Fix(replace(action, force=True), "Make it match")
    assert plan.lock
    return Fix(replace(action.convert_to(Sync), lock=plan.lock.path, force=False), "Make it match")


def _only_pins_differ(plan: InstallPlan, diff: Diff) -> bool:
    """Whether tfmacenv built the venv for the same stack, and no package would be lost."""
    same_stack = diff.record and diff.record.inputs.get("stack") == recorded_inputs(plan)["stack"]
    return bool(same_stack) and not (diff.user_packages or diff.remove)


def _local_inputs(plan: InstallPlan) -> list[Path]:
    """The folders and files that the install will read."""
    if plan.lock is None:
        return [project.path for project in plan.spec.parsed.local]
    packages = plan.lock.packages[plan.target]
    paths = {p.name: local_path(p.source) for p in packages if p.source and p.is_local}
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"{plan.lock.path} installs {name} from {path}, which is gone.")
    return [*paths.values(), *filter(None, [plan.action.wheelhouse])]


def _confirm(plan: InstallPlan, diff: Diff, ui: Reporter) -> None:
    """Say what will be removed, and ask before replacing a venv that tfmacenv did not build."""
    action = plan.action
    if diff.remove:
        ui.paragraph(f"Not in the lock, so to be removed: {', '.join(diff.remove)}.")
    question = f"tfmacenv did not build {action.path}. Replace it?"
    if not (diff.record or action.force or ui.confirm(question, action.yes)):
        raise InputError(
            f"The venv {action.path} was not created by tfmacenv, so it is replaced only if you "
            "agree.",
            id="venv-exists",
            evidence=diff.lines(),
            fix=[Fix(replace(action, yes=True), "Replace it")],
            result={"drift": diff.to_json()},
        )


def _needs_force(plan: InstallPlan, diff: Diff, state: str) -> InputError:
    action = plan.action
    fixes = [
        Fix(replace(action, force=True), "Replace it"),
        Fix(Doctor(action.path, plan.spec.matrix), "Examine it"),
    ]
    return InputError(
        f"The venv {action.path} {state}, so create replaces it only with --force.",
        id="venv-exists",
        evidence=diff.other_request or diff.lines(),
        fix=[sync_fix(plan)] if plan.lock else fixes,
    )
