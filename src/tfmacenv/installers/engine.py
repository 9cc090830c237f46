"""The interface that the uv and pip engines implement, and the code that they share."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from tfmacenv.findings import Progress
from tfmacenv.installers.pip_config import IndexSettings
from tfmacenv.matrix.pair import PAIR_NAMES
from tfmacenv.target import Target
from tfmacenv.variables import expand, unset_variables

if TYPE_CHECKING:
    from tfmacenv.host.interpreter import Interpreter
    from tfmacenv.installers.log import InstallLog
    from tfmacenv.installers.releases import Releases


@dataclass(frozen=True)
class Artifact:
    url: str
    sha256: str | None = None

    @property
    def filename(self) -> str:
        last = self.url.partition("?")[0].rpartition("/")[2]
        url = expand(self.url) if "${" in last and not unset_variables(self.url) else self.url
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

    @property
    def source_only(self) -> bool:
        """Whether it is a release from an index that has to be built."""
        return bool(self.sdist) and not (self.wheels or self.source)

    def archived(self, file: Artifact) -> Package:
        """Return the package with this wheel or source archive as its file."""
        is_wheel = file.filename.endswith(".whl")
        return replace(self, wheels=(file,)) if is_wheel else replace(self, sdist=file)

    def line(self, hashes: bool = False) -> str:
        """Return the package as a line of a requirements file."""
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
    excluded: Collection[str] = ()  # packages to leave out, whatever requires them. Not for pip.


@dataclass
class Engine(ABC):
    """Resolves and installs packages with one tool. A failure is raised as InstallerFailed."""

    name: ClassVar[str]
    progress_prefixes: ClassVar[tuple[str, ...]]  # of the tool's lines that the user is shown

    settings: IndexSettings
    log: InstallLog
    progress: Progress

    @cached_property
    def releases(self) -> Releases:
        from tfmacenv.installers.index import Index  # slow to import
        from tfmacenv.installers.releases import Releases

        return Releases(Index(self.settings))

    @abstractmethod
    def resolve(self, request: ResolveRequest) -> list[Package]: ...

    def install(
        self,
        python: Interpreter,
        target: Target,
        packages: Sequence[Package],
        *,
        build: Sequence[str] = (),
        hashes: bool = False,
        wheelhouse: Path | None = None,
        stage: Path | None = None,
    ) -> None:
        """Install exactly these packages into the venv of `python`, with no resolving.

        `hashes` refuses any file whose hash is not listed. `wheelhouse` replaces every index.
        With `stage` the files go there, laid out as in the venv, which is not touched.
        """
        engine = self
        if wheelhouse:
            offline = IndexSettings(no_index=True, find_links=(wheelhouse.absolute().as_uri(),))
            engine = replace(self, settings=offline)
        # A folder or a commit has no hash, and one run must check either all hashes or none.
        runs: dict[tuple[tuple[str, ...], bool], list[Package]] = {}
        for package in packages:
            locked_wheel = hashes and not (package.source or package.name in build)
            # A source release that the user did not name is trusted only for its hash.
            trusted = package.source_only and package.name not in build
            command = tuple(self._install_command(python, target, locked_wheel and not trusted))
            command += tuple(self._stage_options(stage)) if stage else ()
            hashed = trusted or (hashes and bool(package.hashes or not package.source))
            runs.setdefault((command, hashed), []).append(package)
        for (command, hashed), group in sorted(runs.items(), reverse=True):
            # A folder, a commit or a source archive that the user named has to be built.
            sources = [p.name for p in group if (p.source or p.sdist) and not p.wheels]
            argv = [*command, "--no-deps", "-r", "requirements.txt", *wheels_only(*build, *sources)]
            argv += ["--require-hashes"] if hashed else []
            with scratch() as folder:
                write_lines(folder / "requirements.txt", (expand(p.line(hashed)) for p in group))
                engine._run(argv, "install the packages", folder, target)

    def uninstall(self, python: Interpreter, names: Collection[str]) -> None:
        if names:
            argv = [*self._uninstall_command(python), *names]
            self._run(argv, "remove the packages", Path("/"), None)

    @abstractmethod
    def _uninstall_command(self, python: Interpreter) -> list[str]: ...

    @abstractmethod
    def _install_command(self, python: Interpreter, target: Target, locked: bool) -> list[str]:
        """Return the start of the command. `locked` means a wheel from a lock's index."""

    def _stage_options(self, stage: Path) -> list[str]:
        return ["--prefix", str(stage)]

    @abstractmethod
    def _run(self, argv: list[str], action: str, folder: Path, target: Target | None) -> None: ...

    def _watch(self, line: str) -> None:
        if line.strip().startswith(self.progress_prefixes):
            self.progress(line.strip())


def requested_names(lines: Iterable[str], packages: Sequence[Package]) -> list[str]:
    """The packages that these requirements name, and the local projects. TensorFlow is left out."""
    names = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines}
    own = (package.name for package in packages if package.name in names or package.is_local)
    return [name for name in own if name not in PAIR_NAMES]


def wheels_only(*build: str) -> list[str]:
    """Return the options that forbid source builds, except for these packages."""
    return ["--only-binary", ":all:", *(f"--no-binary={name}" for name in build)]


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
    with TemporaryDirectory(prefix="tfmacenv-") as name:
        yield Path(os.path.realpath(name))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace")


def read_pins(path: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each requirement in a compiled file, and the packages in its `# via` comment."""
    for line in path.read_text("utf-8").splitlines():
        requirement, _, via = line.partition(" # via ")
        if requirement.strip() and not requirement.lstrip().startswith("#"):
            names = [name for name in via.strip().split(", ") if re.fullmatch(r"\w[\w.-]*", name)]
            yield requirement.split(" ; ")[0].strip(), tuple(map(canonicalize_name, names))
