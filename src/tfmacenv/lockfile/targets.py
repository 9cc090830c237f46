"""A plan for each of the team's platforms and Pythons. Offline."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.actions import WriteLock
from tfmacenv.errors import NoFitError
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.inputs import platforms_of
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import Pair
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan, resolve
from tfmacenv.resolver.select import fits, profile_of
from tfmacenv.target import PYTHONS, Minor, Target


def keeping_pair(matrix: Matrix, plan: Plan, spec: Spec, locked: Pair | None) -> Plan:
    """The plan on a lock's pair, if that still fits. A newer tfmacenv may prefer another."""
    if not locked or (locked.tensorflow, locked.metal) == (plan.pair.tensorflow, plan.pair.metal):
        return plan
    metal = str(locked.metal) if locked.metal else None
    found = fits(matrix, plan.target, replace(spec, tensorflow=str(locked.tensorflow), metal=metal))
    return make_plan(matrix, found) if found else plan


class Planner:
    """`keep` is a lock whose Python and pairs are to stay, where they still fit."""

    def __init__(self, matrix: Matrix, action: WriteLock, keep: Lock | None) -> None:
        self._matrix, self._action, self._spec, self._keep = matrix, action, action.spec, keep
        self._platforms = platforms_of(action.spec)

    def plans(self) -> tuple[list[Plan], list[Finding]]:
        if not self._spec.named_pythons:
            return self._on_default_python()
        wanted = [(p, python) for p in self._platforms for python in self._spec.named_pythons]
        fitting = [each for each in wanted if self._fits(*each)]
        # With several Pythons, it is enough that each of them and each platform is used.
        for each in wanted:
            if any(all(each[i] != other[i] for other in fitting) for i in (0, 1)):
                self._plan(*each)  # raises, with the reason
        left = tuple(describe_target(self._target(*each)) for each in wanted if each not in fitting)
        note = Finding("target-skipped", "warning", "No stack fits some of the targets.", left)
        return [self._plan(*each) for each in fitting], [note] if left else []

    def shared_choice(self) -> tuple[str, Fix] | None:
        """The newest TensorFlow that every platform can have, and the command for it."""
        versions = sorted({s.tensorflow for s in self._matrix.stacks if not s.broken}, reverse=True)
        profile, named = profile_of(self._matrix, self._spec), self._spec.named_pythons
        for choices in ([named] if named else [], [(python,) for python in reversed(PYTHONS)]):
            for version in map(str, versions):
                spec = self._spec.with_stack(profile.name if profile.cpu else None, version)
                for pythons in choices:
                    if all(self._all_share(spec, python) for python in pythons):
                        flags = Spec(spec.profile, version, pythons=pythons)
                        return version, Fix(WriteLock(self._action.path, flags), "Share it")
        return None

    def _all_share(self, spec: Spec, python: Minor) -> bool:
        """Whether the spec fits every platform, and gives the Macs the same plugin."""
        plugins = set()
        # Intel Macs rule out most, and do so without reading any pins.
        for platform in sorted(self._platforms, key=lambda name: name != "macos-x86_64"):
            found = fits(self._matrix, self._target(platform, python), spec)
            if found is None:
                return False
            plugins.add(found.stack.metal)
        return len(plugins) == 1

    def _on_default_python(self) -> tuple[list[Plan], list[Finding]]:
        kept = [target.python for target in self._keep.packages] if self._keep else []
        order = sorted(PYTHONS, key=lambda python: (python in kept, python), reverse=True)
        for python in order:
            if all(self._fits(platform, python) for platform in self._platforms):
                return [self._plan(platform, python) for platform in self._platforms], []
        plans = [
            self._plan(platform, next((py for py in order if self._fits(platform, py)), None))
            for platform in self._platforms
        ]
        summary = "The platforms have no Python in common, so each gets its newest."
        return plans, [Finding("pythons-differ", "warning", summary)]

    def _target(self, platform: str, python: Minor | None) -> Target:
        return Target.of(platform, python, self._spec.macos)

    def _fits(self, platform: str, python: Minor | None) -> bool:
        return bool(fits(self._matrix, self._target(platform, python), self._spec))

    def _plan(self, platform: str, python: Minor | None) -> Plan:
        target = self._target(platform, python)
        try:
            plan = resolve(self._matrix, target, self._action)
        except NoFitError as error:
            raise self._explained(error, platform, python) from None
        if self._keep:
            plan = keeping_pair(self._matrix, plan, self._spec, self._keep.pair(plan.target))
        oldest = (target.macos or plan.stack.macos) if target.is_mac else None
        return replace(plan, target=replace(plan.target, macos=oldest))

    def _explained(self, error: NoFitError, platform: str, python: Minor | None) -> NoFitError:
        """The refusal with its platform, and with a command that leaves that platform out."""
        fixes = [fix for fix in error.cause.fix if isinstance(fix.action, WriteLock)]
        if others := tuple(p for p in self._platforms if p != platform and self._fits(p, python)):
            action = replace(self._action, spec=replace(self._spec, platforms=others))
            fixes.insert(0, Fix(action, f"Only {' and '.join(others)}"))
        summary = f"Nothing fits {platform}: {error.cause.summary}"
        return error.amended(summary=summary, fix=tuple(fixes))
