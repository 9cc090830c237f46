"""The small interface that uv and pip both stand behind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from tfmacenv.host.interpreter import Interpreter
from tfmacenv.target import Target


@dataclass(frozen=True)
class Artifact:
    url: str
    sha256: str | None = None

    @property
    def filename(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])


@dataclass(frozen=True)
class Package:
    """One exact package: a release from an index, or, with `source`, from a URL or a folder."""

    name: str
    version: str  # empty for a folder whose version is not known until it is built
    wheels: tuple[Artifact, ...] = ()  # those that the target can install
    sdist: Artifact | None = None
    source: str | None = None  # file:///..., https://... or git+https://...@commit
    editable: bool = False
    via: tuple[str, ...] = ()  # the packages that require it

    @property
    def hashes(self) -> list[str]:
        return sorted({a.sha256 for a in (*self.wheels, self.sdist) if a and a.sha256})

    def line(self, hashes: bool = False) -> str:
        """As a requirements file has it."""
        if self.editable:
            return f"-e {self.source}"
        line = f"{self.name} @ {self.source}" if self.source else f"{self.name}=={self.version}"
        return line + "".join(f" --hash=sha256:{digest}" for digest in self.hashes if hashes)


@dataclass(frozen=True)
class Problem:
    """What to resolve, as lines of requirements files."""

    target: Target  # with its Python, and for a Mac the oldest macOS to serve
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    preferences: Mapping[str, str] = field(default_factory=dict)
    build: Sequence[str] = ()  # packages that may be built from source
    python: Interpreter | None = None  # the target's own, if it is on this machine
    via: bool = False  # fill in Package.via, which may cost more


class Engine(Protocol):
    """Failures are raised as InstallerFailed."""

    name: str

    def resolve(self, problem: Problem) -> list[Package]: ...

    def install(
        self,
        python: Interpreter,
        target: Target,
        packages: Sequence[Package],
        *,
        build: Sequence[str] = (),
        hashes: bool = False,
        wheelhouse: Path | None = None,
    ) -> None:
        """Install exactly these into the venv of `python`, with no resolving.

        `hashes` refuses any file whose hash is not listed. `wheelhouse` replaces every index.
        """
