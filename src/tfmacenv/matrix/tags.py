"""Which wheel tags a machine accepts.

Python tags and platform tags are checked separately, to avoid building thousands of combinations.
"""

from __future__ import annotations

from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms, parse_tag

from tfmacenv.target import NEWEST_MACOS, PYTHONS, Minor, Target, dotted

GLIBC = (2, 28)  # the one that Linux pins and locks assume


def accepts(target: Target, python_tag: str, platform_tag: str, requires: str = "") -> bool:
    """Whether the target can install a wheel. If it has no Python, any Python counts."""
    return platform_accepts(target.platform, target.macos, platform_tag) and any(
        python_accepts(python, python_tag, requires)
        for python in ([target.python] if target.python else PYTHONS)
    )


@cache
def python_accepts(python: Minor, tag: str, requires: str = "") -> bool:
    """Whether a Python accepts an interpreter and ABI tag, such as "cp312-cp312"."""
    if _python_tags(python).isdisjoint(parse_tag(f"{tag}-any")):
        return False
    try:
        return SpecifierSet(requires).contains(f"{dotted(python)}.99")
    except InvalidSpecifier:
        return True  # as pip does


def platform_accepts(platform: str, macos: Minor | None, tag: str) -> bool:
    """Whether one of PLATFORMS accepts a platform tag, or any of several joined by dots."""
    return not _platform_tags(platform, macos).isdisjoint(tag.split("."))


@cache
def _python_tags(python: Minor) -> frozenset[Tag]:
    name = f"cp{python[0]}{python[1]}"
    abis = [name] if python >= (3, 8) else [f"{name}m", f"{name}mu"]
    own = cpython_tags(python, abis, ["any"])
    return frozenset([*own, *compatible_tags(python, name, ["any"])])


@cache
def _platform_tags(platform: str, macos: Minor | None) -> frozenset[str]:
    system, _, machine = platform.partition("-")
    if system == "macos":
        return frozenset(["any", *mac_platforms(macos or NEWEST_MACOS, machine)])
    names = [f"manylinux_2_{minor}" for minor in range(5, GLIBC[1] + 1)]
    names += ["manylinux2014", "manylinux2010", "manylinux1"]
    return frozenset(["any", *(f"{name}_{machine}" for name in names)])
