"""How a lock differs from the one before."""

from __future__ import annotations

from tfmacenv.change import Change
from tfmacenv.lockfile.model import Lock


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
