"""Whether a pair is known to fail on a machine. Every command gets its answer here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.matrix.evidence import examined_plugins, linking_plugins
from tfmacenv.matrix.model import Bound, Matrix, Stack
from tfmacenv.matrix.pair import PLUGIN, Pair, parse_version
from tfmacenv.target import Arch, Target, dotted, mac_kinds, span

CANNOT_LOAD = "plugin-abi-mismatch"
CANNOT_INSTALL = "no-wheel-for-python-on-arch"
MACOS_TOO_OLD = "macos-too-old"
BOUND_BROKEN = "dependency-conflict"
# Packages whose next major version stops TensorFlow from importing, and the id for that.
_BREAKING = {"numpy": "numpy-abi", "protobuf": "protobuf-too-new", "keras": "keras3-incompatible"}


class Problem(NamedTuple):
    """One reason why a pair does not work."""

    id: str
    summary: str
    evidence: tuple[str, ...] = ()
    bound: Bound | None = None  # set if the problem is another package that is outside this bound
    version: str = ""  # of that package

    @property
    def installed_id(self) -> str:
        """The id under which it is reported once the pair is installed."""
        if self.bound:
            return conflict_id(self.bound.requirement, self.version)
        return "plugin-needs-newer-macos" if self.id == MACOS_TOO_OLD else self.id


def judge(
    matrix: Matrix, pair: Pair, target: Target, versions: Mapping[str, str] | None = None
) -> list[Problem]:
    """The known problems of a pair, the worst first. `versions` are the packages beside it.

    A Stack is judged as the row that it is. Any other pair is looked up in the matrix.
    """
    problems: list[Problem] = []
    if isinstance(pair, Stack):
        problems += _problems(matrix, pair, pair, pair.arch, target)
    elif target.is_mac or pair.metal:  # the rows say nothing of TensorFlow alone on Linux
        problems += _problems(matrix, pair, find_row(matrix, pair, target), target.arch, target)
    for bound in matrix.bounds_for(pair, target.arch):
        name = bound.requirement.name
        if versions and versions.get(name) and not bound.allows(versions[name]):
            summary = f"{pair} needs {bound.requirement}, not {name} {versions[name]}."
            problems.append(Problem(BOUND_BROKEN, summary, (bound.why,), bound, versions[name]))
    return problems


def judge_installed(
    matrix: Matrix, pair: Pair, target: Target, versions: Mapping[str, str] | None = None
) -> list[Problem]:
    """The problems of a pair that is already installed, the worst first."""
    problems = judge(matrix, pair, target, versions)
    # On too old a macOS no other change helps, so that comes first.
    problems.sort(key=lambda problem: problem.id != MACOS_TOO_OLD)
    return [problem for problem in problems if problem.id != CANNOT_INSTALL]


def find_row(matrix: Matrix, pair: Pair, target: Target) -> Stack | None:
    """The pair's row for the target's Python, or else its best row for another Python."""
    rows = [row for row in matrix.rows(pair, target.arch) if row.distribution == pair.distribution]
    others = sorted(
        (row for row in rows if row.broken != CANNOT_INSTALL), key=lambda row: bool(row.broken)
    )
    own = [row for row in rows if target.python in row.pythons]
    return next(iter(own or others), None)


def conflict_id(limit: Requirement, installed: str) -> str:
    """The id for an installed package that is outside a limit."""
    version = parse_version(installed)
    next_major = version and (limit.specifier & f">={version.major}").is_unsatisfiable()
    return _BREAKING.get(limit.name, BOUND_BROKEN) if next_major else BOUND_BROKEN


def link_problem(matrix: Matrix, pair: Pair, arch: Arch) -> str | None:
    """Why the plugin cannot load with this TensorFlow, if known, as words to follow "because"."""
    plugin = matrix.plugin(pair.metal)
    if not plugin:
        return None
    if not plugin.links.contains(pair.tensorflow, prereleases=True):
        limits = [Version(limit.version.removesuffix(".*")) for limit in plugin.links]
        reason = plugin.too_old if pair.tensorflow < min(limits) else plugin.too_new
        return reason or f"it loads with TensorFlow {plugin.links} only"
    linking = linking_plugins(pair, arch)
    if linking is not None and pair.metal in examined_plugins() and pair.metal not in linking:
        return f"it imports symbols that the {arch} wheel of {pair.distribution} lacks"
    return None


def _problems(
    matrix: Matrix, pair: Pair, row: Stack | None, arch: Arch, target: Target
) -> Iterator[Problem]:
    cannot_load = f"{PLUGIN} {pair.metal} cannot load with TensorFlow {pair.tensorflow}."
    if row and row.broken == CANNOT_LOAD:
        yield Problem(CANNOT_LOAD, cannot_load, (row.note,))
    elif reason := link_problem(matrix, pair, arch):
        yield Problem(CANNOT_LOAD, cannot_load, (f"The plugin fails because {reason}.",))
    elif row and row.broken == CANNOT_INSTALL:
        pythons = f" with Python {span(row.pythons)}" if row.pythons else ""
        summary = f"{pair} cannot be installed on {mac_kinds(arch)}{pythons}."
        yield Problem(CANNOT_INSTALL, summary, (row.note,))
    elif row and row.broken:
        yield Problem(row.broken, f"{pair} is known not to work.", (row.note,))
    plugin = matrix.plugin(pair.metal)
    floors = [row.macos if row else None, plugin.macos.get(arch) if plugin else None]
    floor = max(filter(None, floors), default=None)
    if floor and target.macos and target.macos < floor:
        summary = f"{pair} needs macOS {dotted(floor)} or later, not {dotted(target.macos)}."
        yield Problem(MACOS_TOO_OLD, summary)
