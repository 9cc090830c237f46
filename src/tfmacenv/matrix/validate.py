"""Holding a matrix file to the wheels that exist and the pairs that load."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from tfmacenv.matrix.inventory import load_inventory
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.model import Matrix, Stack, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.matrix.parse import UNSET, parse_matrix
from tfmacenv.tables import Table
from tfmacenv.target import ARCHES, Target, dotted, span

_OLDEST_MACOS = (10, 15)


def complete_stack(stack: Stack, row: Table, matrix: Matrix) -> Stack:
    """Fill in what the row left out, and refuse what the real wheels contradict."""
    if not stack.distribution:
        stack = replace(stack, distribution=_distribution(stack))
    inventory, platform = load_inventory(), f"macos-{stack.arch}"
    available = None
    for project, text in stack.packages.items():
        key, version = "metal" if project == PLUGIN else "tensorflow", Version(text)
        if (
            not inventory.release(project, version)
            and version > inventory.wheels(project)[-1].version
        ):
            continue  # newer than this release of tfmacenv knows
        pythons = inventory.pythons(project, version, platform)
        if not pythons:
            row.fail(key, f"names {project} {version}, which has no wheel for {stack.arch} Macs")
        wheel = inventory.wheel(project, version, Target.of(platform))
        if wheel and wheel.stub:
            row.fail("distribution", f"is only a stub at {version}: use {_distribution(stack)}")
        for python in stack.pythons:
            if python not in pythons:
                row.fail(
                    "python",
                    f"lists {dotted(python)}, but {project} {version} has {stack.arch} wheels "
                    f"for {span(pythons)} only",
                )
        available = [python for python in pythons if available is None or python in available]
    if not stack.pythons:
        known = [s for s in matrix.rows(stack, stack.arch) if not s.broken]
        stack = replace(stack, pythons=known[0].pythons if known else tuple(available or ()))
    if not stack.pythons:
        row.fail("python", "is missing, and the wheels do not tell it")
    if not stack.broken and (problem := link_problem(matrix, stack, stack.arch)):
        row.fail("metal", f"cannot load with {stack.distribution} {stack.tensorflow}: {problem}")
    for ours in matrix.bounds_for(stack, stack.arch):
        if any(ours.excludes(bound.requirement) for bound in stack.bounds):
            row.fail("bounds", f"contradicts {ours.requirement}. {ours.why}")
    floor = _floor(stack, matrix)
    if UNSET < stack.macos < floor:
        row.fail("macos", f"is {dotted(stack.macos)}, but {stack} needs {dotted(floor)}")
    return replace(stack, macos=max(stack.macos, floor))


def _distribution(stack: Stack) -> str:
    """The name whose wheel holds the code. Beside the plugin, Apple's build comes first."""
    target = Target.of(f"macos-{stack.arch}")
    for name in reversed(MAC_DISTRIBUTIONS) if stack.metal else MAC_DISTRIBUTIONS:
        wheel = load_inventory().wheel(name, stack.tensorflow, target)
        if wheel and not wheel.stub:
            return name
    return "tensorflow"


def _floor(stack: Stack, matrix: Matrix) -> tuple[int, int]:
    floors = [_OLDEST_MACOS if stack.arch == "x86_64" else (11, 0)]
    if stack.metal and (plugin := matrix.plugin(stack.metal)):
        floors.append(plugin.macos.get(stack.arch, UNSET))
    for wheel in load_inventory().release(stack.distribution, stack.tensorflow):
        if wheel.platform.startswith("macosx_") and wheel.platform.endswith(stack.arch):
            _, major, minor = wheel.platform.split("_")[:3]
            floors.append((int(major), int(minor)))
    return max(floors)


def check_references(root: Table, matrix: Matrix) -> None:
    """Profiles must name stacks, and issues reports, that exist."""
    tables = root.named_tables("profile")
    for profile in parse_matrix(root).profiles:
        served = [
            arch
            for arch, choice in profile.choices.items()
            if any(
                stack.arch == arch
                and not stack.broken
                and (stack.metal is None) == profile.cpu
                and matches_prefix(choice.tensorflow, stack.tensorflow)
                and (stack.metal is None or matches_prefix(choice.metal, stack.metal))
                for stack in matrix.stacks
            )
        ]
        table = tables[profile.name]
        for arch in ARCHES:
            key = arch.replace("_", "-")
            if key in table and arch not in served:
                table.fail(key, "names a pair that no usable [[stack]] row has")
        if not served:
            table.fail("tensorflow", "names a pair that no usable [[stack]] row has")
    known = {report.id for report in matrix.reports}
    for row in root.tables("issue"):
        for report in row.values("reports", str.lower):
            if report not in known:
                row.fail("reports", f"names {report}, which is not the id of a [[report]]")
