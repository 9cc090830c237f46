"""lock --verify: import the lock's packages on this machine, and cure them if they fail."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.errors import NoFitError
from tfmacenv.findings import Check, CheckResult, Finding, Fix, Reporter
from tfmacenv.fit.outcome import Fit
from tfmacenv.healing.trial import open_trial
from tfmacenv.host.machine import host_target
from tfmacenv.installers.python import pick_python
from tfmacenv.installers.solve import Solution
from tfmacenv.lockfile.make import LockMaker
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.select_target import targets_for
from tfmacenv.lockfile.targets import locked_plan
from tfmacenv.operations.cure import cure_or_offer
from tfmacenv.verify.imports import CHECK


def prove_lock(
    maker: LockMaker, lock: Lock, findings: list[Finding], ui: Reporter
) -> tuple[Lock, list[Finding], Check]:
    """Return the lock, which is made again if it needed a cure, with its findings and the check."""
    with open_trial(maker.search) as trial:
        try:
            fit = _own_fit(maker, lock, ui)
        except NoFitError as error:
            if error.cause.id != "not-covered":
                raise
            check, notes = _not_covered(error)
            return lock, [*findings, *notes], check
        imports, fixes = trial.check(fit), list[Fix]()
        if imports.failures:
            offers = maker.fitter.offers(maker.action, fit.plan.target.platform)
            cured, fixes = cure_or_offer(trial, offers, fit, imports.failures)
            if cured:
                spec = replace(maker.action.spec, cures=cured.plan.spec.cures)
                maker = replace(maker, action=replace(maker.action, spec=spec))
                lock, findings = maker.make()
                imports = trial.check(_own_fit(maker, lock, ui))
    check, errors = imports.result(fixes)
    return lock, [*errors, *findings], check


def _own_fit(maker: LockMaker, lock: Lock, ui: Reporter) -> Fit:
    """The lock's packages for this machine, on the newest of their Pythons that is installed."""
    machine = replace(host_target(), metal_gpu=None)  # imports need no GPU
    targets = {target.python: target for target in targets_for(lock, machine) if target.python}
    python = pick_python(machine, list(targets), None, lambda text: ui.confirm(text, False))
    target = targets[python.minor]
    ui.progress(f"Installing and importing the packages for {describe_target(target)}")
    plan = locked_plan(maker.matrix, lock, target, maker.action.spec)
    return Fit(plan, Solution(lock.packages[target]))


def _not_covered(error: NoFitError) -> CheckResult:
    summary = f"Nothing was verified: {error.cause.summary}"
    warning = replace(error.cause, severity="warning", summary=summary, fix=(), advice=())
    return Check(CHECK, "skipped", "the lock does not cover this machine"), [warning]
