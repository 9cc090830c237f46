"""Resolving with pip-tools and installing with pip, for where uv is not allowed or cannot run."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name, canonicalize_version

from tfmacenv import process
from tfmacenv.errors import InputError
from tfmacenv.findings import Progress
from tfmacenv.host.interpreter import Interpreter, inspect
from tfmacenv.installers.engine import (
    Artifact,
    Package,
    ResolveRequest,
    hash_groups,
    scratch,
    wheels_only,
    write_lines,
    write_packages,
)
from tfmacenv.installers.failure import Kind, parse_failure
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import IndexSettings
from tfmacenv.installers.venv import make_venv
from tfmacenv.parallel import in_parallel
from tfmacenv.target import Target

if TYPE_CHECKING:
    from tfmacenv.installers.index import Index

# pip's other variables change what is resolved, or where it is installed.
_HARMLESS = ("PIP_CACHE_DIR", "PIP_NO_CACHE_DIR", "PIP_COMPILE", "PIP_NO_COMPILE")
_PIN = re.compile(r"([\w.-]+)===?([^\s;]+)")
_COMPILE = shlex.split(
    "-m piptools compile requirements.in --output-file pins.txt --quiet --no-config --no-header "
    "--no-emit-options --annotation-style line --allow-unsafe --strip-extras"
)
_SIGNS: dict[Kind, tuple[str, ...]] = {
    "hash-mismatch": ("do not match the hashes",),
    "download-corrupt": ("is invalid.",),
    "conflict": ("no matching distribution", "resolutionimpossible"),
}


def pip_env(settings: IndexSettings) -> dict[str, str]:
    """The same settings as uv is given, and no others, so that both engines choose alike."""
    env = {
        name: value
        for name, value in process.child_env().items()
        if not name.startswith("PIP_") or name in _HARMLESS
    }
    chosen = {
        "CONFIG_FILE": os.devnull,
        "NO_INPUT": "1",
        "DISABLE_PIP_VERSION_CHECK": "1",
        "PROGRESS_BAR": "off",
        "INDEX_URL": settings.index_url,
        "EXTRA_INDEX_URL": " ".join(settings.extra_index_urls),
        "FIND_LINKS": " ".join(settings.find_links),
        "NO_INDEX": settings.no_index and "1",
        "TRUSTED_HOST": " ".join(settings.trusted_hosts),
        "PROXY": settings.proxy,
        "CERT": settings.cert,
        "CLIENT_CERT": settings.client_cert,
        "TIMEOUT": settings.timeout,
        "RETRIES": settings.retries is not None and str(settings.retries),
        "KEYRING_PROVIDER": settings.keyring and "subprocess",
    }
    own = {f"PIP_{name}": str(value) for name, value in chosen.items() if value}
    return {**env, **own, "NO_COLOR": "1", "PYTHONUTF8": "1"}


class PipEngine:
    name = "pip"

    def __init__(self, settings: IndexSettings, log: InstallLog, progress: Progress) -> None:
        self._settings, self._log, self._progress = settings, log, progress
        self._tools: dict[Path, tuple[Interpreter, TemporaryDirectory[str]]] = {}
        self._lock = threading.Lock()

    def resolve(self, problem: ResolveRequest) -> list[Package]:
        target = problem.target
        if problem.python is None:
            raise InputError(
                f"The pip engine resolves only on the target itself, and this is not {target}.",
                id="engine-cannot-resolve",
            )
        python = self._with_pip_tools(problem.python)
        action = f"resolve the packages for {target}"
        with scratch() as folder:
            write_lines(folder / "requirements.in", ["-c limits.txt", *problem.requirements])
            write_lines(folder / "limits.txt", problem.constraints)
            # pip-compile keeps the versions that it finds in its output file, where it can.
            kept = (f"{name}=={v}" for name, v in problem.preferences.items() if v)
            write_lines(folder / "pins.txt", kept)
            options = ["--pip-args", shlex.join(wheels_only(problem.build))]
            options += ["--cache-dir", str(folder / "cache")]
            self._run([*python.command, *_COMPILE, *options], action, folder, target)
            entries = dict(_read_pins((folder / "pins.txt").read_text("utf-8")))
            direct = [line for line in entries if not _PIN.fullmatch(line)]
            packages = [
                replace(self._direct(python, line, action, folder), via=entries[line])
                for line in direct
            ]
        pins = [
            Package(canonicalize_name(pin[1]), pin[2], via=via)
            for line, via in entries.items()
            if (pin := _PIN.fullmatch(line))
        ]
        return sorted(packages + self._with_files(pins, target), key=lambda package: package.name)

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
        for group, hashed in hash_groups(packages, hashes):
            with scratch() as folder:
                write_packages(folder / "requirements.txt", group, hashed)
                argv = [*python.command, "-m", "pip", "install", "--no-deps"]
                argv += ["-r", "requirements.txt", *wheels_only(build, group)]
                argv += ["--require-hashes"] if hashed else []
                settings = IndexSettings.only(wheelhouse) if wheelhouse else self._settings
                self._run(argv, "install the packages", folder, target, settings)

    def _with_pip_tools(self, base: Interpreter) -> Interpreter:
        """pip-compile resolves for the Python that runs it, so that must be the target's kind."""
        with self._lock:
            if base.minor == sys.version_info[:2]:
                ours = inspect(Path(sys.executable))
                if ours and ours.arch == base.arch and ours.standard:
                    return ours
            if base.path not in self._tools:
                self._progress(f"Installing pip-tools for Python {base.release}")
                folder = TemporaryDirectory(prefix="tfmacenv-")  # removed when we are
                python = make_venv(Path(folder.name), base, self._log)
                argv = [*python.command, "-m", "pip", "install", "--no-compile", "pip-tools"]
                self._run([*argv, *wheels_only(())], "install pip-tools", python.prefix)
                self._tools[base.path] = python, folder
            return self._tools[base.path][0]

    def _direct(self, python: Interpreter, line: str, action: str, folder: Path) -> Package:
        """pip-compile repeats a path or a URL. pip says what it holds."""
        write_lines(folder / "direct.txt", [line])
        argv = [*python.command, "-m", "pip", "install", "--dry-run", "--ignore-installed"]
        self._run(
            [*argv, "--no-deps", "-r", "direct.txt", "--report", "report.json"], action, folder
        )
        return _reported(json.loads((folder / "report.json").read_bytes())["install"][0])

    def _with_files(self, packages: list[Package], target: Target) -> list[Package]:
        from tfmacenv.installers.index import Index

        index = Index(self._settings)
        return in_parallel(lambda package: _listed(package, index, target), packages)

    def _run(
        self,
        argv: process.Argv,
        action: str,
        folder: Path,
        target: Target | None = None,
        settings: IndexSettings | None = None,
    ) -> None:
        env = pip_env(settings or self._settings)
        parse = partial(parse_failure, signs=_SIGNS)
        self._log.run(
            argv, action, env=env, cwd=folder, target=target, watch=self._watch, parse=parse
        )

    def _watch(self, line: str) -> None:
        if line.strip().startswith(("Downloading ", "Building wheel for ")):
            self._progress(line.strip())


