"""Actions."""

from __future__ import annotations

from dataclasses import dataclass

DEFAULT_LEAK_SECONDS = 30


@dataclass(frozen=True)
class ValidationOptions:
    require_gpu: bool | None = None  # None: on a Mac that has the plugin installed
    leak_seconds: float = DEFAULT_LEAK_SECONDS
    fix: bool = False  # install a guard if one is needed
