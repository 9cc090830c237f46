"""A stack and a Python for each of a lock's targets, as alike as their packages allow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tfmacenv.fit.current import NewerOffers, prefer_current
from tfmacenv.fit.outcome import Fit, Unsolved
from tfmacenv.fit.search import PackageSearch
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.nearest import choices
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.select import Selection
from tfmacenv.target import Target

INTEL = "macos-x86_64"


@dataclass
class TargetFitter:
    search: PackageSearch
    current: bool  # whether to look for current releases, which an offer does without
    known: Sequence[Fit] = ()  # plans that have been resolved already
    _unbuilt: list[Unsolved] = field(default_factory=list)  # those that only need --build

    def fit(self, groups: Sequence[Sequence[Plan]], offers: NewerOffers) -> list[Plan]:
        """Fit each group's first platform, and then the others as near to it as they can be."""
        fitted = []
        try:
            for first, *rest in groups:
                if not self.known:
                    self.search.progress(f"Resolving your packages for {first.target.platform}")
                fit = self._find(first, self._choices(first))
                if self.current and not self._unbuilt:
                    fit = prefer_current(self.search, fit, partial(self._choices, fit.plan), offers)
                moved = (fit.plan.stack, fit.plan.target) != (first.stack, first.target)
                fitted += [fit.plan, *in_parallel(partial(self._follow, fit.plan, moved), rest)]
        except Unsolved as unsolved:
            raise unsolved.including(self._unbuilt) from None
        if self._unbuilt:
            raise self._unbuilt[0].including(self._unbuilt[1:])
        return [plan.on_oldest_macos() for plan in fitted]

    def _follow(self, lead: Plan, moved: bool, plan: Plan) -> Plan:
        is_twin = not plan.target.is_mac and lead.target.platform != INTEL

        def distance(each: Selection | Plan) -> tuple[bool, bool]:
            return is_twin and each.stack != lead.stack, each.target.python != lead.target.python

        others = sorted(self._choices(plan), key=distance)
        if moved and others and distance(others[0]) < distance(plan):
            plan = make_plan(self.search.matrix, others[0])
        fit = self._find(plan, others)
        if is_twin:  # it has nothing to say that the Mac's notes have not
            versions = fit.solution.versions
            met = (f for f in lead.floors if f.specifier.contains(versions.get(f.name, "0"), True))
            return replace(fit.plan, floors=tuple(met))
        if self.current and not self._unbuilt:
            fit = prefer_current(self.search, fit, lambda: others)
        return fit.plan

    def _find(self, plan: Plan, others: Iterable[Selection]) -> Fit:
        """Go on past what only needs --build, so that one command can cover every target."""
        if found := next((fit for fit in self.known if fit.plan is plan), None):
            return found
        try:
            return self.search.find(plan, others)
        except Unsolved as unsolved:
            known = {name for other in self._unbuilt for name in other.builds}
            # What only Intel Macs lack is a reason to leave them out, and not to build.
            only_intel = plan.target.platform == INTEL and not plan.spec.platforms
            if not (unsolved.builds and unsolved.nearest) or (
                only_intel and {*unsolved.builds} - known
            ):
                raise
            self._unbuilt.append(unsolved)
            return unsolved.nearest

    def _choices(self, plan: Plan) -> Iterator[Selection]:
        spec = plan.spec
        python = plan.target.python if spec.named_pythons else None
        return choices(
            self.search.matrix, Target.of(plan.target.platform, python, spec.macos), spec
        )
