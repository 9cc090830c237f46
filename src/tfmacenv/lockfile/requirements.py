"""The same lock as a hashed requirements file, laid out as pip-tools does it."""

from __future__ import annotations

import os
import re
import shlex
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import parse_toml
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.installers.pip_config import local_path
from tfmacenv.lockfile.model import BadLock, Entry, Lock, assemble
from tfmacenv.project.entries import parse_requirement
from tfmacenv.project.requirements import logical_lines, split_options
from tfmacenv.project.spec import LocalProject
from tfmacenv.tables import parse_name

HEADER = """\
#
# Written by `tfmacenv lock`. Install it with `tfmacenv sync`, or with
#
#    pip install --require-hashes --no-deps -r FILE
#
"""
_OWN = "#|"  # starts each line of our own table, which is TOML
_ASKED = "tfmacenv"  # what requires a package that no other does
_SOURCE = "# built from source"
_VIA = re.compile(r"\s*#(?: via|  ) ([\w.-]+)\s*")
_NAMED = re.compile(r"\s*# is ([\w.-]+)(?:==(\S+))?\s*")


def dump(lock: Lock) -> str:
    import tomli_w  # not needed to read a lock

    own = tomli_w.dumps({"tool": {"tfmacenv": lock.own_table()}})
    lines = [f"{_OWN} {line}".rstrip() for line in own.split("\n")]
    for package, condition in lock.merged():
        lines += _entry(package, condition, lock.path.parent)
    return HEADER + "".join(f"{line}\n" for line in lines)


def _entry(package: Package, condition: str, folder: Path) -> Iterator[str]:
    line = package.line()
    if package.source and package.is_local:
        line = LocalProject(local_path(package.source), package.editable).written(folder)
    line += "" if package.editable else f" ; {condition}"
    yield " \\\n".join([line, *(f"    --hash=sha256:{digest}" for digest in package.hashes)])
    if package.source:  # a path does not say what it holds, nor a URL which version
        yield f"    # is {package.name}" + (f"=={package.version}" if package.hashes else "")
    if package.source_only:  # nor a hash which kind of file
        yield f"    {_SOURCE}"
    via = package.via or (_ASKED,)
    yield f"    # via {via[0]}" if len(via) == 1 else "\n    #   ".join(["    # via", *via])


def load(path: Path, text: str) -> Lock | None:
    """Parse a lock in the requirements format. Returns None if another tool made it."""
    own = [line.strip()[len(_OWN) :] for line in text.split("\n") if line.strip().startswith(_OWN)]
    if not any("tool.tfmacenv" in line for line in own):
        return None
    try:
        table = parse_toml("\n".join(own), "its header")["tool"]["tfmacenv"]
    except (InputError, LookupError, TypeError):
        raise BadLock(path, f"its lines that start with {_OWN} are not as written") from None
    return assemble(path, "requirements", table, _entries(path, text))


def _entries(path: Path, text: str) -> Iterator[Entry]:
    lines = list(logical_lines(text))
    starts = [number for number, _ in lines]
    names, via, built = {}, dict[int, list[str]](), set()
    for number, line in enumerate(text.split("\n"), 1):
        if named := _NAMED.fullmatch(line):
            names[bisect(starts, number) - 1] = named
        elif line.strip() == _SOURCE:
            built.add(bisect(starts, number) - 1)
        elif (needer := _VIA.fullmatch(line)) and needer[1] != _ASKED:
            via.setdefault(bisect(starts, number) - 1, []).append(needer[1])
    for index, (number, line) in enumerate(lines):
        requirement, options = split_options(line)
        pin, _, condition = (part.strip() for part in requirement.partition(" ;"))
        hashes = re.findall(r"--hash[= ]sha256:([0-9a-f]{64})\b", options.lower())
        try:
            if len(hashes) != options.count("--hash"):
                raise ValueError("a hash is not a sha256 hash")
            name = names.get(index)
            package = _direct(pin, name, hashes, path) if name else _pin(pin, hashes)
        except ValueError as error:
            raise ValueError(f"at line {number}, {error}") from None
        if index in built and len(package.wheels) == 1:
            package = replace(package, wheels=(), sdist=package.wheels[0])
        yield replace(package, via=tuple(via.get(index, ()))), condition


def _pin(text: str, hashes: list[str]) -> Package:
    requirement = parse_requirement(text)
    pins = [limit.version for limit in requirement.specifier if limit.operator == "=="]
    if len(pins) != 1 or "*" in pins[0] or not hashes:
        raise ValueError(f"{requirement.name} lacks an exact version or a hash")
    # This format does not say which file a hash belongs to.
    return Package(parse_name(requirement.name), pins[0], tuple(Artifact("", h) for h in hashes))


def _direct(text: str, named: re.Match[str], hashes: list[str], lock: Path) -> Package:
    editable = text.startswith("-e ")
    if text.startswith((".", "-e ")):
        place = shlex.split(text)[-1] if editable else text
        source = Path(os.path.abspath(Path(os.path.realpath(lock.parent), place))).as_uri()
    else:
        source = parse_requirement(text).url or ""
    if not source:
        raise ValueError(f"{named[1]} has no path or URL")
    package = Package(parse_name(named[1]), named[2] or "", source=source, editable=editable)
    if not hashes:
        return package
    own, *added = (Artifact(source.partition("#")[0], digest) for digest in hashes)
    package = package.archived(own)
    return replace(package, wheels=(*package.wheels, *added))  # so that the checksum sees them
