"""Finding a machine among a lock's targets, or else the command that adds it."""

from __future__ import annotations

from tfmacenv.actions import WriteLock
from tfmacenv.errors import NoFitError
from tfmacenv.findings import Fix
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import UNDER_ROSETTA
from tfmacenv.target import Target, dotted, span


def targets_for(lock: Lock, machine: Target) -> list[Target]:
    """The lock's targets that the machine can install, newest Python first."""
    if machine.rosetta:
        raise NoFitError(
            UNDER_ROSETTA,
            id="rosetta-python",
            advice=["Leave out --python, and a native one is looked for."],
        )
    own = _on_python(lock, machine)
    fitting = [t for t in own if not (machine.macos and t.macos and machine.macos < t.macos)]
    if not fitting:
        assert machine.macos
        oldest = min(target.macos for target in own if target.macos)
        what = f"macOS {dotted(machine.macos)}, only {dotted(oldest)} and later"
        raise _uncovered(lock, what, Spec(macos=machine.macos))
    if machine.metal_gpu is False and PLUGIN in lock.versions(fitting[0]):
        cpu = Spec("cpu", platforms=(machine.platform,))
        raise NoFitError(
            f"This Intel Mac has no AMD GPU, and {lock.path} holds {PLUGIN}, which needs one.",
            id="no-supported-gpu",
            advice=["Give such Macs a lock of their own, or add --no-require-gpu to go ahead."],
            fix=[Fix(WriteLock(lock.path.with_name("pylock.cpu.toml"), cpu), "Without the plugin")],
        )
    return sorted(fitting, key=lambda target: target.python or (), reverse=True)


def require_platform(lock: Lock, platform: str) -> list[Target]:
    found = [target for target in lock.packages if target.platform == platform]
    if not found:
        platforms = dict.fromkeys([*(target.platform for target in lock.packages), platform])
        raise _uncovered(lock, platform, Spec(platforms=tuple(platforms)))
    return found


def _on_python(lock: Lock, machine: Target) -> list[Target]:
    """The targets of the machine's platform, and of its Python if that is chosen."""
    own = require_platform(lock, machine.platform)
    have = [target.python for target in own if target.python]
    if machine.python and machine.python not in have:
        pythons = {machine.python, *(target.python for target in lock.packages if target.python)}
        what = f"Python {dotted(machine.python)} on {machine.platform}, only {span(have)}"
        raise _uncovered(lock, what, Spec(pythons=tuple(sorted(pythons))))
    return [target for target in own if machine.python in (None, target.python)]


def _uncovered(lock: Lock, what: str, wider: Spec) -> NoFitError:
    return NoFitError(
        f"{lock.path} does not cover {what}.",
        id="not-covered",
        evidence=[f"It covers {describe_target(target)}" for target in lock.packages],
        advice=[f"To make it permanent, add it to {lock.config}."] if lock.config else [],
        fix=[Fix(WriteLock(lock.path, wider), "Add it")],
    )
