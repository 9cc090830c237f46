"""The version limits that keep a pair working, for installers that know nothing of the matrix."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.requirements import Requirement

from tfmacenv.files import read_generated
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PAIR_NAMES, Pair
from tfmacenv.target import Arch


def pair_limits(
    matrix: Matrix, pair: Pair, arch: Arch, names: Iterable[str] = DISTRIBUTIONS
) -> list[Requirement]:
    """TensorFlow's pin under each of these names, the plugin's, and the pair's bounds."""
    pins = {**dict.fromkeys(names, str(pair.tensorflow)), **pair.packages}
    limits = [Requirement(f"{name}=={version}") for name, version in pins.items()]
    return [*limits, *(bound.requirement for bound in matrix.bounds_for(pair, arch))]


def tied_limits(matrix: Matrix, pair: Pair, arch: Arch) -> list[Requirement]:
    """The limits on the companions that must have TensorFlow's own minor version."""
    rules = matrix.companions_for(pair, arch)
    return [rule.limit_for(pair.minor) for rule in rules if rule.is_tied]


def upper_limits(declared: Iterable[Requirement]) -> list[Requirement]:
    """Those of TensorFlow's requirements that an upgrade of the package could break."""
    limits = []
    for line in declared:
        capped = any(part.operator in ("<", "<=", "==", "~=") for part in line.specifier)
        if capped and line.name not in PAIR_NAMES and "extra" not in str(line.marker):
            limits.append(Requirement(f"{line.name}{line.specifier}"))
            limits[-1].marker = line.marker
    return limits


def published_limits(pair: Pair) -> list[Requirement]:
    """The `upper_limits` of the release's Mac wheels. Empty for a release that is not listed."""
    releases = read_generated("requires").get(pair.distribution, {})
    return [*map(Requirement, releases.get(str(pair.tensorflow), ()))]


def merged(limits: Iterable[Requirement]) -> list[Requirement]:
    """One line for each package and marker."""
    found: dict[tuple[str, str], Requirement] = {}
    for limit in limits:
        line = found.setdefault((limit.name, str(limit.marker)), Requirement(limit.name))
        line.specifier, line.marker = line.specifier & limit.specifier, limit.marker
    return list(found.values())
