"""Choosing the one stack that fits a target, or naming the cause when none does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from tfmacenv.matrix import inventory
from tfmacenv.matrix.judge import CANNOT_INSTALL, CANNOT_LOAD, MACOS_TOO_OLD, judge, link_problem
from tfmacenv.matrix.model import Matrix, Stack, VersionQuery, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.matrix.pins import load_pins, twin_distribution
from tfmacenv.target import COMPAT_MACOS, Arch, Minor, Target, dotted, mac_kinds, span

UNDER_ROSETTA = "This Python is an Intel build under Rosetta, and Apple silicon needs a native one."
ROSETTA_ABORTS = "Intel builds of TensorFlow use AVX, on which they abort under Rosetta."
# The faults that a pair has on every Python and every machine.
_PAIR_FAULTS = (CANNOT_LOAD, "known-bad-pair")


class NoCompatibleStack(Exception):
    """Why nothing fits. `stack` is the one that came closest."""

    def __init__(self, id: str, summary: str, *evidence: str, stack: Stack | None = None) -> None:
        super().__init__(summary)
        self.id, self.summary, self.evidence, self.stack = id, summary, evidence, stack


def choose(matrix: Matrix, target: Target, query: VersionQuery) -> tuple[Stack, Minor]:
    """Return the best stack and its Python. On Linux, it is the stack whose twin gets built."""
    _check_machine(target, query)
    try:
        return _first_fit(matrix, _candidates(matrix, mac_arch(target), query), target)
    except NoCompatibleStack as refusal:
        if target.platform != "linux-x86_64" or refusal.id in _PAIR_FAULTS:
            raise
        try:  # a stack that only Intel Macs have still has a twin
            return _first_fit(matrix, _candidates(matrix, "x86_64", query), target)
        except NoCompatibleStack:
            raise refusal from None


def mac_arch(target: Target) -> Arch:
    """The architecture whose rows apply. A twin follows Apple silicon."""
    return target.arch if target.is_mac else "arm64"


def best_first(stacks: list[Stack]) -> list[Stack]:
    """Sort by newest minor, then the preferred patch, then the newest patch."""
    return sorted(
        stacks, key=lambda s: (s.tensorflow.release[:2], s.prefer, s.tensorflow), reverse=True
    )


def _candidates(matrix: Matrix, arch: Arch, query: VersionQuery) -> list[Stack]:
    """The stacks that match the query, best first, including those that do not fit or work."""
    rows = [s for s in matrix.stacks if s.arch == arch and query.matches(s.tensorflow)]
    if not rows:
        raise _no_release(matrix, arch, query)
    found = [s for s in rows if (s.metal is None) == query.cpu]
    if query.metal:
        found = [s for s in found if s.metal and matches_prefix(query.metal, s.metal)]
        listed = {stack.tensorflow for stack in found}
        # The last row wins. One with a plugin names the distribution that is made for plugins.
        bases = {s.tensorflow: s for s in sorted(rows, key=lambda s: (not s.broken, bool(s.metal)))}
        unlisted = [base for version, base in bases.items() if version not in listed]
        made_up = [_unlisted_stack(matrix, base, query.metal) for base in unlisted]
        return best_first(found) + best_first(made_up)
    if not found:
        raise _no_plugin(matrix, best_first(rows)[0], query)
    return best_first(found)


def incompatibility(matrix: Matrix, stack: Stack, target: Target) -> NoCompatibleStack | None:
    """Why the stack cannot be used on the target, or None if it can."""
    pythons, problems = _installable_pythons(stack, target), judge(matrix, stack, target)
    # Another Python is easier to get than another macOS, so it is named first.
    if not problems or problems[0].id == MACOS_TOO_OLD:
        if not pythons:
            summary = f"TensorFlow {stack.tensorflow} cannot be installed from wheels on {target}."
            return NoCompatibleStack(CANNOT_INSTALL, summary, stack=stack)
        if target.python and target.python not in pythons:
            return _wrong_python(stack, target.python, pythons)
    if not problems:
        return None
    worst = problems[0]
    return NoCompatibleStack(worst.id, worst.summary, *worst.evidence, stack=stack)


def _first_fit(matrix: Matrix, stacks: list[Stack], target: Target) -> tuple[Stack, Minor]:
    for stack in stacks:
        python_fits = target.python in (None, *stack.pythons)  # quicker than wording a refusal
        if python_fits and incompatibility(matrix, stack, target) is None:
            return stack, target.python or max(_installable_pythons(stack, target))

    def distance(stack: Stack) -> tuple[int, int]:
        # A row for this Python explains the refusal best, unless its pair fails everywhere.
        if target.python in stack.pythons and stack.broken not in _PAIR_FAULTS:
            return (0, 0)
        gaps = [abs(python[1] - target.python[1]) for python in stack.pythons if target.python]
        return (2 if stack.broken else 1, min(gaps, default=0))

    refusal = incompatibility(matrix, min(stacks, key=distance), target)
    assert refusal
    raise refusal


def _check_machine(target: Target, query: VersionQuery) -> None:
    if target.rosetta:
        raise NoCompatibleStack("rosetta-python", UNDER_ROSETTA, ROSETTA_ABORTS)
    if target.macos == COMPAT_MACOS:
        raise NoCompatibleStack(
            "macos-version-compat",
            "There is no macOS 10.16: that is what old programs are told on macOS 11 and later.",
            "`sw_vers -productVersion` prints the real version.",
        )
    if target.metal_gpu is False and not query.cpu:
        raise NoCompatibleStack(
            "no-supported-gpu",
            "This Intel Mac has no AMD GPU, and tensorflow-metal cannot use an Intel one.",
        )


def _installable_pythons(stack: Stack, target: Target) -> list[Minor]:
    """The Pythons on which the stack, or on Linux its twin, can be installed."""
    if target.is_mac:
        return list(stack.pythons)
    twin = twin_distribution(target)
    pinned = [
        python
        for python in stack.pythons
        if load_pins(twin, stack.tensorflow, replace(target, python=python))
    ]
    # A team's row may be newer than all that we know.
    unknown = not pinned and not inventory.release_wheels(twin, stack.tensorflow)
    return list(stack.pythons) if unknown and stack.origin == "team" else pinned


def _unlisted_stack(matrix: Matrix, base: Stack, metal: str) -> Stack:
    """Make a row for the TensorFlow of `base` with a plugin that has no row with it."""
    published = [plugin for plugin in matrix.plugins if matches_prefix(metal, plugin.version)]
    built = [plugin for plugin in published if base.arch in plugin.macos]
    if not published:
        releases = ", ".join(str(version) for version in sorted(p.version for p in matrix.plugins))
        summary = f"There is no tensorflow-metal {metal}."
        raise NoCompatibleStack("version-not-published", summary, f"Its releases are {releases}.")
    if not built:
        summary = f"tensorflow-metal {metal} has no build for Intel Macs."
        raise NoCompatibleStack("intel-dropped", summary)
    plugin = max(built, key=lambda plugin: plugin.version)
    wheels = inventory.pythons(PLUGIN, plugin.version, f"macos-{base.arch}")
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
        return replace(stack, broken=CANNOT_LOAD, note=f"The plugin fails because {problem}.")
    if not stack.pythons:
        note = "The two have no wheels for the same Python."
        return replace(stack, broken=CANNOT_INSTALL, note=note)
    return stack


def _wrong_python(stack: Stack, python: Minor, pythons: list[Minor]) -> NoCompatibleStack:
    def without_wheel(arch: Arch) -> Iterator[str]:
        # The plugin goes first: it is the usual cause, and its inventory is quick to read.
        for name, version in reversed(stack.packages.items()):
            if python not in inventory.pythons(name, Version(version), f"macos-{arch}"):
                yield f"{name} {version}"

    asked, lacking = dotted(python), next(without_wheel(stack.arch), None)
    subject = f"{lacking} has no wheel" if lacking else f"{stack} is not"
    if lacking and not any(without_wheel("x86_64" if stack.arch == "arm64" else "arm64")):
        id, where = CANNOT_INSTALL, f" on {mac_kinds(stack.arch)}"
    else:
        id, where = "python-too-new" if python > min(pythons) else "python-too-old", ""
    choices = span(pythons).replace(" and ", " or ")
    summary = f"{subject} for Python {asked}{where}. Use Python {choices}."
    return NoCompatibleStack(id, summary, f"The stack is {stack}.", stack=stack)


def _no_plugin(matrix: Matrix, row: Stack, query: VersionQuery) -> NoCompatibleStack:
    version = query.tensorflow or row.tensorflow
    if query.cpu:
        summary = f"The matrix has TensorFlow {version} only with the plugin."
        return NoCompatibleStack("no-stack", summary)
    newest = max(matrix.usable(row.arch), key=lambda stack: stack.tensorflow, default=None)
    summary = f"No tensorflow-metal is made for TensorFlow {version} on {mac_kinds(row.arch)}."
    if newest and row.tensorflow > newest.tensorflow:
        id = "intel-dropped" if row.arch == "x86_64" else CANNOT_LOAD
        return NoCompatibleStack(id, summary, f"The newest pair there is {newest}.")
    evidence = "The plugin is made for Apple's build, tensorflow-macos, which lacks that release."
    return NoCompatibleStack("no-stack", summary, evidence)


def _no_release(matrix: Matrix, arch: Arch, query: VersionQuery) -> NoCompatibleStack:
    version = query.tensorflow or query.within
    own = sorted(s.tensorflow for s in matrix.stacks if s.arch == arch)
    elsewhere = [s.tensorflow for s in matrix.stacks if query.matches(s.tensorflow)]
    if elsewhere and arch == "x86_64" and min(elsewhere) > own[-1]:
        summary = f"TensorFlow {version} has no build for Intel Macs. They end at {own[-1]}."
        return NoCompatibleStack("intel-dropped", summary)
    if elsewhere:
        summary = f"TensorFlow {version} has no wheel for {mac_kinds(arch)}."
        return NoCompatibleStack(CANNOT_INSTALL, summary)
    known = f"The matrix has {own[0]} to {own[-1]} for {mac_kinds(arch)}."
    if any(query.matches(v) for name in MAC_DISTRIBUTIONS for v in inventory.versions(name)):
        return NoCompatibleStack("no-stack", f"TensorFlow {version} is not in the matrix.", known)
    summary = f"TensorFlow {version} was not published when this tfmacenv was released."
    return NoCompatibleStack("version-not-published", summary, known)
