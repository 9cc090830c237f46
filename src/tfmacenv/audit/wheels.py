"""Compares the live index with the shipped inventory and pins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.version import Version

from tfmacenv.findings import Check, CheckResult, Finding, status_of
from tfmacenv.matrix.inventory import Wheel
from tfmacenv.matrix.model import Stack
from tfmacenv.matrix.pins import load_pins, twin_distribution
from tfmacenv.target import PLATFORMS, Target, dotted

Pin = tuple[str, Version]
Listings = Mapping[str, Sequence[Wheel]]  # by project
_ADVICE = ("In a checkout of tfmacenv, `nox -s generate` rewrites the inventory and the pins.",)
_CHANGES = {
    "new": "The index has wheels that the inventory lacks.",
    "yanked": "Wheels in the inventory have been yanked.",
    "removed": "Wheels in the inventory are not on the index.",
}


def judge_inventory(shipped: Listings, live: Listings) -> CheckResult:
    """Warn about wheels that were added, yanked or removed since the inventory was written."""
    changes: dict[str, list[Wheel]] = {kind: [] for kind in _CHANGES}
    for project, wheels in shipped.items():
        before, now = _by_file(wheels), _by_file(live[project])
        changes["new"] += [wheel for key, wheel in now.items() if key not in before]
        for key, wheel in before.items():
            if not wheel.yanked and (key not in now or now[key].yanked):
                changes["yanked" if key in now else "removed"].append(wheel)
    findings = [
        Finding(f"{kind}-wheels", "warning", _CHANGES[kind], _releases(some), advice=_ADVICE)
        for kind, some in changes.items()
        if some
    ]
    counts = ", ".join(f"{len(some)} {kind}" for kind, some in changes.items())
    data = {
        kind: [f"{w.project}-{w.version}-{w.python}-{w.platform}" for w in some]
        for kind, some in changes.items()
    }
    return Check("inventory", status_of(findings), f"Wheels: {counts}.", data), findings


def _by_file(wheels: Iterable[Wheel]) -> dict[tuple[Version, str, str], Wheel]:
    return {(wheel.version, wheel.python, wheel.platform): wheel for wheel in wheels}


def _releases(wheels: list[Wheel]) -> tuple[str, ...]:
    platforms: dict[Pin, set[str]] = {}
    for wheel in wheels:
        platforms.setdefault((wheel.project, wheel.version), set()).add(wheel.platform)
    return tuple(
        f"{project} {version}: {', '.join(sorted(names))}"
        for (project, version), names in sorted(platforms.items())
    )


def collect_pins(rows: Iterable[Stack]) -> dict[Pin, dict[Target, bool]]:
    """Map each pin to the targets that install it, and whether each may build it from source."""
    pins: dict[Pin, dict[Target, bool]] = {}
    for row in rows:
        for distribution, target in _targets(row) if not row.broken else ():
            versions = load_pins(distribution, row.tensorflow, target) or {}
            for name, version in {**versions, **(row.packages if target.is_mac else {})}.items():
                targets = pins.setdefault((name, Version(version)), {})
                targets[target] = targets.get(target, False) or name in row.build
    return pins


def _targets(row: Stack) -> Iterator[tuple[str, Target]]:
    """Yield the distribution and target of the row's Macs (oldest macOS) and Linux twins."""
    for python in row.pythons:
        yield row.distribution, Target.of(f"macos-{row.arch}", python, row.macos)
        for platform in PLATFORMS:
            if not (twin := Target.of(platform, python)).is_mac:
                yield twin_distribution(twin), twin


def judge_pins(
    pins: Mapping[Pin, Mapping[Target, bool]], live: Listings, sdists: set[Pin]
) -> CheckResult:
    """Check that each pin can still be installed on its targets, and is not yanked."""
    gone, yanked = [], []
    for (name, version), targets in sorted(pins.items()):
        release = [wheel for wheel in live[name] if wheel.version == version]
        fitting = {target: [w for w in release if w.fits(target)] for target in targets}
        buildable = (name, version) in sdists
        lacking = [t for t, build in targets.items() if not (fitting[t] or (build and buildable))]
        if lacking:
            where = f" for {_describe(lacking)}" if release else ""
            gone.append(f"{name} {version} has no wheel{where}")
        elif any(some and all(wheel.yanked for wheel in some) for some in fitting.values()):
            yanked.append(f"{name} {version}")
    findings = []
    if gone:
        summary = "Some pins no longer install from this index."
        findings.append(Finding("pin-unavailable", "error", summary, tuple(gone), advice=_ADVICE))
    if yanked:
        summary = "Some pins have been yanked. An exact pin still installs them."
        findings.append(Finding("pin-yanked", "warning", summary, tuple(yanked), advice=_ADVICE))
    summary = f"{len(pins) - len(gone)} of {len(pins)} pinned releases have their wheels."
    data = {"unavailable": gone, "yanked": yanked}
    return Check("pins", status_of(findings), summary, data), findings


def _describe(targets: Iterable[Target]) -> str:
    return ", ".join(sorted({f"{t.platform} {dotted(t.python)}" for t in targets if t.python}))
