"""What is known about a stack, and how. Only recorded runs and reports count."""

from __future__ import annotations

from functools import cache

from packaging.version import Version

from tfmacenv.files import read_generated
from tfmacenv.matrix.model import Matrix, Stack
from tfmacenv.matrix.pair import Pair
from tfmacenv.target import ARCHES, Arch, Minor, dotted

MEANINGS = {
    "reported": "there are public reports of this pair from real Macs",
    "links": "the plugin's imports resolve against the real TensorFlow wheel",
    "resolves": "every package of the stack has a wheel for the target",
    "twin": "its CPU twin on Linux trains, saves, reloads and starts TensorBoard",
}


def evidence_for(stack: Stack, matrix: Matrix, python: Minor | None = None) -> list[str]:
    """The kinds of evidence that the stack has, for this Python or else for the row's Pythons."""
    pythons = {dotted(version) for version in ([python] if python else stack.pythons)}
    usable = not stack.broken and not stack.bounds  # a row's own bounds were not in those runs
    resolved = read_generated("resolves").get(stack.arch, {}).get(str(stack), ())
    twins = read_generated("twins").get("passed", {}).get(str(stack.tensorflow), ())
    held = {
        "reported": matrix.reports_for(stack),
        "links": stack.metal in (linking_plugins(stack, stack.arch) or ()),
        "resolves": usable and pythons <= set(resolved),
        "twin": usable and not pythons.isdisjoint(twins),
    }
    return [level for level in MEANINGS if held[level]]


def linking_plugins(pair: Pair, arch: Arch) -> list[Version] | None:
    """The plugins that link with the pair's TensorFlow wheel. None if it was never examined."""
    found = read_generated("links").get(arch, {}).get(f"{pair.distribution} {pair.tensorflow}")
    return None if found is None else [Version(version) for version in found]


@cache
def examined_plugins() -> frozenset[Version]:
    """The plugins whose real wheels have been link-checked."""
    lists = (found for arch in ARCHES for found in read_generated("links").get(arch, {}).values())
    return frozenset(map(Version, {version for found in lists for version in found}))
