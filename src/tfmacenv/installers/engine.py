"""The small interface that uv and pip both stand behind, and what they share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote, urlsplit

from tfmacenv.target import Target
from tfmacenv.variables import expand, unset

if TYPE_CHECKING:
    from tfmacenv.host.interpreter import Interpreter


@dataclass(frozen=True)
class Artifact:
    url: str
    sha256: str | None = None

    @property
    def filename(self) -> str:
        last = self.url.partition("?")[0].rpartition("/")[2]
        url = expand(self.url) if "${" in last and not unset(self.url) else self.url
        return unquote(urlsplit(url).path.rpartition("/")[2])


@dataclass(frozen=True)
class Package:
    """One exact package: a release from an index, or, with `source`, from a URL or a folder."""

    name: str
    version: str  # empty for a folder whose version is not known until it is built
    wheels: tuple[Artifact, ...] = ()  # those that the target can install
    sdist: Artifact | None = None
    source: str | None = None  # file:///..., https://... or git+https://...@commit; unexpanded
    editable: bool = False
    via: tuple[str, ...] = ()  # the packages that require it

    @property
    def files(self) -> list[Artifact]:
        return [file for file in (*self.wheels, self.sdist) if file]

    @property
    def hashes(self) -> list[str]:
        return sorted({file.sha256 for file in self.files if file.sha256})

    @property
    def is_local(self) -> bool:
        """Whether its source is a folder or a file on this disk."""
        return (self.source or "").startswith("file:")

    def archived(self, file: Artifact) -> Package:
        """With this as its one file."""
        is_wheel = file.filename.endswith(".whl")
        return replace(self, wheels=(file,)) if is_wheel else replace(self, sdist=file)

    def line(self, hashes: bool = False) -> str:
        """As a requirements file has it."""
        if self.editable:
            return f"-e {self.source}"
        line = f"{self.name} @ {self.source}" if self.source else f"{self.name}=={self.version}"
        return line + "".join(f" --hash=sha256:{digest}" for digest in self.hashes if hashes)


@dataclass(frozen=True)
class ResolveRequest:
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

    def resolve(self, problem: ResolveRequest) -> list[Package]: ...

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


def hash_groups(packages: Sequence[Package], hashes: bool) -> list[tuple[list[Package], bool]]:
    """A folder or a commit has no hash, and installers take hashes for all of a list or none."""
    unhashed = [p for p in packages if hashes and p.source and not p.hashes]
    groups = [([p for p in packages if p not in unhashed], hashes), (unhashed, False)]
    return [(group, hashed) for group, hashed in groups if group]


def wheels_only(build: Sequence[str], packages: Sequence[Package] = ()) -> list[str]:
    """Naming a folder, a commit or an archive is asking for it to be built."""
    trees = [package.name for package in packages if package.source and not package.wheels]
    return ["--only-binary", ":all:", *(f"--no-binary={name}" for name in (*build, *trees))]


def pylock_package(entry: dict[str, Any], folder: Path) -> Package:
    """One of a pylock.toml's packages, whose paths are relative to `folder`."""

    def artifact(table: dict[str, Any]) -> Artifact:
        url = table.get("url") or Path(os.path.abspath(folder / table["path"])).as_uri()
        return Artifact(url, table.get("hashes", {}).get("sha256"))

    package = Package(
        entry["name"],
        entry.get("version", ""),
        tuple(map(artifact, entry.get("wheels", ()))),
        artifact(entry["sdist"]) if "sdist" in entry else None,
    )
    direct = entry.get("directory") or entry.get("archive") or entry.get("vcs")
    if not direct:
        return package
    file = artifact(direct)
    url = f"{direct['type']}+{file.url}@{direct['commit-id']}" if "vcs" in entry else file.url
    url += f"#subdirectory={direct['subdirectory']}" if "subdirectory" in direct else ""
    if "archive" in entry:
        package = package.archived(file)
    return replace(package, source=url, editable=direct.get("editable", False))


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty working folder, where no project's settings can be picked up."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="tfmacenv-") as name:
        yield Path(os.path.realpath(name))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace")


def write_packages(path: Path, packages: Iterable[Package], hashes: bool) -> None:
    """A requirements file for an installer, with the values of any variables."""
    write_lines(path, (expand(package.line(hashes)) for package in packages))
