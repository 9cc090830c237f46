"""A plan for each of the team's platforms and Pythons. Offline."""

from __future__ import annotations

from dataclasses import replace

from tfmacenv.errors import NoFitError
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.model import Lock, flag_words, label, lock_command, naming
from tfmacenv.lockfile.wanted import Wanted
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.project.settings import Settings
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import fits
from tfmacenv.target import PYTHONS, Minor, Target, dotted, span


class Planner:
    """`keep` is a lock whose Python and pairs are to stay, where they still fit."""

    def __init__(self, matrix: Matrix, wanted: Wanted, keep: Lock | None) -> None:
        self._matrix, self._wanted, self._keep = matrix, wanted, keep
        self._settings = settings = wanted.settings
        self._request = Request(
            settings.profile,
            settings.tensorflow,
            settings.metal,
            wanted.extras.requirements,
            wanted.extras.constraints,
            settings.build,
            ("tfmacenv", "lock"),
            self._carried(wanted.flags),
        )
        self._allowed = [python for python in reversed(PYTHONS) if _admits(wanted, python)]

    def plans(self) -> tuple[list[Plan], list[Finding]]:
        platforms, pythons = self._settings.platforms, self._settings.pythons
        if outside := [python for python in pythons if not _admits(self._wanted, python)]:
            raise self._outside(f"Python {span(outside)}")
        if not pythons:
            return self._on_default_python()
        pairs = [(platform, python) for platform in platforms for python in pythons]
        fitting = [pair for pair in pairs if self._fits(*pair)]
        # With several Pythons, it is enough that each of them and each platform is used.
        for pair in pairs:
            if any(all(pair[i] != other[i] for other in fitting) for i in (0, 1)):
                self._plan(*pair)
        left = tuple(label(self._target(*pair)) for pair in pairs if pair not in fitting)
        note = Finding("target-skipped", "warning", "No stack fits some of the targets.", left)
        return [self._plan(*pair) for pair in fitting], [note] if left else []

    def shared_choice(self) -> tuple[str, Fix] | None:
        """The newest pair that every platform can have, and the command for it."""
        versions = sorted({s.tensorflow for s in self._matrix.stacks if not s.broken}, reverse=True)
        # Intel Macs rule out most, and do so without reading any pins.
        platforms = sorted(self._settings.platforms, key=lambda name: name != "macos-x86_64")
        given = self._settings.pythons
        for choices in ([given] * bool(given), [(python,) for python in self._allowed]):
            for version in map(str, versions):
                request = replace(self._request, tensorflow=version, metal=None, carry=())
                for pythons in choices:
                    if all(self._share(platforms, python, request) for python in pythons):
                        more = [w for python in pythons for w in ("--python", dotted(python))]
                        profile = self._matrix.profile(request.profile or "")
                        more += ["--profile", profile.name] if profile and profile.cpu else []
                        words = ("--tensorflow", version, *more)
                        return version, lock_command(self._wanted.path, *words, label="Share it")
        return None

    def _share(self, platforms: list[str], python: Minor, request: Request) -> bool:
        """Whether all can have it, and the Macs with the same plugin."""
        plugins = set()
        for platform in platforms:
            found = fits(self._matrix, self._target(platform, python), request)
            if found is None:
                return False
            plugins.add(found.stack.metal)
        return len(plugins) == 1

    def _on_default_python(self) -> tuple[list[Plan], list[Finding]]:
        platforms = self._settings.platforms
        kept = [target.python for target in self._keep.packages] if self._keep else []
        order = sorted(self._allowed, key=lambda python: python not in kept)
        for python in order:
            if all(self._fits(platform, python) for platform in platforms):
                return [self._plan(platform, python) for platform in platforms], []
        plans = []
        for platform in platforms:
            own = next((python for python in order if self._fits(platform, python)), None)
            plans.append(self._plan(platform, own))
            if own is None:
                raise self._outside(f"any Python that {plans[-1]} has wheels for on {platform}")
        summary = "The platforms have no Python in common, so each gets its newest."
        return plans, [Finding("pythons-differ", "warning", summary)]

    def _outside(self, what: str) -> NoFitError:
        limit = self._wanted.requires_python
        summary = f"The project's requires-python, {limit}, does not allow {what}."
        advice = ["Widen it, or choose other Pythons, platforms or another profile."]
        return NoFitError(summary, id="python-not-allowed", advice=advice)

    def _target(self, platform: str, python: Minor | None) -> Target:
        return Target.of(platform, python, self._settings.macos)

    def _fits(self, platform: str, python: Minor | None, request: Request | None = None) -> bool:
        return bool(fits(self._matrix, self._target(platform, python), request or self._request))

    def _plan(self, platform: str, python: Minor | None) -> Plan:
        target = self._target(platform, python)
        try:
            plan = resolve(self._matrix, target, self._request)
        except NoFitError as error:
            raise self._explained(error, platform, python) from None
        if (kept := self._kept(plan)) and fits(self._matrix, target, kept):
            plan = resolve(self._matrix, target, kept)
        oldest = (target.macos or plan.stack.macos) if target.is_mac else None
        return replace(plan, target=replace(plan.target, macos=oldest))

    def _kept(self, plan: Plan) -> Request | None:
        """A newer tfmacenv may have moved the profile. The lock moves only when asked to."""
        stack = self._keep.stack(plan.target) if self._keep else {}
        if not stack or plan.packages.items() <= stack.items():
            return None
        version = next(iter(stack.values()))
        return replace(self._request, tensorflow=version, metal=stack.get(PLUGIN))

    def _explained(self, error: NoFitError, platform: str, python: Minor | None) -> NoFitError:
        cause = error.findings[0]
        others = [p for p in self._settings.platforms if p != platform and self._fits(p, python)]
        fixes = [fix for fix in cause.fix if fix.command.startswith("tfmacenv")]
        if others:
            name = f"Only {' and '.join(others)}"
            fixes.insert(0, self._wanted.command(platforms=tuple(others), label=name))
        summary = f"Nothing fits {platform}: {cause.summary}"
        return NoFitError.of([replace(cause, summary=summary, fix=tuple(fixes))], error.result)

    def _carried(self, flags: Settings) -> tuple[str, ...]:
        """The flags that a suggested command keeps. The resolver adds the stack and the Python."""
        rest = replace(flags, profile=None, tensorflow=None, metal=None, build=(), pythons=())
        return (*flag_words(rest), *naming("-o", self._wanted.path), *self._wanted.switches)


def _admits(wanted: Wanted, python: Minor) -> bool:
    return not (wanted.requires_python & f"=={dotted(python)}.*").is_unsatisfiable()
