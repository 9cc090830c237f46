"""Between a marker and the set of our targets for which it holds."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from packaging.markers import Marker

from tfmacenv.project.entries import quoted
from tfmacenv.project.markers import all_of, any_of
from tfmacenv.target import PLATFORMS, Target

_MINORS = range(8, 21)  # of Python 3, with room for those to come
_MAX_MARKER = 20_000  # characters


@cache
def parse_marker(text: str) -> Marker | None:
    """Parse it, or raise ValueError with the reason on one line. None for empty text."""
    if len(text) > _MAX_MARKER:
        raise ValueError(f"a marker is longer than the limit of {_MAX_MARKER:,} characters")
    try:
        return Marker(text) if text else None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{quoted(text)} is not a marker") from error


@cache
def targets_of(marker: str) -> frozenset[Target]:
    """The platforms and Pythons on which the marker holds."""
    parsed = parse_marker(marker)
    targets = (Target.of(platform, (3, minor)) for platform in PLATFORMS for minor in _MINORS)
    try:
        return frozenset(t for t in targets if not parsed or parsed.evaluate(t.markers()))
    except (ValueError, KeyError, RecursionError) as error:
        raise ValueError(f"the marker {quoted(marker)} cannot be decided") from error


def marker_for(targets: frozenset[Target]) -> str:
    """A marker that holds on these targets, and on no other of ours."""
    minors = {
        platform: frozenset(m for m in _MINORS if Target.of(platform, (3, m)) in targets)
        for platform in PLATFORMS
    }
    if len(set(minors.values())) == 1:
        return any_of(_python_ranges(minors[PLATFORMS[0]]))
    markers = []
    for platform, found in minors.items():
        values = Target.of(platform, (3, _MINORS[0])).markers()
        system = [f'{key} == "{values[key]}"' for key in ("sys_platform", "platform_machine")]
        markers += [all_of(*system, pythons) for pythons in _python_ranges(found)]
    return any_of(markers)


def _python_ranges(minors: frozenset[int]) -> Iterator[str]:
    starts = sorted(minor for minor in minors if minor - 1 not in minors)
    ends = sorted(minor for minor in minors if minor + 1 not in minors)
    for start, end in zip(starts, ends):
        low = f'python_version >= "3.{start}"' if start != _MINORS[0] else ""
        yield all_of(low, f'python_version <= "3.{end}"' if end != _MINORS[-1] else "")
