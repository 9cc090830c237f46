"""Our verdict on a wheel is the one that packaging's tags give."""

from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.tags import compatible_tags, cpython_tags, mac_platforms, parse_tag

from tfmacenv.diagnose.availability import InstallerHost, shipped_catalog
from tfmacenv.diagnose.replay import Replay
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.matrix import inventory
from tfmacenv.matrix.inventory import PROJECTS
from tfmacenv.target import Target

MACOS = [(10, 13), (10, 15), (10, 16), (11, 0), (11, 7), (12, 0), (12, 6), (14, 5), (26, 1)]


@cache
def tags(python, arch, macos):
    name = f"cp{python[0]}{python[1]}"
    platforms = list(mac_platforms(macos, arch))
    abis = [name + "m" * (python < (3, 8))]
    return {*cpython_tags(python, abis, platforms), *compatible_tags(python, name, platforms)}


def by_packaging(unmet, host):
    pinned = str(unmet.specifier).startswith("==") and "*" not in str(unmet.specifier)
    accepted = tags(host.python, host.arch, host.macos)
    return {
        wheel.version
        for wheel in inventory.wheels(unmet.name)
        if unmet.specifier.contains(wheel.version, prereleases=True)
        and (pinned or not wheel.yanked)
        and not accepted.isdisjoint(parse_tag(f"{wheel.python}-{wheel.platform}"))
        and SpecifierSet(wheel.requires_python).contains("{}.{}.20".format(*host.python))
    }


@st.composite
def requirements(draw):
    name = draw(st.sampled_from(PROJECTS))
    releases = sorted({wheel.version for wheel in inventory.wheels(name)})[-45:]
    version = draw(st.sampled_from(releases))
    minor = f"{version.major}.{version.minor}"
    forms = ["", f"=={version}", f">={version}", f"<{version}", f"=={minor}.*", f"=={minor}.9"]
    return UnmetRequirement(name, SpecifierSet(draw(st.sampled_from(forms))))


@st.composite
def macs(draw):
    hardware, arch = draw(st.sampled_from([("arm64",) * 2, ("x86_64",) * 2, ("arm64", "x86_64")]))
    python = (3, draw(st.integers(7, 14)))
    return InstallerHost("macos", arch, hardware, python, draw(st.sampled_from(MACOS)))


@settings(max_examples=250)
@given(requirements(), macs())
def test_availability_agrees_with_packaging(unmet, host):
    replay, expected = Replay(unmet, shipped_catalog), by_packaging(unmet, host)
    assert replay.installs(host) == expected
    reasons = replay.reasons(host)
    assert bool(reasons) != bool(expected)
    for reason in reasons:
        if reason.python and not host.rosetta:  # the change that we advise does work
            advised = InstallerHost("macos", host.arch, host.hardware, reason.python, (26, 1))
            assert by_packaging(unmet, advised)


@settings(max_examples=25)
@given(st.sampled_from(PROJECTS), macs())
def test_the_inventory_gives_the_same_versions(name, host):
    target = Target("macos", host.arch, host.hardware, host.python, host.macos)
    expected = by_packaging(UnmetRequirement(name, SpecifierSet()), host)
    assert set(inventory.versions(name, target)) == expected
