"""A lock as a value: exact packages for each target, and what they were made from."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from tfmacenv.actions import LockFormat, WriteLock
from tfmacenv.errors import InputError
from tfmacenv.files import relative
from tfmacenv.findings import Fix
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.installers.pip_config import local_path
from tfmacenv.matrix.model import Companion
from tfmacenv.matrix.pair import Pair, pair_packages
from tfmacenv.matrix.parse import parse_companion
from tfmacenv.project.spec import Spec
from tfmacenv.project.table import parse_spec, spec_table
from tfmacenv.redact import shortened
from tfmacenv.tables import Table
from tfmacenv.target import Target, dotted, parse_macos, parse_platform, parse_python

SCHEMA = 1
Packages = Mapping[Target, tuple[Package, ...]]
Entry = tuple[Package, str]  # a package in a lock's file, and its marker


@dataclass(frozen=True)
class Lock:
    """A lock in memory. Local paths are absolute here, and relative to its folder in the file.

    A package that was read from a file has the wheels of all the targets that share it.
    """

    path: Path
    format: LockFormat
    packages: Packages  # a Mac target has the oldest macOS that is served
    inputs: Mapping[str, Any]  # equal inputs need no new lock
    flags: Spec  # those that later runs need not repeat
    config: Path | None = None  # the project file
    # How many packages the file says that each target has, to notice one that was cut short.
    counts: Mapping[Target, int] = field(default_factory=dict, compare=False)
    checksum: str | None = field(default=None, compare=False)  # the one that the file states
    actual_checksum: str | None = field(default=None, compare=False)  # of the file as it was read
    cures: tuple[Companion, ...] = ()  # the rules that made its packages import
    chosen: bool = False  # whether its packages led to another stack than the default

    @property
    def names(self) -> set[str]:
        return {package.name for packages in self.packages.values() for package in packages}

    def versions(self, target: Target) -> dict[str, str]:
        """The pins for the target's platform and Python, whichever macOS it has."""
        return {
            package.name: package.version
            for locked, packages in self.packages.items()
            if (locked.platform, locked.python) == (target.platform, target.python)
            for package in packages
        }

    def pair(self, target: Target) -> Pair | None:
        return Pair.of(self.versions(target))

    def pair_packages(self, target: Target) -> dict[str, str]:
        return pair_packages(self.versions(target))

    def describe(self, target: Target) -> dict[str, Any]:
        versions = self.versions(target)
        return {**target.to_json(), "packages": pair_packages(versions), "pins": versions}

    def merged(self) -> list[Entry]:
        """Each release once, with the files of all its targets, and the marker for those."""
        groups: dict[tuple[str, str, str], dict[Target, Package]] = {}
        for target, packages in self.packages.items():
            for p in packages:
                groups.setdefault((p.name, p.version, p.source or ""), {})[target] = p
        return [(_union(group.values()), marker(group)) for _, group in sorted(groups.items())]

    def own_table(self) -> dict[str, Any]:
        """The contents of [tool.tfmacenv]."""
        folder = self.path.parent
        keys = ("platform", "python", "macos", "pins")
        targets = [{**t.to_json(), "pins": len(pins)} for t, pins in self.packages.items()]
        return {
            "schema": SCHEMA,
            **({"checksum": self.checksum} if self.checksum else {}),
            **({"config": relative(self.config, folder)} if self.config else {}),
            "targets": [{key: target[key] for key in keys if target[key]} for target in targets],
            "flags": spec_table(self.flags, folder),
            "inputs": dict(self.inputs),
            **({"chosen": True} if self.chosen else {}),
            **({"cures": [rule.to_table() for rule in self.cures]} if self.cures else {}),
        }


def assemble(path: Path, format: LockFormat, own: Any, entries: Iterator[Entry]) -> Lock:
    """Make a Lock from its file's [tool.tfmacenv] table. `entries` may raise ValueError."""
    table = Table(own, f"The lock {path}", "tool.tfmacenv", "bad-lock")
    table.schema(SCHEMA)
    counts = {_target(row): row.value("pins", int) for row in table.tables("targets")}
    if not counts:
        table.fail("targets", "is missing")
    table.table("inputs")  # raises unless it is a table
    flags, inputs = parse_spec(table.table("flags"), path), own.get("inputs", {})
    try:
        found = list(entries)
        packages = _by_target(found, counts)
    except ValueError as error:
        raise BadLock(path, str(error), flags) from None
    for key in ("requirements", "constraints", "build"):
        lines = inputs.get(key, [])
        if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
            raise BadLock(path, f"its inputs.{key} is not a list of text", flags)
    config, stated = table.optional("config", path.parent.joinpath), table.optional("checksum", str)
    actual = _checksum(found, counts, inputs, path.parent)
    cures = tuple(map(parse_companion, table.tables("cures")))
    return Lock(
        path,
        format,
        packages,
        inputs,
        flags,
        config,
        counts,
        stated,
        actual,
        cures,
        table.flag("chosen"),
    )


