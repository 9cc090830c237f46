"""A package that moves, in a lock or in an environment."""

from __future__ import annotations

from typing import Any, NamedTuple


class Change(NamedTuple):
    """A package that moved. None means "not there", and "" a folder or a commit."""

    name: str
    before: str | None
    after: str | None
    platforms: tuple[str, ...] = ()  # none for a change to an environment

    def to_json(self) -> dict[str, Any]:
        versions = {"from": self.before, "to": self.after}
        platforms = {"platforms": self.platforms} if self.platforms else {}
        return {"name": self.name, **versions, **platforms}
