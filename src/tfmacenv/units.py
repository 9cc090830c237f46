"""Sizes and durations, and how messages write them."""

from __future__ import annotations

from collections.abc import Sequence

KB, MB, GB = 1 << 10, 1 << 20, 1 << 30
HOUR = 3600


def size(count: float) -> str:
    for name, unit in (("TB", GB << 10), ("GB", GB), ("MB", MB)):
        if abs(count) >= unit:
            return f"{_short(count / unit)} {name}"
    return f"{_short(count / KB)} KB"


def duration(seconds: float) -> str:
    for name, unit, least in (("day", 24 * HOUR, 2), ("hour", HOUR, 1.5), ("minute", 60, 1.5)):
        if seconds >= least * unit:
            return f"{seconds / unit:,.0f} {name}s"
    if seconds < 1:
        return f"{_short(seconds * 1000)} ms"
    return f"{_short(seconds)} second{'' if _short(seconds) == '1' else 's'}"


def join_names(names: Sequence[str], limit: int = 4, word: str = "and") -> str:
    """Return "a, b and c", or "a, b, c and 5 more" if there are more than `limit`."""
    shown = [*names[: limit - 1], f"{len(names) - limit + 1} more"] if len(names) > limit else names
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.1f}".removesuffix(".0")
