"""What an environment's packages need of each other, and where each came from."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.environments.conda import conda_packages
from tfmacenv.environments.distribution import Distribution
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import Record
from tfmacenv.matrix.pair import PAIR_NAMES
from tfmacenv.project.line import Line, one_package_lines
from tfmacenv.project.spec import LocalProject
from tfmacenv.resolver.requirements import applying
from tfmacenv.target import Target

# A new venv has these without being asked.
INSTALLERS = ("pip", "setuptools", "wheel")


class Origin(NamedTuple):
    url: str
    editable: bool

    @property
    def path(self) -> Path | None:
        """Its folder or file, if that is on this disk."""
        if not self.url.startswith("file:"):
            return None
        return Path(os.path.realpath(unquote(urlsplit(self.url).path)))


class InstalledPackages:
    """The packages of an environment, with their markers decided for `target`."""

    def __init__(self, environment: Environment, target: Target) -> None:
        self.environment, self.target = environment, target
        self.versions = environment.versions()
        dists = environment.distributions
        self.by_name = {d.name: d for d in dists if d.version == self.versions[d.name]}
        self.conda = conda_packages(environment)

    def needs(self, name: str, extra: str = "") -> list[Requirement]:
        dist = self.by_name.get(name)
        return applying(dist.requirements, self.target, extra=extra) if dist else []

    def closure(self, lines: Iterable[str | Requirement]) -> set[str]:
        """These packages and all that they need, whether or not it is installed."""
        waiting = [Requirement(line) if isinstance(line, str) else line for line in lines]
        seen: set[tuple[str, str]] = set()
        while waiting:
            line = waiting.pop()
            name = canonicalize_name(line.name)
            for extra in ("", *line.extras):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    waiting += self.needs(name, extra)
        return {name for name, _ in seen}

    @cached_property
    def needed_by(self) -> dict[str, list[str]]:
        """For each package that others need, their names."""
        found: dict[str, list[str]] = {}
        for name in self.by_name:
            for need in {line.name for line in self.needs(name)}:
                found.setdefault(need, []).append(name)
        return found

    @cached_property
    def of_tensorflow(self) -> set[str]:
        """TensorFlow, the plugin and all that they need."""
        return self.closure(name for name in PAIR_NAMES if name in self.versions)

    @property
    def top_level(self) -> list[str]:
        """The packages that nothing needs, and so the user chose. The stack's own are left out."""
        own = {*self.needed_by, *PAIR_NAMES, *INSTALLERS}
        return [name for name in self.by_name if name not in own]

    def is_met(self, line: Requirement) -> bool:
        version = self.versions.get(line.name)
        return version is not None and line.specifier.contains(version, prereleases=True)

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """The URL or folder of each package that did not come from an index."""
        # One of conda's names the folder in which it was built.
        own = (dist for name, dist in self.by_name.items() if name not in self.conda)
        return {dist.name: origin for dist in own if (origin := self._origin(dist))}

    @cached_property
    def by_path(self) -> dict[Path, str]:
        """The packages that came from a folder or a file on this disk."""
        return {origin.path: name for name, origin in self.origins.items() if origin.path}

    @staticmethod
    def _origin(dist: Distribution) -> Origin | None:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            info = json.loads(dist.read("direct_url.json") or "")
            url, vcs = "".join(info["url"].split()), info.get("vcs_info")
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
            url += f"#subdirectory={info['subdirectory']}" if "subdirectory" in info else ""
            return Origin(url, bool(info.get("dir_info", {}).get("editable")))
        return None

    def line(self, name: str) -> str:
        """The requirement that installs the package from the same place, at any version."""
        origin = self.origins.get(name)
        if origin and origin.path:
            return LocalProject(origin.path, origin.editable).written(Path())
        return f"{name} @ {origin.url}" if origin else name


def recorded_lines(record: Record | None, key: str = "extras") -> list[Line]:
    """The user's requirements or constraints, as they applied to the venv."""
    lines = record.inputs.get(key) if record else None
    return one_package_lines(lines, Path()) if isinstance(lines, list) else []
