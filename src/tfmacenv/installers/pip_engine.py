"""Resolving with pip-tools and installing with pip, for where uv is not allowed or cannot run."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.utils import canonicalize_name, parse_wheel_filename

from tfmacenv.errors import InputError
from tfmacenv.files import file_sha256
from tfmacenv.host.interpreter import Interpreter, inspect
from tfmacenv.installers.engine import (
    Artifact,
    Engine,
    Package,
    ResolveRequest,
    read_pins,
    scratch,
    wheels_only,
    write_lines,
)
from tfmacenv.installers.failure import NAME, InstallFailure, Kind, Need, parse_failure
from tfmacenv.installers.log import tool_env
from tfmacenv.installers.pip_config import IndexSettings, local_path
from tfmacenv.installers.venv import make_venv
from tfmacenv.parallel import in_parallel
from tfmacenv.target import Target

# pip's other variables change what is resolved, or where it is installed.
_DROPPED_VARIABLES = r"PIP_(?!(NO_)?(CACHE_DIR|COMPILE)$)"
_PIN = re.compile(r"([\w.-]+)===?([^\s;]+)")
_LOCAL_WHEEL = re.compile(r"file:///[^\s#]+\.whl$")
_COMPILE = shlex.split(
    "-m piptools compile requirements.in --output-file pins.txt --quiet --no-config --no-header "
    "--no-emit-options --annotation-style line --allow-unsafe --strip-extras"
)
# pip-compile prints a conflict as the repr of each requirement and of the wheel that has it.
_NEEDS = re.compile(
    rf"""Requirement\('({NAME})(?:\[[^]]*\])? *([^;']*)[^']*'\), """
    r"parent=[^']*'[^' ]*/(\w+)-([^-]+)-"
)
_SIGNS: dict[Kind, tuple[str, ...]] = {
    "hash-mismatch": ("do not match the hashes",),
    "download-corrupt": ("is invalid.",),
    "conflict": ("no matching distribution", "resolutionimpossible"),
}


def pip_env(settings: IndexSettings) -> dict[str, str]:
    """The same settings as uv is given, and no others, so that both engines choose alike."""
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
    values = {f"PIP_{name}": value for name, value in chosen.items()}
    return tool_env(_DROPPED_VARIABLES, {**values, "NO_COLOR": "1", "PYTHONUTF8": "1"})


@dataclass
class PipEngine(Engine):
    name = "pip"
    progress_prefixes = ("Downloading ", "Building wheel for ")

    _tools: dict[Path, tuple[Interpreter, TemporaryDirectory[str]]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def resolve(self, request: ResolveRequest) -> list[Package]:
        from tfmacenv.installers.index import Index  # slow to import

        target = request.target
        if request.python is None:
            raise InputError(
                f"The pip engine resolves only on the target itself, and this is not {target}.",
                id="engine-cannot-resolve",
            )
        python = self._with_pip_tools(request.python)
        action = f"resolve the packages for {target}"
        with scratch() as folder:
            write_lines(folder / "requirements.in", ["-c limits.txt", *request.requirements])
            write_lines(folder / "limits.txt", request.constraints)
            # pip-compile keeps the versions that it finds in its output file, where it can.
            kept = (f"{name}=={v}" for name, v in request.preferences.items() if v)
            write_lines(folder / "pins.txt", kept)
            options = ["--pip-args", shlex.join(wheels_only(*request.build))]
            options += ["--cache-dir", str(folder / "cache")]
            self._run([*python.command, *_COMPILE, *options], action, folder, target)
            packages = []
            for line, via in dict(read_pins(folder / "pins.txt")).items():
                if pin := _PIN.fullmatch(line):
                    packages.append(Package(canonicalize_name(pin[1]), pin[2], via=via))
                else:
                    packages.append(replace(self._direct(python, line, action, folder), via=via))
        index = Index(self.settings)
        packages.sort(key=lambda package: package.name)
        return in_parallel(lambda p: p if p.source else index.with_files(p, target), packages)

    def _install_command(self, python: Interpreter, target: Target, locked: bool) -> list[str]:
        if (python.site_packages / "pip").is_dir():
            return [*python.command, "-m", "pip", "install"]
        return [sys.executable, "-m", "pip", "--python", str(python.path), "install"]

    def _stage_options(self, stage: Path) -> list[str]:
        # Otherwise pip would remove the installed release.
        return [*super()._stage_options(stage), "--ignore-installed", "--no-warn-script-location"]

    def _uninstall_command(self, python: Interpreter) -> list[str]:
        return [*python.command, "-m", "pip", "uninstall", "--yes"]

    def _with_pip_tools(self, base: Interpreter) -> Interpreter:
        """Return a Python like `base` that has pip-tools, which resolves only for its own."""
        with self._lock:
            if base.minor == sys.version_info[:2]:
                ours = inspect(Path(sys.executable))
                if ours and ours.arch == base.arch and ours.standard:
                    return ours
            if base.path not in self._tools:
                self.progress(f"Installing pip-tools for Python {base.release}")
                folder = TemporaryDirectory(prefix="tfmacenv-")  # removed when tfmacenv exits
                python = make_venv(Path(folder.name), base, self.log)
                argv = [*python.command, "-m", "pip", "install", "--no-compile", "pip-tools"]
                self._run([*argv, *wheels_only()], "install pip-tools", python.prefix, None)
                self._tools[base.path] = python, folder
            return self._tools[base.path][0]

    def _direct(self, python: Interpreter, line: str, action: str, folder: Path) -> Package:
        """Ask pip which package a path or a URL holds. pip-compile does not say."""
        if wheel := _LOCAL_WHEEL.search(line):  # its name says all, and there may be hundreds
            file = Artifact(wheel[0], file_sha256(local_path(wheel[0])))
            name, version, _, _ = parse_wheel_filename(file.filename)
            return Package(name, str(version), source=file.url).archived(file)
        write_lines(folder / "direct.txt", [line])
        argv = [*python.command, "-m", "pip", "install", "--dry-run", "--ignore-installed"]
        argv += ["--no-deps", "-r", "direct.txt", "--report", "report.json"]
        self._run(argv, action, folder, None)
        return _reported(json.loads((folder / "report.json").read_bytes())["install"][0])

    def _run(self, argv: list[str], action: str, folder: Path, target: Target | None) -> None:
        env, parse = pip_env(self.settings), _parse
        self.log.run(
            argv, action, env=env, cwd=folder, target=target, watch=self._watch, parse=parse
        )


def _parse(output: str) -> InstallFailure:
    failure = parse_failure(output, _SIGNS)
    needs = (
        need
        for name, limit, package, version in _NEEDS.findall(output)
        for need in Need.parse(package, f"=={version}", name, limit)
    )
    return replace(failure, needs=tuple(dict.fromkeys(needs)))


def _reported(item: dict[str, Any]) -> Package:
    """One entry of pip's installation report."""
    info, metadata = item["download_info"], item["metadata"]
    url = info["url"]
    package = Package(canonicalize_name(metadata["name"]), metadata["version"])
    if vcs := info.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "archive_info" in info:
        sha256 = info["archive_info"].get("hashes", {}).get("sha256")
        package = package.archived(Artifact(url, sha256))
    url += f"#subdirectory={info['subdirectory']}" if "subdirectory" in info else ""
    return replace(package, source=url, editable=info.get("dir_info", {}).get("editable", False))
