"""Choosing the one stack that fits a target, or naming the cause when none does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfmacenv.matrix.inventory import load_inventory
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.model import Matrix, Stack, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.matrix.pins import load_pins, twin_distribution
from tfmacenv.target import Arch, Minor, Target, dotted, mac_kind, span


class NoCompatibleStack(Exception):
    """Why nothing fits. `stack` is the one that came closest."""

    def __init__(self, id: str, summary: str, *evidence: str, stack: Stack | None = None) -> None:
        super().__init__(summary)
        self.id, self.summary, self.evidence, self.stack = id, summary, evidence, stack


@dataclass(frozen=True)
class Want:
    cpu: bool
    tensorflow: str | None = None
    metal: str | None = None
    within: SpecifierSet | None = None

    def admits(self, version: Version) -> bool:
        return matches_prefix(self.tensorflow, version) and (
            self.within is None or version in self.within
        )


def choose(matrix: Matrix, target: Target, want: Want) -> tuple[Stack, Minor]:
    """The best stack and its Python. Away from a Mac, the stack whose twin is to be built."""
    _check_machine(target, want)
    try:
        return _first_fit(candidates(matrix, mac_arch(target), want), target)
    except NoCompatibleStack as refusal:
        if target.platform != "linux-x86_64" or refusal.id in _OF_THE_PAIR:
            raise
        try:  # what only Intel Macs have still has its twin
            return _first_fit(candidates(matrix, "x86_64", want), target)
        except NoCompatibleStack:
            raise refusal from None


def mac_arch(target: Target) -> Arch:
    return target.arch if target.is_mac else "arm64"


def best_first(stacks: list[Stack]) -> list[Stack]:
    """Newest minor first, and within it the preferred patch, then the newest. Ties keep order."""
    return sorted(
        stacks, key=lambda s: (s.tensorflow.release[:2], s.prefer, s.tensorflow), reverse=True
    )


def candidates(matrix: Matrix, arch: Arch, want: Want) -> list[Stack]:
    """The stacks that answer the wish, best first, whether or not they fit or work."""
    rows = [s for s in matrix.stacks if s.arch == arch and want.admits(s.tensorflow)]
    if not rows:
        raise _no_release(matrix, arch, want)
    found = [s for s in rows if (s.metal is None) == want.cpu]
    if want.metal:
        found = [s for s in found if s.metal and matches_prefix(want.metal, s.metal)]
        listed = {stack.tensorflow for stack in found}
        # Rows with a plugin go first: they name the distribution that is made for one.
        bases = {s.tensorflow: s for s in sorted(rows, key=lambda s: (not s.broken, bool(s.metal)))}
        unlisted = [base for version, base in bases.items() if version not in listed]
        return best_first(found) + best_first(
            [_pair(matrix, base, want.metal) for base in unlisted]
        )
    if not found:
        raise _no_plugin(matrix, best_first(rows)[0], want)
    return best_first(found)


def incompatibility(stack: Stack, target: Target) -> NoCompatibleStack | None:
    """What keeps this stack from this target, if anything does."""
    pythons = _pythons(stack, target)
    if stack.broken:
        return NoCompatibleStack(stack.broken, _broken(stack), stack.note, stack=stack)
    if not pythons:
        summary = f"TensorFlow {stack.tensorflow} cannot be installed from wheels on {target}."
        return NoCompatibleStack("no-wheel-for-python-on-arch", summary, stack=stack)
    if target.python and target.python not in pythons:
        return _wrong_python(stack, target.python, pythons)
    if target.macos and target.macos < stack.macos:
        summary = f"{stack} needs macOS {dotted(stack.macos)} or later, not {dotted(target.macos)}."
        return NoCompatibleStack("macos-too-old", summary, stack=stack)
    return None


def _first_fit(stacks: list[Stack], target: Target) -> tuple[Stack, Minor]:
    for stack in stacks:
        if incompatibility(stack, target) is None:
            return stack, target.python or max(_pythons(stack, target))

    def distance(stack: Stack) -> tuple[int, int]:
        # A row about this very Python says most, unless it only says that the pair never loads.
        if target.python in stack.pythons and not (stack.broken and stack.broken in _OF_THE_PAIR):
            return (0, 0)
        gaps = [abs(python[1] - target.python[1]) for python in stack.pythons if target.python]
        return (2 if stack.broken else 1, min(gaps, default=0))

    raise incompatibility(min(stacks, key=distance), target)  # type: ignore[misc]


_OF_THE_PAIR = ("plugin-abi-mismatch", "known-bad-pair")


def _check_machine(target: Target, want: Want) -> None:
    if target.rosetta:
        raise NoCompatibleStack(
            "rosetta-python",
            "This Python is an Intel build under Rosetta, and Apple silicon needs a native one.",
            "Intel builds of TensorFlow use AVX, on which they abort under Rosetta.",
        )
    if target.macos == (10, 16):
        raise NoCompatibleStack(
            "macos-version-compat",
            "There is no macOS 10.16: that is what old programs are told on macOS 11 and later.",
            "`sw_vers -productVersion` prints the real version.",
        )
    if target.metal_gpu is False and not want.cpu:
        raise NoCompatibleStack(
            "no-supported-gpu",
            "This Intel Mac has no AMD GPU, and tensorflow-metal cannot use an Intel one.",
        )


def _pythons(stack: Stack, target: Target) -> list[Minor]:
    if target.is_mac:
        return list(stack.pythons)
    twin = twin_distribution(target)
    pinned = [
        python
        for python in stack.pythons
        if load_pins(twin, stack.tensorflow, replace(target, python=python))
    ]
    # A team's row may be newer than all that we know.
    unknown = not pinned and not load_inventory().release(twin, stack.tensorflow)
    return list(stack.pythons) if unknown and stack.origin == "team" else pinned


def _pair(matrix: Matrix, base: Stack, metal: str) -> Stack:
    """A pair that has no row: the release of `base` with the plugin that was asked for."""
    published = [plugin for plugin in matrix.plugins if matches_prefix(metal, plugin.version)]
    built = [plugin for plugin in published if base.arch in plugin.macos]
    if not published:
        releases = ", ".join(str(version) for version in sorted(p.version for p in matrix.plugins))
        summary = f"There is no tensorflow-metal {metal}."
        raise NoCompatibleStack("version-not-published", summary, f"Its releases are {releases}.")
    if not built:
        raise NoCompatibleStack(
            "intel-dropped", f"tensorflow-metal {metal} has no build for Intel Macs."
        )
    plugin = max(built, key=lambda plugin: plugin.version)
    wheels = load_inventory().pythons(PLUGIN, plugin.version, f"macos-{base.arch}")
    usable = {
        python
        for row in (base, *matrix.rows(replace(base, metal=None), base.arch))
        for python in row.pythons
        if row.distribution == base.distribution and row.broken == base.broken
    }
    stack = replace(
        base,
        metal=plugin.version,
        pythons=tuple(sorted(usable & set(wheels) if wheels else usable)),
        macos=max(base.macos, plugin.macos[base.arch]),
        origin="uncurated",
        bounds=(),
        note=base.note if base.broken else "",
    )
    if problem := link_problem(matrix, stack, stack.arch):
        return replace(
            stack, broken="plugin-abi-mismatch", note=f"The plugin fails because {problem}."
        )
    if not stack.pythons:
        note = "The two have no wheels for the same Python."
        return replace(stack, broken="no-wheel-for-python-on-arch", note=note)
    return stack


def _broken(stack: Stack) -> str:
    if stack.broken == "plugin-abi-mismatch":
        return f"{PLUGIN} {stack.metal} cannot load with TensorFlow {stack.tensorflow}."
    if stack.broken == "no-wheel-for-python-on-arch":
        pythons = f" with Python {span(stack.pythons)}" if stack.pythons else ""
        return f"{stack} cannot be installed on {_macs(stack.arch)}{pythons}."
    return f"{stack} is known not to work."


def _wrong_python(stack: Stack, python: Minor, pythons: list[Minor]) -> NoCompatibleStack:
    def wheelless(arch: Arch) -> Iterator[str]:
        """The plugin first: it is the usual cause, and its inventory is quick to read."""
        for name, version in reversed(stack.packages.items()):
            if python not in load_inventory().pythons(name, Version(version), f"macos-{arch}"):
                yield f"{name} {version}"

    asked, lacking = dotted(python), next(wheelless(stack.arch), None)
    subject = f"{lacking} has no wheel" if lacking else f"{stack} is not"
    if lacking and not any(wheelless("x86_64" if stack.arch == "arm64" else "arm64")):
        id, where = "no-wheel-for-python-on-arch", f" on {_macs(stack.arch)}"
    else:
        id, where = "python-too-new" if python > min(pythons) else "python-too-old", ""
    summary = (
        f"{subject} for Python {asked}{where}. Use Python {span(pythons).replace(' and ', ' or ')}."
    )
    return NoCompatibleStack(id, summary, f"The stack is {stack}.", stack=stack)


def _no_plugin(matrix: Matrix, row: Stack, want: Want) -> NoCompatibleStack:
    version = want.tensorflow or row.tensorflow
    if want.cpu:
        return NoCompatibleStack(
            "no-stack", f"The matrix has TensorFlow {version} only with the plugin."
        )
    paired = [s for s in matrix.stacks if s.arch == row.arch and s.metal and not s.broken]
    newest = max(paired, key=lambda stack: stack.tensorflow, default=None)
    summary = f"No tensorflow-metal is made for TensorFlow {version} on {_macs(row.arch)}."
    if newest and row.tensorflow > newest.tensorflow:
        id = "intel-dropped" if row.arch == "x86_64" else "plugin-abi-mismatch"
        return NoCompatibleStack(id, summary, f"The newest pair there is {newest}.")
    evidence = "The plugin is made for Apple's build, tensorflow-macos, which lacks that release."
    return NoCompatibleStack("no-stack", summary, evidence)


def _no_release(matrix: Matrix, arch: Arch, want: Want) -> NoCompatibleStack:
    version = want.tensorflow or want.within
    own = sorted(s.tensorflow for s in matrix.stacks if s.arch == arch)
    elsewhere = [s.tensorflow for s in matrix.stacks if want.admits(s.tensorflow)]
    if elsewhere and arch == "x86_64" and min(elsewhere) > own[-1]:
        summary = f"TensorFlow {version} has no build for Intel Macs. They end at {own[-1]}."
        return NoCompatibleStack("intel-dropped", summary)
    if elsewhere:
        summary = f"TensorFlow {version} has no wheel for {_macs(arch)}."
        return NoCompatibleStack("no-wheel-for-python-on-arch", summary)
    known = f"The matrix has {own[0]} to {own[-1]} for {_macs(arch)}."
    inventory = load_inventory()
    if any(want.admits(v) for name in MAC_DISTRIBUTIONS for v in inventory.versions(name)):
        return NoCompatibleStack("no-stack", f"TensorFlow {version} is not in the matrix.", known)
    summary = f"TensorFlow {version} was not published when this tfmacenv was released."
    return NoCompatibleStack("version-not-published", summary, known)


def _macs(arch: Arch) -> str:
    return mac_kind(arch) + ("s" if arch == "x86_64" else "")
