"""Finds the narrowest guard that makes graph mode right, and installs it if allowed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfmacenv.errors import TfmacenvError
from tfmacenv.findings import Check, Finding
from tfmacenv.probes.guard_hook import bypassed
from tfmacenv.verify.context import VerifyContext
from tfmacenv.verify.guards import Guard, install_guard, installed_guards, load_guards
from tfmacenv.verify.operations import run_operations, wrong_results
from tfmacenv.verify.outcomes import Outcome
from tfmacenv.verify.units import join_names


@dataclass(frozen=True)
class GuardResult:
    """`outcomes` describe the environment as it is left. `findings` cover its wrong values."""

    outcomes: Sequence[Outcome]
    check: Check
    findings: Sequence[Finding] = ()


def apply_guard(context: VerifyContext, outcomes: Sequence[Outcome], fix: bool) -> GuardResult:
    wrong = wrong_results(context, outcomes)
    graph_only = [outcome for outcome in outcomes if outcome.graph_only]
    if wrong is None or not graph_only:
        return GuardResult(outcomes, _check_installed(context), [wrong] if wrong else [])

    found = _find_guard(context, outcomes)
    context.session.restart()
    if found is None:
        check = Check("guard", "fail", "no guard makes graph mode right")
        tried = f"No guard cures it. Tried: {join_names([guard.id for guard in load_guards()])}."
        return GuardResult(outcomes, check, [replace(wrong, advice=(tried,))])

    guard, guarded = found
    names = join_names([outcome.operation.id for outcome in graph_only])
    if fix:
        try:
            install_guard(context.python.site_packages, guard)
        except TfmacenvError as error:
            check = Check("guard", "fail", f"{guard.id} cures it, and could not be installed")
            return GuardResult(outcomes, check, [wrong, *error.findings])
        context.progress(f"Installed the guard {guard.id}; checking that it takes effect")
        again = list(run_operations(context, [outcome.operation for outcome in graph_only]))
        if len(again) == len(graph_only) and all(outcome.correct for outcome in again):
            note = Finding(
                "guard-installed",
                "info",
                f"The {context.device} computed wrong values in graph mode ({names}). Installed "
                f"a guard that {guard.summary}, and they are right now.",
                fix=(context.verify("--remove-guards", label="Undo"),),
                advice=(f"Scripts and notebooks get it when they import TensorFlow. {guard.cost}",),
            )
            still = wrong_results(context, guarded)
            return GuardResult(
                guarded, _check_installed(context), [still, note] if still else [note]
            )

    if guard.id in installed_guards(context.python.site_packages):
        why = "TFMACENV_GUARDS bypasses it" if bypassed() else "Python does not load it"
        check = Check("guard", "fail", f"{guard.id} is installed, but {why}")
        lines = f"tf.config.optimizer.set_experimental_options({dict(guard.options)})"
        remedy = "Unset TFMACENV_GUARDS." if bypassed() else f"Start each script with {lines}."
        advice = f"The guard {guard.id} cures {names}, but {why}. {remedy}"
        return GuardResult(outcomes, check, [replace(wrong, advice=(advice,))])

    install = context.verify("--fix", label="Install the guard")
    advice = f"A guard that {guard.summary} cures {names}, and keeps the GPU. {guard.cost}"
    return GuardResult(
        outcomes,
        Check("guard", "fail", f"{guard.id} is needed, and is not installed"),
        [replace(wrong, fix=(install, *wrong.fix), advice=(advice,))],
    )


def _check_installed(context: VerifyContext) -> Check:
    guards = ", ".join(installed_guards(context.python.site_packages))
    if not guards:
        return Check("guard", "skipped", "no fault that a guard cures was found")
    if bypassed():
        return Check("guard", "warn", f"{guards} is installed, but TFMACENV_GUARDS bypasses it")
    return Check("guard", "pass", f"{guards} is installed")


def _find_guard(
    context: VerifyContext, outcomes: Sequence[Outcome]
) -> tuple[Guard, list[Outcome]] | None:
    """The first guard under which every graph_only check passes and no other begins to fail."""
    # Checks that fail for another reason stay as they are. The graph_only go first, to end early.
    retried = sorted(
        (o for o in outcomes if o.graph_only or o.status != "fail"), key=lambda o: not o.graph_only
    )
    graph_only = {outcome.operation for outcome in outcomes if outcome.graph_only}
    for guard in load_guards():
        context.progress(f"Graph mode is wrong; trying a guard that {guard.summary}")
        context.session.restart(guard.options)
        results = {}
        for outcome in run_operations(context, [outcome.operation for outcome in retried]):
            if outcome.status == "fail" or (
                outcome.operation in graph_only and not outcome.correct
            ):
                break
            results[outcome.operation] = outcome
        if len(results) == len(retried):
            return guard, [results.get(outcome.operation, outcome) for outcome in outcomes]
    return None
