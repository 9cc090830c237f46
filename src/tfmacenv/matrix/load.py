"""Loading the built-in matrix, and adding a team's entries to it."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from packaging.version import Version

from tfmacenv.files import shipped
from tfmacenv.matrix import inventory
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.model import Issue, Matrix, Stack, matches_prefix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.matrix.parse import ARCH_KEYS, UNSET, parse_matrix, parse_stacks, read_matrix_file
from tfmacenv.tables import Table
from tfmacenv.target import Minor, Target, dotted, span

_SHIPPED_FILES = ("stacks", "profiles", "plugins", "dependencies", "issues", "reports")


def load_matrix(team_file: Path | None = None) -> Matrix:
    """The built-in matrix, with the entries of a team's file if one is given."""
    if team_file is None:
        return _shipped()
    root = read_matrix_file(team_file)
    merged = _merge(_shipped(), replace(parse_matrix(root), stacks=()))
    team = Matrix(tuple(replace(stack, origin="team") for stack in _checked_stacks(root, merged)))
    kept = [rest for stack in merged.stacks if (rest := _left_by_team(stack, team)).pythons]
    merged = replace(merged, stacks=(*team.stacks, *kept), team_file=team_file)
    _check_references(root, merged)
    return merged


@cache
def usual_python() -> Minor:
    """The newest Python that the plugin supports. It is assumed where none is known."""
    return max(max(row.pythons) for row in _shipped().stacks if row.metal and not row.broken)


def check_shipped() -> Matrix:
    """Validate the built-in files as strictly as a team's file."""
    for name in _SHIPPED_FILES:
        root = read_matrix_file(shipped(f"{name}.toml"))
        _checked_stacks(root, _shipped())
        _check_references(root, _shipped())
    return _shipped()


@cache
def _shipped() -> Matrix:
    roots = (read_matrix_file(shipped(f"{name}.toml")) for name in _SHIPPED_FILES)
    return reduce(_merge, map(parse_matrix, roots))


def _merge(old: Matrix, new: Matrix) -> Matrix:
    """Join two matrices. A new entry replaces an old one of the same name, version or id."""
    reports = tuple({r.id: r for r in old.reports + new.reports}.values())

    def with_sources(issue: Issue) -> Issue:
        sources = (report.source for report in reports if report.id in issue.reports)
        return issue._replace(sources=tuple(dict.fromkeys(sources)))

    return Matrix(
        stacks=old.stacks + new.stacks,
        profiles=tuple({p.name: p for p in old.profiles + new.profiles}.values()),
        plugins=tuple({p.version: p for p in old.plugins + new.plugins}.values()),
        issues=tuple({i.id: with_sources(i) for i in old.issues + new.issues}.values()),
        reports=reports,
        bounds=old.bounds + new.bounds,
        companions=old.companions + new.companions,
    )


def _left_by_team(ours: Stack, team: Matrix) -> Stack:
    """Return our row with the Pythons that the team's rows neither replace nor ban."""
    rows = team.rows(ours, ours.arch)
    if any(not row.broken for row in rows):  # a usable row replaces ours on every Python
        return replace(ours, pythons=())
    banned = {python for row in rows for python in row.pythons}
    return replace(ours, pythons=tuple(py for py in ours.pythons if py not in banned))


def _checked_stacks(root: Table, matrix: Matrix) -> list[Stack]:
    """Return a file's stacks, with omitted keys filled in. Refuse any that cannot work."""
    rows = root.tables("stack")
    return [_complete(stack, row, matrix) for row in rows for stack in parse_stacks(row)]


