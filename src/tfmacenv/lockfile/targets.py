"""A plan for each of the team's platforms and Pythons. Offline."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.actions import Create, WriteLock
from tfmacenv.errors import NoFitError
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.inputs import platforms_of
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import Pair
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.nearest import fits_nearest
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan, resolve
from tfmacenv.resolver.select import fits, open_pythons, profile_of
from tfmacenv.target import PYTHONS, Minor, Target


def keeping_pair(matrix: Matrix, plan: Plan, spec: Spec, locked: Pair | None) -> Plan:
    """The plan on a lock's pair, if that still fits. A newer tfmacenv may prefer another."""
    if not locked or (locked.tensorflow, locked.metal) == (plan.pair.tensorflow, plan.pair.metal):
        return plan
    found = fits(matrix, plan.target, _with_pair(spec, locked))
    return replace(make_plan(matrix, found), spec=spec) if found else plan


def locked_plan(matrix: Matrix, lock: Lock, target: Target, spec: Spec) -> Plan:
    """What the matrix knows about the stack that a lock has for the target."""
    plan = resolve(matrix, target, Create(spec=spec))
    return keeping_pair(matrix, plan, spec, lock.pair(target))


def _with_pair(spec: Spec, pair: Pair) -> Spec:
    metal = str(pair.metal) if pair.metal else None
    return replace(spec, tensorflow=str(pair.tensorflow), metal=metal, chosen_tensorflow=None)


class Planner:
    """Plans each target. The Python and pairs of the lock `keep` stay, where they still fit."""

    def __init__(self, matrix: Matrix, action: WriteLock, keep: Lock | None) -> None:
        self._matrix, self._action, self._spec, self._keep = matrix, action, action.spec, keep
        self._platforms = platforms_of(action.spec)

    def plans(self) -> tuple[list[Plan], list[Finding]]:
        pythons = self._spec.named_pythons
        if not pythons:
            return self._on_default_python()
        wanted = [self._target(name, python) for name in self._platforms for python in pythons]
        fitting = list(filter(self._fits_nearest, wanted))
        # With several Pythons, it is enough that each of them and each platform is used.
        used = {part for target in fitting for part in (target.platform, target.python)}
        for target in wanted:
            if not {target.platform, target.python} <= used:
                self._plan(target)  # raises, with the reason
        left = tuple(describe_target(target) for target in wanted if target not in fitting)
        note = Finding("target-skipped", "warning", "No stack fits some of the targets.", left)
        return list(map(self._plan, fitting)), [note] if left else []

    def version_differences(self, lock: Lock) -> list[Finding]:
        """Warn if the lock's targets get different TensorFlow or Keras versions."""
        pairs = {target: pair for target in lock.packages if (pair := lock.pair(target))}
        keras = {target: v for target in pairs if (v := lock.versions(target).get("keras"))}
        action = None
        if len({pair.tensorflow for pair in pairs.values()}) > 1:
            summary = "The targets get different TensorFlow versions, so models may not carry over."
            if shared := self._shared_spec():
                summary += f" The newest that they could share is {shared.tensorflow}."
                action = WriteLock(lock.path, shared)
            else:
                summary += " There is none that they could all share."
        elif len(set(keras.values())) > 1:
            oldest = min(keras.values(), key=Version)
            summary = f"The targets get different Keras versions. The newest to share is {oldest}."
            action = WriteLock(lock.path, upgrade_packages=(Requirement(f"keras=={oldest}"),))
        else:
            return []
        evidence = tuple(
            f"{describe_target(target)}: TensorFlow {pair.tensorflow}"
            + (f", Keras {keras[target]}" if target in keras else "")
            for target, pair in pairs.items()
        )
        fix = (Fix(action, "Share it"),) if action else ()
        return [Finding("targets-differ", "warning", summary, evidence, fix)]

    def _shared_spec(self) -> Spec | None:
        """Return the flags for the newest TensorFlow that every platform can have."""
        versions = sorted({s.tensorflow for s in self._matrix.stacks if not s.broken}, reverse=True)
        profile, named = profile_of(self._matrix, self._spec), self._spec.named_pythons
        for choices in ([named] if named else [], [(python,) for python in reversed(PYTHONS)]):
            for version in map(str, versions):
                spec = self._spec.with_stack(profile.name if profile.cpu else None, version)
                for pythons in choices:
                    if all(self._all_share(spec, python) for python in pythons):
                        return Spec(spec.profile, version, pythons=pythons)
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
        first, preferred = self._target(self._platforms[0], None), self._spec.preferred_python
        order = sorted(open_pythons(self._spec, first), key=lambda p: (p in kept, p), reverse=True)
        # The Python of a lock or of .python-version is worth another stack. No other is.
        wanted = [python for python in order if python in (kept or [preferred])]
        wanted = [python for python in wanted if self._fits_nearest(replace(first, python=python))]
        for test in (self._fits, self._fits_nearest):
            for python in wanted or order:
                targets = [self._target(platform, python) for platform in self._platforms]
                if all(map(test, targets)):
                    return list(map(self._plan, targets)), []
        plans = []
        for platform in self._platforms:
            targets = [self._target(platform, python) for python in (*wanted, *order)]
            near = filter(self._fits_nearest, targets[: len(wanted)])
            fitting = chain(near, filter(self._fits, targets))
            plans.append(self._plan(next(fitting, self._target(platform, None))))
        summary = "The platforms have no Python in common, so each gets its newest."
        return plans, [Finding("pythons-differ", "warning", summary)]

    def _target(self, platform: str, python: Minor | None) -> Target:
        return Target.of(platform, python, self._spec.macos)

    def _fits(self, target: Target) -> bool:
        return bool(fits(self._matrix, target, self._spec))

    def _fits_nearest(self, target: Target) -> bool:
        """Whether any stack fits that the spec leaves open."""
        return bool(fits_nearest(self._matrix, target, self._spec))

    def _plan(self, target: Target) -> Plan:
        try:
            plan = resolve(self._matrix, target, self._action)
        except NoFitError as error:
            raise self._explained(error, target) from None
        if self._keep:
            plan = keeping_pair(self._matrix, plan, self._spec, self._keep.pair(plan.target))
        return plan.on_oldest_macos()

    def _explained(self, error: NoFitError, target: Target) -> NoFitError:
        """The refusal with its platform, and with a command that leaves that platform out."""
        fixes = [fix for fix in error.cause.fix if isinstance(fix.action, WriteLock)]
        targets = [self._target(p, target.python) for p in self._platforms if p != target.platform]
        if others := tuple(other.platform for other in targets if self._fits(other)):
            action = replace(self._action, spec=replace(self._spec, platforms=others))
            fixes.insert(0, Fix(action, f"Only {' and '.join(others)}"))
        summary = f"Nothing fits {target.platform}: {error.cause.summary}"
        return error.amended(summary=summary, fix=tuple(fixes))
