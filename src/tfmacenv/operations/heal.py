"""What create and lock --verify do when the user's packages do not import."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from tfmacenv.findings import Fix
from tfmacenv.fit.offers import Offers
from tfmacenv.fit.search import Fit
from tfmacenv.healing.heal import Healer
from tfmacenv.healing.trial import Trial
from tfmacenv.installers.failure import NAME
from tfmacenv.resolver.nearest import choices
from tfmacenv.units import join_names
from tfmacenv.verify.imports import ImportFailure


def heal(
    trial: Trial, offers: Offers, fit: Fit, failures: Sequence[ImportFailure]
) -> tuple[Fit | None, list[Fix]]:
    """Return a fit that imports and keeps all that the user named, or else the nearest commands."""
    search = trial.search
    search.progress(failures[0].summary)
    cured = Healer(trial).heal(fit, failures)
    if cured is None:
        return None, offers.resolved(_with_other_packages(offers, failures))
    place = cured.plan.stack, cured.plan.target.python
    allowed = choices(search.matrix, offers.target, cured.plan.spec)
    if cured.plan.stack == fit.plan.stack or any(
        (s.stack, s.target.python) == place for s in allowed
    ):
        return cured, []
    fix = offers.offer(cured)
    return None, [replace(fix, label=f"It imports on {fix.label}")]


def _with_other_packages(offers: Offers, failures: Sequence[ImportFailure]) -> Iterator[Fix]:
    """Offer --with without the limits that were in a cure's way, and without what fails."""
    action, spec = offers.action, offers.action.spec
    failed = [failure.package for failure in failures]
    suspects = {name for failure in failures for name in failure.suspects}
    flags = {
        line: re.match(rf"({NAME})(\[.*\])?", line.strip()) for line in spec.flags().requirements
    }
    names = {line: canonicalize_name(match[1]) for line, match in flags.items() if match}
    bare = {
        line: match[0]
        for line, match in flags.items()
        if match and names[line] in suspects and re.search("==|>|~=", line)
    }
    if bare:
        lines = tuple(bare.get(line, line) for line in spec.requirements)
        label = f"Without the limit on {join_names([names[line] for line in bare])}"
        yield Fix(replace(action, spec=replace(spec, requirements=lines)), label)
    if set(failed) <= set(names.values()):
        lines = tuple(line for line in spec.requirements if names.get(line) not in failed)
        without = replace(action, spec=replace(spec, requirements=lines))
        yield Fix(without, f"Without {join_names(failed)}")
