"""The record in a venv of what was built there, and why."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from tfmacenv import __version__
from tfmacenv.errors import InputError
from tfmacenv.files import read_text, short_path, write_atomic
from tfmacenv.matrix.model import Companion
from tfmacenv.matrix.pair import PLUGIN, Pair, parse_version
from tfmacenv.matrix.parse import parse_companion
from tfmacenv.project.spec import DEFAULT_PROFILE, Spec
from tfmacenv.project.table import parse_spec
from tfmacenv.redact import redact
from tfmacenv.tables import Table

RECORD = "tfmacenv.json"
SCHEMA = 1


@dataclass(frozen=True)
class Record:
    command: str  # "create" or "sync"
    inputs: Mapping[str, Any]  # equal inputs build the same venv
    why: Mapping[str, Any]  # for people: the profile, its evidence and known issues
    python: str = ""  # "3.12.1"
    arch: str = ""
    installed: Mapping[str, str] = field(default_factory=dict)
    spec: Mapping[str, Any] | None = None  # what was asked for; release 0.1.0 stored none
    flags: Mapping[str, Any] | None = None  # the part of `spec` that no project file gave
    config: str | None = None  # the project file, from the venv's parent
    requested: Sequence[str] = ()  # the names of the user's own packages
    chosen: str | None = None  # the TensorFlow that they led to, if not the default
    cures: Sequence[Mapping[str, Any]] = ()  # companion rules that made them import
    protect: bool = True  # whether pip and uv are to be held to the pair's limits
    validate: bool = False  # whether validation was asked for
    validated: bool | None = None  # None until validation has run to its end
    tfmacenv: str = __version__
    built: str = field(
        default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds")
    )

    @property
    def pair(self) -> Pair | None:
        """The pair that was installed."""
        return Pair.of({name: str(version) for name, version in self.installed.items()})

    @property
    def plugin(self) -> Version | None:
        """The plugin of its stack, also if the venv is that stack's twin."""
        twin_of = self.why.get("twin_of")
        stack = twin_of if isinstance(twin_of, dict) else self.installed
        return parse_version(str(stack.get(PLUGIN, "")))


_KINDS = {"command": str, "inputs": dict, "why": dict, "python": str, "installed": dict}


def read_record(venv: Path) -> Record | None:
    """Read a venv's record. None if it is missing or damaged."""
    path = venv / RECORD
    try:
        document = json.loads(read_text(path, "record"))
    except (InputError, ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    Table(document, str(path)).schema(SCHEMA)
    if not all(isinstance(document.get(key), kind) for key, kind in _KINDS.items()):
        return None
    document.setdefault("validate", bool(document["why"].get("validate")))  # as 0.1.0 stored it
    if not isinstance(document.get("requested"), list):  # earlier releases stored only the lines
        lines = document["inputs"].get("extras")
        names = {*map(_name, lines)} if isinstance(lines, list) else set()
        document["requested"] = [name for name in document["installed"] if name in names]
    document["requested"] = [*map(str, document["requested"])]
    return Record(**{f.name: document[f.name] for f in fields(Record) if f.name in document})


def readable_record(venv: Path) -> Record | None:
    """Like `read_record`, but also None for one in a newer format, which --force replaces."""
    try:
        return read_record(venv)
    except InputError:
        return None


def write_record(venv: Path, record: Record) -> None:
    text = json.dumps({"schema": SCHEMA, **asdict(record)}, indent=2)
    write_atomic(venv / RECORD, redact(text) + "\n")


def recorded_cures(record: Record, spec: Spec) -> tuple[Companion, ...]:
    """Those of the venv's cures that can be about the spec's packages. Empty if damaged."""
    try:
        cures = [*map(parse_companion, Table({"cures": record.cures}, RECORD).tables("cures"))]
    except InputError:
        return ()
    # A failure with no version is that of a folder or a URL, and says nothing of another one.
    lines = str(record.inputs.get("extras"))
    same = all(project.line in lines for project in spec.parsed.local)
    return tuple(rule for rule in cures if same or rule.version or not rule.fails)


def recorded_spec(record: Record, venv: Path) -> Spec:
    """The settings that would build the venv again. Raises InputError if they are damaged."""
    extras = {"requirements": record.inputs.get("extras", [])}
    table = Table(extras if record.spec is None else record.spec, str(venv / RECORD))
    return parse_spec(table, short_path(Path(os.path.realpath(venv))))


def recorded_config(record: Record, venv: Path) -> Path | None:
    """The project file that the venv was built from, if it is still there."""
    path = Path(os.path.normpath(Path(os.path.realpath(venv)).parent / str(record.config)))
    return Path(os.path.relpath(path)) if record.config and path.is_file() else None


def recorded_flags(record: Record, venv: Path, project: Spec | None) -> Spec:
    """The flags that would build the venv again, beside the settings of the `project` file."""
    if record.flags is not None:
        return recorded_spec(replace(record, spec=record.flags), venv)
    spec = recorded_spec(record, venv)
    if record.spec is None and not (project and (project.profile or project.tensorflow)):
        profile, pair = record.why.get("profile"), record.pair
        version = str(pair.tensorflow) if pair and not profile else None
        spec = spec.with_stack(profile if profile != DEFAULT_PROFILE else None, version)
    listed = {_name(line) for line in project.requirements} if project else set()
    lines = tuple(line for line in spec.requirements if _name(line) not in listed)
    return replace(replace(spec, project=project).flags(), requirements=lines)


def _name(line: object) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", str(line))[0])