def _complete(stack: Stack, row: Table, matrix: Matrix) -> Stack:
    stack = replace(stack, distribution=stack.distribution or _real_name(stack))
    available = _check_wheels(stack, row)
    known = (other.pythons for other in matrix.rows(stack, stack.arch) if not other.broken)
    pythons = stack.pythons or next(known, available)
    if not pythons:
        row.fail("python", "is missing, and the wheels do not tell it")
    if not stack.broken and (problem := link_problem(matrix, stack, stack.arch)):
        row.fail("metal", f"cannot load with {stack.distribution} {stack.tensorflow}: {problem}")
    for ours in matrix.bounds_for(stack, stack.arch):
        if any(ours.excludes(bound.requirement) for bound in stack.bounds):
            row.fail("bounds", f"contradicts {ours.requirement}. {ours.why}")
    oldest = _oldest_macos(stack, matrix)
    if UNSET < stack.macos < oldest:
        row.fail("macos", f"is {dotted(stack.macos)}, but {stack} needs {dotted(oldest)}")
    return replace(stack, pythons=pythons, macos=max(stack.macos, oldest))


def _check_wheels(stack: Stack, row: Table) -> tuple[Minor, ...]:
    """Refuse a row whose wheels do not exist. Return the Pythons that have all of its wheels."""
    target = Target.of(f"macos-{stack.arch}")
    found = []
    for project, text in stack.packages.items():
        key, version = "metal" if project == PLUGIN else "tensorflow", Version(text)
        if version > inventory.wheels(project)[-1].version:
            continue  # newer than this release of tfmacenv knows
        wheel = inventory.find_wheel(project, version, target)
        if not wheel:
            row.fail(key, f"names {project} {version}, which has no wheel for {stack.arch} Macs")
        if wheel.stub:
            row.fail("distribution", f"is only a stub at {version}: use {_real_name(stack)}")
        pythons = inventory.pythons(project, version, target.platform)
        if lacking := set(stack.pythons).difference(pythons):
            has = f"{project} {version} has {stack.arch} wheels for {span(pythons)} only"
            row.fail("python", f"lists {dotted(min(lacking))}, but {has}")
        found.append(set(pythons))
    return tuple(sorted(set.intersection(*found))) if found else ()


def _real_name(stack: Stack) -> str:
    """The name whose wheel holds the code. Beside the plugin, Apple's build comes first."""
    target = Target.of(f"macos-{stack.arch}")
    for name in reversed(MAC_DISTRIBUTIONS) if stack.metal else MAC_DISTRIBUTIONS:
        wheel = inventory.find_wheel(name, stack.tensorflow, target)
        if wheel and not wheel.stub:
            return name
    return "tensorflow"


def _oldest_macos(stack: Stack, matrix: Matrix) -> Minor:
    floors = [(10, 15) if stack.arch == "x86_64" else (11, 0)]
    if plugin := matrix.plugin(stack.metal):
        floors.append(plugin.macos.get(stack.arch, UNSET))
    for wheel in inventory.release_wheels(stack.distribution, stack.tensorflow):
        if wheel.platform.startswith("macosx_") and wheel.platform.endswith(stack.arch):
            _, major, minor = wheel.platform.split("_")[:3]
            floors.append((int(major), int(minor)))
    return max(floors)


def _check_references(root: Table, matrix: Matrix) -> None:
    """Refuse a profile that names no usable stack, or an issue that names no report."""
    tables = root.named_tables("profile")
    for profile in parse_matrix(root).profiles:
        served = {
            arch
            for arch, query in profile.choices.items()
            for stack in matrix.usable(arch, profile.cpu)
            if query.matches(stack.tensorflow)
            and (stack.metal is None or matches_prefix(query.metal, stack.metal))
        }
        table = tables[profile.name]
        bad = [key for key, arch in ARCH_KEYS.items() if key in table and arch not in served]
        if bad or not served:
            key = bad[0] if bad else "tensorflow"
            table.fail(key, "names a pair that no usable [[stack]] row has")
    known = {report.id for report in matrix.reports}
    for row in root.tables("issue"):
        for report in row.values("reports", str.lower):
            if report not in known:
                row.fail("reports", f"names {report}, which is not the id of a [[report]]")
