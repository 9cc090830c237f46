"""How a lock differs from the one before, and its targets from each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.actions import WriteLock
from tfmacenv.findings import Finding, Fix
from tfmacenv.lockfile.model import Lock, describe_target
from tfmacenv.lockfile.targets import Planner


@dataclass(frozen=True)
class Change:
    """None stands for "not in the lock", and an empty version for a folder or a commit."""

    name: str
    before: str | None
    after: str | None
    platforms: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "from": self.before,
            "to": self.after,
            "platforms": self.platforms,
        }


def changes(old: Lock, new: Lock) -> list[Change]:
    """The pins that were added, removed or moved, on the platforms that both locks have."""
    moves: dict[tuple[str, str | None, str | None], dict[str, None]] = {}
    for target in new.packages:
        # A target on a new Python is compared with the one that it replaces.
        gone = [t for t in old.packages if t.platform == target.platform and not new.versions(t)]
        before = old.versions(target) or (old.versions(gone[-1]) if gone else {})
        after = new.versions(target)
        for name in {*before, *after} if before else ():
            if before.get(name) != after.get(name):
                move = (name, before.get(name), after.get(name))
                moves.setdefault(move, {})[target.platform] = None
    found = [Change(*move, tuple(platforms)) for move, platforms in moves.items()]
    return sorted(found, key=lambda change: (change.name, change.platforms))


def differing_targets(lock: Lock, planner: Planner) -> list[Finding]:
    """A warning if the targets get different TensorFlow or Keras versions."""
    releases = {
        target: (pair.tensorflow, lock.versions(target).get("keras"))
        for target in lock.packages
        if (pair := lock.pair(target))
    }
    kerases = {keras for _, keras in releases.values() if keras}
    if len({tensorflow for tensorflow, _ in releases.values()}) > 1:
        summary = "The targets get different TensorFlow versions, and models may not carry over. "
        if shared := planner.shared_choice():
            summary += f"The newest that they could share is {shared[0]}."
        else:
            summary += "There is none that they could all share."
        fix = (shared[1],) if shared else ()
    elif len(kerases) > 1:
        oldest = min(kerases, key=Version)
        summary = f"The targets get different Keras versions. The newest to share is {oldest}."
        action = WriteLock(lock.path, upgrade_packages=(Requirement(f"keras=={oldest}"),))
        fix = (Fix(action, "Share it"),)
    else:
        return []
    evidence = tuple(
        f"{describe_target(target)}: TensorFlow {tensorflow}"
        + (f", Keras {keras}" if keras else "")
        for target, (tensorflow, keras) in releases.items()
    )
    return [Finding("targets-differ", "warning", summary, evidence, fix)]
