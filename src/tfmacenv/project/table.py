"""A Spec as a TOML table, as the project file, a lock and a venv's record store it."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tfmacenv.files import relative
from tfmacenv.matrix.model import parse_version_prefix
from tfmacenv.project.spec import Spec, parse_part, parse_profile
from tfmacenv.project.user_requirements import rebase
from tfmacenv.tables import Table, parse_name
from tfmacenv.target import dotted, parse_macos, parse_platform, parse_python
from tfmacenv.variables import portable

# The flags' own spellings are understood too.
_ALIASES = {"requirements": "with", "platforms": "platform", "pythons": "python"}
_ALIASES |= {"groups": "group", "extras": "extra"}
KEYS = [*(f.name.replace("_", "-") for f in fields(Spec) if f.compare), *_ALIASES.values()]


def parse_spec(table: Table, source: Path) -> Spec:
    """Read the settings of the file `source`, whose paths are relative to its folder."""
    folder = source.parent

    def values(key: str, parse: Any) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(table.values(key, parse) + table.values(_ALIASES[key], parse)))

    return Spec(
        profile=table.optional("profile", parse_profile),
        tensorflow=table.optional("tensorflow", parse_version_prefix),
        metal=table.optional("metal", parse_version_prefix),
        matrix=table.optional("matrix", folder.joinpath),
        requirements=values("requirements", lambda line: rebase(line, folder, Path())),
        requirements_files=table.values("requirements-files", folder.joinpath),
        groups=values("groups", parse_part),
        extras=values("extras", parse_part),
        unpin=table.values("unpin", parse_name),
        without=table.values("without", parse_name),
        build=table.values("build", parse_name),
        platforms=values("platforms", parse_platform),
        pythons=values("pythons", parse_python),
        macos=table.optional("macos", parse_macos),
        source=source,
    )


def spec_table(spec: Spec, folder: Path) -> dict[str, Any]:
    """The reverse of `parse_spec`, for a file in `folder`. Credentials are left out."""

    def written(value: Any) -> Any:
        if isinstance(value, Path):
            return relative(value, folder)
        if isinstance(value, tuple):
            return dotted(value) if isinstance(value[0], int) else [*map(written, value)]
        return value

    lines = tuple(portable(rebase(line, Path(), folder)) for line in spec.requirements)
    settings = replace(spec, requirements=lines).settings()
    return {name.replace("_", "-"): written(value) for name, value in settings.items()}
