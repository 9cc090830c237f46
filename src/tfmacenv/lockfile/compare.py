"""How a lock differs from the one before, and its targets from each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from tfmacenv.findings import Finding
from tfmacenv.lockfile.model import Lock, label, lock_command

if TYPE_CHECKING:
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
    """On the platforms that both have."""
    moves: dict[tuple[str, str | None, str | None], dict[str, None]] = {}
    for target in new.packages:
        # A target on another Python succeeds the one that it replaces, if it replaces one.
        gone = [t for t in old.packages if t.platform == target.platform and not new.versions(t)]
        before = old.versions(target) or (old.versions(gone[-1]) if gone else {})
        after = new.versions(target)
        for name in {*before, *after} if before else ():
            if before.get(name) != after.get(name):
                move = (name, before.get(name), after.get(name))
                moves.setdefault(move, {})[target.platform] = None
    found = [Change(*move, tuple(platforms)) for move, platforms in moves.items()]
    return sorted(found, key=lambda change: (change.name, change.platforms))


def differences(lock: Lock, planner: Planner) -> list[Finding]:
    """A warning if the targets get different TensorFlow or Keras versions."""
    releases = {
        target: (next(iter(lock.stack(target).values())), lock.versions(target).get("keras"))
        for target in lock.packages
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
        fix = (lock_command(lock.path, "--upgrade-package", f"keras=={oldest}", label="Share it"),)
    else:
        return []
    evidence = tuple(
        f"{label(target)}: TensorFlow {tensorflow}" + (f", Keras {keras}" if keras else "")
        for target, (tensorflow, keras) in releases.items()
    )
    return [Finding("targets-differ", "warning", summary, evidence, fix)]
