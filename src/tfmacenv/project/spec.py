"""What the user asked for, as one value. `load.py` reads it from flags, files and locks."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tfmacenv.arguments import as_flags
from tfmacenv.files import relative
from tfmacenv.findings import Finding
from tfmacenv.matrix.model import Companion
from tfmacenv.redact import redact
from tfmacenv.tables import parse_name
from tfmacenv.target import Minor, dotted

DEFAULT_PROFILE = "stable"
STACK_SETTINGS = ("profile", "tensorflow", "metal")
# Flags add to these lists of the project file, and replace its other settings.
LIST_SETTINGS = (
    "requirements",
    "requirements_files",
    "groups",
    "extras",
    "unpin",
    "without",
    "build",
)


class LocalProject(NamedTuple):
    """A project folder, a wheel or a source archive on this disk."""

    path: Path  # absolute
    editable: bool = False
    extras: tuple[str, ...] = ()
    marker: str | None = None

    @property
    def line(self) -> str:
        """The line that pip and uv take for it in a requirements file."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        if self.editable:
            return f"-e {self.path.as_uri()}{extras}"
        # After a URL, pip would read the extras as part of it.
        place = f"{self.path}{extras}" if extras else self.path.as_uri()
        return f"{place} ; {self.marker}" if self.marker else place

    def written(self, folder: Path) -> str:
        """Return its line with a relative path, for a file in `folder`."""
        path = relative(self.path, folder)
        place = path if path.split("/")[0] in (".", "..") else f"./{path}"
        place += f"[{','.join(self.extras)}]" if self.extras else ""
        if self.editable:
            return f"-e {shlex.quote(place)}"
        return f"{place} ; {self.marker}" if self.marker else place


class UserRequirements(NamedTuple):
    """The user's packages, parsed. Markers and TensorFlow lines are decided later, per target."""

    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Requirement, ...] = ()
    local: tuple[LocalProject, ...] = ()
    python: Minor | None = None  # from an environment.yml or a Pipfile
    notes: tuple[Finding, ...] = ()  # what was changed or left out
    files: tuple[Path, ...] = ()  # all that were read
    requires_python: tuple[SpecifierSet, ...] = ()  # what each file allows
    locked: tuple[Requirement, ...] = ()  # the pins in another tool's lock, kept where they fit


@dataclass(frozen=True)
class Spec:
    """An empty setting means "not given". Paths are relative to the working directory."""

    profile: str | None = None
    tensorflow: str | None = None  # a version, or a prefix such as 2.18
    metal: str | None = None
    matrix: Path | None = None  # a team's file
    requirements: tuple[str, ...] = ()
    requirements_files: tuple[Path, ...] = ()
    groups: tuple[str, ...] = ()  # dependency groups, of the project file and the files above
    extras: tuple[str, ...] = ()  # their optional dependencies
    unpin: tuple[str, ...] = ()  # packages whose limits in all of those are not applied
    without: tuple[str, ...] = ()  # packages whose lines in all of those are left out
    build: tuple[str, ...] = ()  # packages that may be built from source
    platforms: tuple[str, ...] = ()
    pythons: tuple[Minor, ...] = ()
    macos: Minor | None = None  # the team's oldest

    # The rest are not settings: the loader fills them in.
    source: Path | None = field(default=None, compare=False)  # the file that held the settings
    project: Spec | None = field(default=None, compare=False)  # what the project file gives
    requires_python: SpecifierSet = field(default_factory=SpecifierSet, compare=False)
    preferred_python: Minor | None = field(default=None, compare=False)  # from .python-version
    parsed: UserRequirements = field(default=UserRequirements(), compare=False)
    # What tfmacenv found out about the packages, in this run or an earlier one.
    chosen_tensorflow: str | None = field(default=None, compare=False)
    cures: tuple[Companion, ...] = field(default=(), compare=False)
    has_installed: bool = field(default=False, compare=False)  # packages that no setting names

    def settings(self) -> dict[str, Any]:
        """The settings that are given, by name."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        return {name: value for name, value in values.items() if value}

    def over(self, other: Spec) -> Spec:
        """`other` with these settings in place of its own. A stack replaces the whole stack."""
        if self.profile or self.tensorflow:
            other = other.with_stack()
        return replace(other, **self.settings())

    def with_stack(
        self, profile: str | None = None, tensorflow: str | None = None, metal: str | None = None
    ) -> Spec:
        """The same packages on another stack."""
        spec = replace(self, chosen_tensorflow=None)
        return replace(spec, profile=profile, tensorflow=tensorflow, metal=metal)

    def flags(self) -> Spec:
        """The settings that the project file does not supply, and so flags must."""
        own, project = self.settings(), self.project.settings() if self.project else {}
        same_stack = all(own.get(name) == project.get(name) for name in STACK_SETTINGS)
        for name, value in project.items():
            if name in LIST_SETTINGS and own.get(name, ())[: len(value)] == value:
                own[name] = own[name][len(value) :]
            elif own.get(name) == value and (same_stack or name not in STACK_SETTINGS):
                del own[name]
        return Spec(**own)

    def args(self) -> list[str]:
        """These settings as command-line arguments."""
        return [
            *as_flags(profile=self.profile, tensorflow=self.tensorflow, metal=self.metal),
            *as_flags(python=[*self.pythons], build=[*self.build]),
            *as_flags(with_=[*map(redact, self.requirements)], r=[*self.requirements_files]),
            *as_flags(group=[*self.groups], extra=[*self.extras]),
            *as_flags(unpin=[*self.unpin], without=[*self.without]),
            *as_flags(matrix=self.matrix, platform=[*self.platforms], macos=self.macos),
        ]

    @property
    def project_file(self) -> Path | None:
        return self.project.source if self.project else None

    @property
    def has_packages(self) -> bool:
        parsed = self.parsed
        return bool(parsed.requirements or parsed.constraints or parsed.local)

    @property
    def describes_project(self) -> bool:
        """Whether it has anything for a stack to fit."""
        return self.has_packages or bool(self.python_limit or self.parsed.python)

    @property
    def named_pythons(self) -> tuple[Minor, ...]:
        """The Pythons that the settings or a dependency file name, oldest first."""
        return tuple(sorted(set(self.pythons or filter(None, [self.parsed.python]))))

    @property
    def python_limit(self) -> SpecifierSet:
        """The Pythons that the project file and every dependency file allow."""
        return reduce(and_, self.parsed.requires_python, self.requires_python)

    def allows_python(self, python: Minor) -> bool:
        """Whether `python_limit` admits some release of this version."""
        limit = self.python_limit
        return not (limit and (limit & f"=={dotted(python)}.*").is_unsatisfiable())

    def with_requirement(self, requirement: Requirement) -> Spec:
        """Return the spec with one more package to install, which its settings do not list."""
        requirements = (*self.parsed.requirements, requirement)
        return replace(self, parsed=self.parsed._replace(requirements=requirements))


def parse_profile(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty; name one, such as stable")
    return text.strip().lower().replace("_", "-")


def parse_part(text: str) -> str:
    """The name of an extra or a dependency group, normalised."""
    try:
        return parse_name(text)
    except ValueError:
        raise ValueError(f"{text!r} is not one name such as dev; give each on its own") from None
