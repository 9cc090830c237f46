"""Preferring current releases of the user's packages, and saying what holds the others back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from tfmacenv.findings import Finding, Fix
from tfmacenv.fit.keras2 import prefer_keras_2
from tfmacenv.fit.outcome import Blocked, Fit, moved
from tfmacenv.fit.outdated import Standing, standings
from tfmacenv.fit.search import Choices, PackageSearch
from tfmacenv.installers.solve import Solution
from tfmacenv.parallel import in_parallel
from tfmacenv.target import dotted

_MOST_MOVES = 3
_MOST_REASONS = 10  # each costs a resolution

# Makes the commands that would resolve with these floors.
NewerOffers = Callable[[Sequence[Requirement]], Sequence[Fix]]


def prefer_current(
    search: PackageSearch, fit: Fit, others: Choices, offers: NewerOffers = lambda _: ()
) -> Fit:
    """Move to the nearest of the others that suits the packages better, if one does.

    On it an old package is current, or one that is older than Keras 3 has Keras 2. None gets old.
    """
    found = _standings(search, fit)
    for name in [each.name for each in found if each.is_old][:_MOST_MOVES]:
        old = next((each for each in found if each.name == name and each.is_old), None)
        if old is None:
            continue
        search.progress(f"Looking for a stack that holds a newer {name} than {old.taken}")
        floors = (*_floors(found), old.floor)
        outcome = search.attempt(replace(fit.plan, floors=floors))
        if isinstance(outcome, Blocked):
            if outcome.obstacle.permanent:
                continue
            better = search.first_fit(search.plans(fit.plan, others()), floors)
            if better is None or better.solution.unbuilt:
                continue
            reason = f"{name} would be {old.taken}, an old release. {outcome.obstacle.summary}"
            outcome = moved(better, fit.plan, reason)
        fit, found = outcome, _standings(search, outcome)
    current = Fit(replace(fit.plan, floors=_floors(found)), fit.solution)
    fit = prefer_keras_2(search, current, others)
    found = found if fit.solution is current.solution else _standings(search, fit)
    notes = _notes(search, fit, found, offers)
    # The floors keep a lock from taking an old release to match another target.
    plan = replace(fit.plan, floors=_floors(found), findings=(*fit.plan.findings, *notes))
    return Fit(plan, fit.solution)


def raise_old(search: PackageSearch, fit: Fit) -> Fit:
    """In an environment, move other packages until each old release is the newest that can be."""
    settled = set[str]()
    for _ in range(_MOST_REASONS):
        found = _standings(search, fit)
        old = next((each for each in found if each.is_old and each.name not in settled), None)
        if old is None:
            break
        for floor in (old.floor, Requirement(f"{old.name}>{old.taken.public}")):
            outcome = search.attempt(replace(fit.plan, floors=(*fit.plan.floors, floor)))
            if isinstance(outcome, Fit) and _loses_nothing(outcome.solution, fit.solution):
                fit = outcome
                break
        else:
            settled.add(old.name)
    return fit


def _loses_nothing(new: Solution, old: Solution) -> bool:
    """A resolver gives up a companion rule's hold sooner than a floor."""
    return not new.unbuilt and {*old.holds} <= {*new.holds}


def _standings(search: PackageSearch, fit: Fit) -> list[Standing]:
    plan, preferred = search.prepare(fit.plan)
    plan = replace(plan, requirements=(*plan.requirements, *search.local_needs(plan)))
    return standings(plan, fit.solution, search.engine.releases, preferred)


def _floors(found: Iterable[Standing]) -> tuple[Requirement, ...]:
    return tuple(each.floor for each in found if not each.is_old)


def _notes(
    search: PackageSearch, fit: Fit, found: list[Standing], offers: NewerOffers
) -> list[Finding]:
    behind = sorted((each for each in found if each.is_behind), key=lambda each: not each.is_old)
    reasons = in_parallel(lambda each: _reason(search, fit, each), behind[:_MOST_REASONS], 4)
    reasons += [""] * len(behind)
    notes, lines = list[Finding](), []
    for each, reason in zip(behind, reasons):
        versions = f"{each.name} {each.taken} is taken, not {each.newest.version}."
        if each.is_old:
            fixes = offers((*_floors(found), each.floor)) if len(notes) < _MOST_MOVES else ()
            summary = f"{versions} {reason}".strip()
            notes.append(Finding("old-release", "warning", summary, fix=tuple(fixes)))
        else:
            lines.append(f"{versions} {reason}".strip())
    summary = "Some of your packages are a little behind their newest releases."
    return [*notes, Finding("old-release", "info", summary, tuple(lines))] if lines else notes


def _reason(search: PackageSearch, fit: Fit, standing: Standing) -> str:
    """What keeps a package from its newest release, or an old one from any that is current."""
    python, newest = fit.plan.target.python, standing.newest
    assert python
    if not (standing.is_old or newest.allows(python)):
        return f"That needs Python{newest.requires_python}, and this is {dotted(python)}."
    floor = Requirement(f"{standing.name}>={newest.version.public}")
    outcome = search.attempt(
        replace(fit.plan, floors=(standing.floor if standing.is_old else floor,))
    )
    if isinstance(outcome, Blocked):
        return outcome.obstacle.summary
    return "That would change the versions of other packages."
