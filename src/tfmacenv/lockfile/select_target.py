"""Which of a lock's targets a machine is, or else the command that adds it."""

from __future__ import annotations

from collections.abc import Sequence

from tfmacenv.errors import NoFitError
from tfmacenv.lockfile.model import Lock, label, lock_command
from tfmacenv.matrix.pair import PLUGIN
from tfmacenv.target import Target, dotted, span


def targets_for(lock: Lock, machine: Target) -> list[Target]:
    """Those that the machine can install, newest Python first. Its own Python may be open."""
    if machine.rosetta:
        raise NoFitError(
            "This Python is an Intel build under Rosetta, and Apple silicon needs a native one.",
            id="rosetta-python",
            advice=["Leave out --python, and a native one is looked for."],
        )
    own = require_platform(lock, machine.platform)
    pythons = sorted({target.python for target in lock.packages if target.python})
    if machine.python:
        have = [target.python for target in own if target.python]
        own = [target for target in own if target.python == machine.python]
        if not own:
            wanted = [dotted(python) for python in sorted({*pythons, machine.python})]
            what = f"Python {dotted(machine.python)} on {machine.platform}, only {span(have)}"
            raise _uncovered(lock, what, "--python", wanted)
    fitting = [t for t in own if not (machine.macos and t.macos and machine.macos < t.macos)]
    if not fitting:
        assert machine.macos
        oldest = min(target.macos for target in own if target.macos)
        what = f"macOS {dotted(machine.macos)}, only {dotted(oldest)} and later"
        raise _uncovered(lock, what, "--macos", [dotted(machine.macos)])
    if machine.metal_gpu is False and PLUGIN in lock.stack(fitting[0]):
        raise NoFitError(
            f"This Intel Mac has no AMD GPU, and {lock.path} holds {PLUGIN}, which needs one.",
            id="no-supported-gpu",
            advice=["Give such Macs a lock of their own, or add --no-require-gpu to go ahead."],
            fix=[
                lock_command(
                    lock.path.with_name("pylock.cpu.toml"),
                    *("--profile", "cpu", "--platform", machine.platform),
                    label="Without the plugin",
                )
            ],
        )
    return sorted(fitting, key=lambda target: target.python or (), reverse=True)


def require_platform(lock: Lock, platform: str) -> list[Target]:
    found = [target for target in lock.packages if target.platform == platform]
    if not found:
        platforms = dict.fromkeys([*(target.platform for target in lock.packages), platform])
        raise _uncovered(lock, platform, "--platform", list(platforms))
    return found


def _uncovered(lock: Lock, what: str, flag: str, values: Sequence[str]) -> NoFitError:
    words = [word for value in values for word in (flag, value)]
    return NoFitError(
        f"{lock.path} does not cover {what}.",
        id="not-covered",
        evidence=[f"It covers {label(target)}" for target in lock.packages],
        advice=[f"To keep it so, put the same in {lock.config}."] if lock.config else [],
        fix=[lock_command(lock.path, *words, label="Add it")],
    )