def _by_target(entries: Iterable[Entry], targets: Iterable[Target]) -> Packages:
    chosen: dict[Target, dict[str, Package]] = {target: {} for target in targets}
    for package, condition in entries:
        for target in [target for target in chosen if _applies(condition, target)]:
            if package.name in chosen[target]:
                raise ValueError(f"it has {package.name} twice for {describe_target(target)}")
            chosen[target][package.name] = package
    return {target: tuple(packages.values()) for target, packages in chosen.items()}


@cache
def _applies(condition: str, target: Target) -> bool:
    try:
        return not condition or Marker(condition).evaluate(target.markers())
    except (ValueError, KeyError, RecursionError):
        raise ValueError(f"its marker {shortened(condition)!r} cannot be decided") from None


def _checksum(entries: list[Entry], targets: Iterable[Target], inputs: object, folder: Path) -> str:
    """A digest of all that decides what is installed. Its recipe is part of the format.

    Order, layout, comments and the mirror in a file's URL decide nothing, and are left out.
    """

    def described(package: Package, condition: str) -> list[object]:
        source = package.source or ""
        source = relative(local_path(source), folder) if package.is_local else source
        hashes = sorted(f"{'' if source else f.filename} {f.sha256}" for f in package.files)
        marker = "".join(condition.replace('"', "'").split())
        return [package.name, package.version, source, package.editable, hashes, marker]

    machines = sorted(f"{t.platform} {t.python} {t.macos}" for t in targets)
    return digest([machines, inputs, sorted(described(*entry) for entry in entries)], 32)


def digest(value: object, length: int = 12) -> str:
    """The start of the sha256 of a value as JSON."""
    data = json.dumps(value, sort_keys=True, default=str).encode()
    return hashlib.sha256(data).hexdigest()[:length]


def _target(row: Table) -> Target:
    platform = row.value("platform", parse_platform)
    macos = row.value("macos", parse_macos) if platform.startswith("macos") else None
    return Target.of(platform, row.value("python", parse_python), macos)


def _union(packages: Collection[Package]) -> Package:
    wheels: dict[str, Artifact] = {}
    for wheel in (wheel for package in packages for wheel in package.wheels):
        wheels.setdefault(wheel.filename or wheel.sha256 or "", wheel)
    via = tuple(sorted({name for package in packages for name in package.via}))
    return replace(next(iter(packages)), wheels=tuple(wheels[k] for k in sorted(wheels)), via=via)


def marker(targets: Collection[Target]) -> str:
    """Return a marker that is true on exactly these platforms and Pythons."""
    by_python: dict[str, list[str]] = {}
    for target in targets:
        facts = target.markers()
        term = "sys_platform == '{sys_platform}' and platform_machine == '{platform_machine}'"
        by_python.setdefault(facts["python_version"], []).append(term.format_map(facts))
    alternatives = []
    for python, terms in by_python.items():
        platforms = terms[0] if len(terms) == 1 else f"({_any_of(terms)})"
        alternatives.append(f"python_version == '{python}' and {platforms}")
    return _any_of(alternatives)


def _any_of(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else " or ".join(f"({term})" for term in terms)


def describe_target(target: Target) -> str:
    assert target.python
    return f"{target.platform} with Python {dotted(target.python)}"


class BadLock(InputError):
    """A lock that does not read. `flags` are those that it remembers, if that part does."""

    def __init__(self, path: Path, problem: str, flags: Spec | None = None) -> None:
        self.flags = flags or Spec()
        super().__init__(
            f"The lock {path} is damaged: {problem}.",
            id="bad-lock",
            advice=["Restore it from version control, or start again with the flags that made it."],
            fix=[Fix(WriteLock(path, self.flags, force=True), "Start again")],
        )
