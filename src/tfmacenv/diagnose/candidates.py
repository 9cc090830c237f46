"""Every process that could have written a log, and how likely each is.

The weights are rough orders of magnitude. What matters is their order: a fact that the log states
beats a flag, a flag beats what a path suggests, and all three beat what is merely common.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from tfmacenv.diagnose.availability import ALL_PYTHONS, InstallerHost
from tfmacenv.diagnose.facts import Fact, LogFacts
from tfmacenv.target import Arch, Minor, PartialTarget

_AGAINST_LOG, _AGAINST_FLAG, _AGAINST_PATH = 1e-5, 0.01, 0.05
_PLATFORMS: tuple[tuple[str, Arch, Arch, float], ...] = (
    ("macos", "arm64", "arm64", 1),
    ("macos", "x86_64", "x86_64", 0.3),
    ("macos", "x86_64", "arm64", 0.25),
    ("linux", "x86_64", "x86_64", 0.1),
    ("linux", "arm64", "arm64", 0.03),
    ("windows", "x86_64", "x86_64", 0.03),
)
_MACOS: dict[Minor | None, float] = {None: 1, (11, 0): 0.04, (10, 15): 0.02}
_RARE_PYTHONS = {(2, 7): 0.01, (3, 6): 0.03, (3, 7): 0.1, (3, 15): 0.2, (3, 16): 0.01}
_MISREPORTED = (10, 16)
_PIP_SEES_THROUGH = Version("24.1")


def is_from_elsewhere(clues: LogFacts, mac: PartialTarget) -> bool:
    """Whether the log plainly was not written on this Mac. A container on it may be Linux."""
    certain = {
        name: clue.value
        for name in ("os", "arch", "hardware", "macos")
        if (clue := getattr(clues, name)) and clue.certain
    }
    macos = certain.get("macos", _MISREPORTED)
    return (
        certain.get("os") == "windows"
        or certain.get("hardware", mac.hardware) != mac.hardware
        or (certain.get("arch"), mac.hardware) == ("arm64", "x86_64")
        or (macos != _MISREPORTED and mac.macos is not None and macos[0] != mac.macos[0])
    )


def candidate_weights(clues: LogFacts, given: PartialTarget) -> dict[InstallerHost, float]:
    """Likelihoods, in no unit."""
    known = [given.python, clues.python.value if clues.python else None]
    pythons = {
        python: _agrees(python, clues.python, given.python)
        * (1 if python in known else _RARE_PYTHONS.get(python, 1))
        for python in dict.fromkeys([*ALL_PYTHONS, *filter(None, known)])
    }
    found = {}
    for os, arch, hardware, common in _PLATFORMS:
        weight = common * _platform_weight(os, arch, hardware, clues, given)
        for macos, told, fault, share in _views(os, arch, clues, given):
            for python, likely in pythons.items():
                if python >= (3, 8) or (os, arch) != ("macos", "arm64") or python in known:
                    process = InstallerHost(os, arch, hardware, python, macos, told, fault)
                    found[process] = weight * share * likely * _period(process, known)
    return found


def _agrees(value: Any, clue: Fact[Any] | None, flag: Any) -> float:
    if clue and clue.certain:
        return 1 if clue.value == value else _AGAINST_LOG
    weight = _AGAINST_PATH if clue and clue.value != value else 1
    return weight * (_AGAINST_FLAG if flag is not None and flag != value else 1)


def _platform_weight(
    os: str, arch: Arch, hardware: Arch, clues: LogFacts, given: PartialTarget
) -> float:
    # Owning a Mac says little about where a log with another system's paths was written.
    weight = _agrees(os, clues.os, None if clues.os else given.os)
    if os != "macos":
        return weight * _agrees(arch, clues.arch, None if given.os == "macos" else given.arch)
    weight *= _agrees(arch, clues.arch, given.arch)
    if given.hardware:  # the one thing that people do know
        return weight * (1 if hardware == given.hardware else _AGAINST_LOG**2)
    return weight * _agrees(hardware, clues.hardware, None)


def _period(process: InstallerHost, known: list[Minor | None]) -> float:
    """Old pips, old SDKs and Intel builds all go with older Pythons."""
    if process.python in known:
        return 1
    dated = (process.reported_macos or process.fault == "pip") and process.python > (3, 10)
    intel = (process.os, process.arch) == ("macos", "x86_64") and process.python > (3, 12)
    return (0.1 if dated else 1) * (0.3 if intel else 1)


def _views(
    os: str, arch: Arch, clues: LogFacts, given: PartialTarget
) -> Iterator[tuple[Minor | None, Minor | None, str, float]]:
    """The true macOS, the one believed in, what blinds the installer, and a weight."""
    pip = clues.pip.value if clues.pip else None
    # The first pips to know macOS 11's tags, and manylinux2014.
    needed = "19.3" if os != "macos" else "21.0.1" if arch == "arm64" else "20.3"
    old_pip = 0.001 if pip is None else 5 if pip < Version(needed) else 0
    no_list = 0.1 if clues.own_index else 0.02
    if os != "macos":
        yield from [(None, None, "", 1), (None, None, "index", no_list)]
        if os == "linux" and pip:
            yield None, None, "pip", old_pip
        return
    seen = clues.macos
    if seen and seen.value == _MISREPORTED:
        yield given.macos if given.macos != _MISREPORTED else None, _MISREPORTED, "", 1
        return
    if given.macos == _MISREPORTED:
        yield None, _MISREPORTED, "", 1
        return
    if seen and seen.certain and given.macos and seen.value[0] < given.macos[0]:
        yield given.macos, seen.value, "", 1
        return
    stated = seen.value if seen and (seen.certain or not given.macos) else given.macos
    if stated and given.macos and stated[0] == given.macos[0]:
        stated = given.macos  # a tag leaves out the minor version
    for macos, weight in ({stated: 1.0} if stated else _MACOS).items():
        before_11 = macos is not None and macos < (11, 0)
        if not stated and macos and (macos < clues.macos_floor or (before_11 and arch == "arm64")):
            continue
        yield from [(macos, None, "", weight), (macos, None, "index", weight * no_list)]
        if before_11 or clues.macos_floor >= (11, 0) or (seen and seen.certain):
            continue
        yield macos, None, "pip", weight * old_pip
        if arch == "x86_64" and (pip is None or pip < _PIP_SEES_THROUGH):
            yield macos, _MISREPORTED, "", weight * (0.8 if clues.conda else 0.15)
