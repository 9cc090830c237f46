"""The error for packages that do not resolve, and commands that have been resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from packaging.requirements import Requirement

from tfmacenv.actions import Create, SpecAction, WriteLock
from tfmacenv.errors import InstallError, NoFitError
from tfmacenv.findings import Finding, Fix
from tfmacenv.fit.search import Fit, PackageSearch, Unsolved
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.nearest import choices
from tfmacenv.resolver.resolve import make_plan, profile_for
from tfmacenv.resolver.select import Selection, fits, profile_of
from tfmacenv.resolver.suggest import each_profile
from tfmacenv.target import Target, dotted
from tfmacenv.units import join_names

_ANY_TENSORFLOW = "2"


@dataclass
class Offers:
    """Finds changes to an action, for one of its targets."""

    search: PackageSearch
    action: SpecAction
    target: Target  # has a Python only if the user named one
    # Resolves an action in full. Raises NoFitError or Unsolved.
    resolve: Callable[[SpecAction], object]

    def for_unsolved(self, unsolved: Unsolved) -> list[Fix]:
        if unsolved.builds:
            return [_building(Fix(self.action), unsolved.builds)]
        if any(each.permanent and not each.has_source for each in unsolved.obstacles):
            return []
        return self.wider()

    def for_refusal(self, error: NoFitError) -> NoFitError:
        """An offline refusal, with only those of its offers that hold the user's packages."""
        try:
            fixes = self.resolved(error.cause.fix)
            if not any(isinstance(fix.action, (Create, WriteLock)) for fix in fixes):
                fixes = [*self.wider(), *fixes]
        except InstallError:
            advice = "The index could not be asked whether these commands hold your packages."
            return error.amended(advice=(*error.cause.advice, advice))
        return error.amended(fix=tuple(fixes))

    def resolved(self, fixes: Iterable[Fix]) -> list[Fix]:
        """The fixes that resolve, with --build added where only that is missing."""
        kept = []
        for fix in fixes:
            with suppress(NoFitError):
                builds = (
                    self._builds(fix.action) if isinstance(fix.action, (Create, WriteLock)) else ()
                )
                kept += [] if builds is None else [_building(fix, builds)]
        return kept

    def _builds(self, action: SpecAction) -> tuple[str, ...] | None:
        """What the action has to build. None if it does not resolve even then."""
        try:
            self.resolve(action)
        except Unsolved as unsolved:
            return unsolved.builds or None
        return ()

    def wider(self, floors: Sequence[Requirement] = ()) -> list[Fix]:
        """The nearest command with another Python or stack: with the GPU, or else without."""
        matrix, spec = self.search.matrix, self.action.spec
        any_python = replace(spec, pythons=(), parsed=spec.parsed._replace(python=None))
        machine = replace(self.target, arch=self.target.hardware, python=None)
        groups = [
            [any_python, any_python.with_stack(), any_python.with_stack(None, _ANY_TENSORFLOW)]
        ]
        # A newer release of a package is no reason to give up the GPU.
        on_cpu = each_profile(matrix, any_python, cpu=True)[:1] if not floors else []
        groups += [[each, replace(each, tensorflow=_ANY_TENSORFLOW)] for each in on_cpu]
        for specs in groups:
            found: dict[object, Selection] = {}
            for each in chain.from_iterable(choices(matrix, machine, s) for s in specs):
                found.setdefault((each.stack, each.target.python), each)
            selections = sorted(found.values(), key=lambda each: self._is_other(each.target))
            if not selections:
                continue
            first = make_plan(matrix, selections[0])
            plans = [first, *self.search.plans(first, selections)]
            fit = self.search.first_fit([replace(p, keep_locked=False) for p in plans], floors)
            fixes = [self.offer(fit, floors)] if fit else []
            if fixes := fixes if isinstance(self.action, Create) else self.resolved(fixes):
                return fixes
        return []

    def _is_other(self, target: Target) -> bool:
        return self.target.python not in (None, target.python)

    def offer(self, fit: Fit, floors: Sequence[Requirement] = ()) -> Fix:
        """The action, changed to name the fit's stack and Python."""
        matrix, plan, spec = self.search.matrix, fit.plan, self.action.spec
        stack, python = plan.stack, plan.target.python
        assert python
        profile = profile_of(matrix, plan.spec)
        names = (
            spec,
            spec.with_stack(profile.name if profile.cpu else profile_for(matrix, stack)),
            *(
                spec.with_stack(plan.spec.profile if profile.cpu else None, version)
                for version in (stack.minor, str(stack.tensorflow))
            ),
        )
        same = (s for s in names if (f := fits(matrix, plan.target, s)) and f.stack == stack)
        spec = replace(next(same, names[-1]), chosen_tensorflow=None)
        action = replace(self.action, spec=spec).on_python(python)
        device = "" if stack.metal else ", CPU only"
        label = f"TensorFlow {stack.tensorflow}{device}, Python {dotted(python)}"
        if floors:
            name = floors[-1].name
            label = f"{name} {fit.solution.versions[name]}, on {label}"
        return _building(Fix(action, label), fit.solution.unbuilt)


def with_builds(spec: Spec, names: Iterable[str]) -> Spec:
    return replace(spec, build=tuple(dict.fromkeys((*spec.build, *names))))


def build_question(names: Sequence[str]) -> str:
    return f"Build {join_names(names, len(names))} from source? That runs their own code."


def _building(fix: Fix, names: Sequence[str]) -> Fix:
    if not names:
        return fix
    assert isinstance(fix.action, (Create, WriteLock))
    action = replace(fix.action, spec=with_builds(fix.action.spec, names))
    words = f"{join_names(names)} from source"
    return Fix(action, f"{fix.label}, building {words}" if fix.label else f"Build {words}")


def as_findings(unsolved: Unsolved, fixes: Sequence[Fix]) -> Iterator[Finding]:
    """One error that names every obstacle, and then the reasons for our own limits."""
    first, *more = obstacles = unsolved.obstacles
    advice = [line for each in obstacles for line in each.advice]
    # Resolving with these would run their builds, which needs consent.
    compiled = [each.packages[0] for each in obstacles if each.has_source and not each.permanent]
    if compiled and not fixes:
        flags = " ".join(f"--build {name}" for name in compiled)
        advice.append(f"To try building from source, which may need a compiler, add {flags}.")
    general, *notes = unsolved.first.error.findings
    summary = first.summary + (" Also:" if more else "")
    evidence = tuple(each.summary for each in more)
    advice = [*dict.fromkeys(advice), *general.advice]
    yield Finding(first.id, "error", summary, evidence, tuple(fixes), tuple(advice))
    yield from notes