def _read_pins(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each line of pip-compile's output, and the packages that require it."""
    for line in text.splitlines():
        requirement, _, via = line.partition(" # via ")
        if requirement.strip() and not requirement.lstrip().startswith("#"):
            names = [name for name in via.strip().split(", ") if re.fullmatch(r"\w[\w.-]*", name)]
            yield requirement.split(" ; ")[0].strip(), tuple(map(canonicalize_name, names))


def _reported(item: dict[str, Any]) -> Package:
    """One entry of pip's installation report."""
    info, metadata = item["download_info"], item["metadata"]
    url = info["url"]
    package = Package(canonicalize_name(metadata["name"]), metadata["version"])
    if vcs := info.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "archive_info" in info:
        package = package.archived(
            Artifact(url, info["archive_info"].get("hashes", {}).get("sha256"))
        )
    url += f"#subdirectory={info['subdirectory']}" if "subdirectory" in info else ""
    return replace(package, source=url, editable=info.get("dir_info", {}).get("editable", False))


def _listed(package: Package, index: Index, target: Target) -> Package:
    """With the files of its release that the target can install."""
    from tfmacenv.installers.index import as_wheel

    wheels: dict[str, Artifact] = {}
    sdist = None
    for file in index.files(package.name):
        if canonicalize_version(file.version or "") == canonicalize_version(package.version):
            artifact = Artifact(file.url, file.digests.get("sha256"))
            if file.package_type == "sdist":
                sdist = sdist or artifact
            elif (wheel := as_wheel(file)) and wheel.fits(target):
                wheels.setdefault(file.filename, artifact)
    return replace(package, wheels=tuple(wheels.values()), sdist=sdist)
