"""Resolving and installing with uv."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tomli_w

from tfmacenv import process
from tfmacenv.files import MB, read_toml
from tfmacenv.findings import Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import (
    Package,
    ResolveRequest,
    hash_groups,
    pylock_package,
    scratch,
    wheels_only,
    write_lines,
    write_packages,
)
from tfmacenv.installers.failure import InstallerFailed, InstallFailure, Kind, parse_failure
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import IndexSettings
from tfmacenv.matrix.tags import GLIBC
from tfmacenv.target import Target, dotted

# uv's other variables change what is resolved, or where it is installed.
_HARMLESS = re.compile(
    r"UV_(CACHE_DIR|NO_CACHE|OFFLINE|LINK_MODE|COMPILE_BYTECODE|NATIVE_TLS|SYSTEM_CERTS|"
    r"HTTP_\w+|CONCURRENT_\w+|KEYRING_PROVIDER|INSECURE_HOST|LOCK_TIMEOUT|PYTHON_INSTALL_\w+)"
)
_SIGNS: dict[Kind, tuple[str, ...]] = {
    "hash-mismatch": ("hash mismatch",),
    "download-corrupt": ("failed to extract", "invalid zip", "end of central directory"),
    "conflict": ("no solution found",),
}
_NO_WHEEL = re.compile(r"(\w[\w.-]*)(?:[\[{<>=!~]\S*)?\s+ha(?:s|ve) no (usable )?wheels")


def find_uv() -> str | None:
    """The uv that came with tfmacenv, if it runs on this machine."""
    try:
        from uv import find_uv_bin

        path = find_uv_bin()
    except (ImportError, OSError):
        return None
    return path if process.output([path, "--version"]) else None


def uv_env(settings: IndexSettings) -> dict[str, str]:
    """pip's settings as uv's variables. On a command line, any user could read a password."""
    env = {
        name: value
        for name, value in process.child_env().items()
        if not name.startswith("UV_") or _HARMLESS.fullmatch(name)
    }
    cert = settings.cert or env.get("REQUESTS_CA_BUNDLE") or env.get("CURL_CA_BUNDLE")
    chosen = {
        "UV_NO_CONFIG": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_PROGRESS": "1",
        "UV_NO_WRAP": "1",
        "NO_COLOR": "1",
        # As with pip, all indexes count alike. The price is that uv hides a refused login.
        "UV_INDEX_STRATEGY": settings.extra_index_urls and "unsafe-best-match",
        "UV_SYSTEM_CERTS": "1",  # as pip does: a company's root is in the keychain
        "UV_DEFAULT_INDEX": settings.index_url,
        "UV_EXTRA_INDEX_URL": " ".join(settings.extra_index_urls),
        "UV_FIND_LINKS": ",".join(url.replace(",", "%2C") for url in settings.find_links),
        "UV_INSECURE_HOST": " ".join(settings.trusted_hosts),
        "UV_HTTP_TIMEOUT": settings.timeout and str(max(1, round(settings.timeout))),
        "UV_HTTP_RETRIES": settings.retries is not None and str(settings.retries),
        "UV_KEYRING_PROVIDER": settings.keyring and "subprocess",
        "SSL_CERT_DIR" if os.path.isdir(cert or "") else "SSL_CERT_FILE": cert,
        "SSL_CLIENT_CERT": settings.client_cert,
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), settings.proxy),
    }
    return {**env, **{name: str(value) for name, value in chosen.items() if value}}


class UvEngine:
    name = "uv"

    def __init__(
        self, uv: str, settings: IndexSettings, log: InstallLog, progress: Progress
    ) -> None:
        self._uv, self._settings, self._log, self._progress = uv, settings, log, progress

    def resolve(self, problem: ResolveRequest) -> list[Package]:
        with scratch() as folder:
            write_lines(folder / "constraints.txt", problem.constraints)
            problem = replace(problem, build=(*problem.build, *self._trees(problem, folder)))
            write_lines(folder / "requirements.in", problem.requirements)
            # uv prefers the versions that it finds in its output file.
            kept = [{"name": name, "version": v} for name, v in problem.preferences.items() if v]
            previous = {"lock-version": "1.0", "created-by": "tfmacenv", "packages": kept}
            write_lines(folder / "pylock.toml", [tomli_w.dumps(previous)])
            self._compile(problem, folder, "pylock.toml")
            lock = read_toml(folder / "pylock.toml", "resolution", 64 * MB)
            packages = [pylock_package(entry, folder) for entry in lock.get("packages", ())]
            if not problem.via:
                return packages
            # Only the requirements format says who needs what.
            write_lines(folder / "via.txt", (p.line() for p in packages if not p.source))
            self._compile(problem, folder, "via.txt", "--annotation-style", "line")
            via = _read_via((folder / "via.txt").read_text("utf-8"))
            return [replace(package, via=via.get(package.name, ())) for package in packages]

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
        settings = IndexSettings.only(wheelhouse) if wheelhouse else self._settings
        # uv would ask the Python, and under Rosetta a universal2 one would say x86_64.
        # On Linux an extra index may offer a wheel for a newer glibc, which no lock has,
        # but a file that the user named, or a build, only has to suit this machine.
        for_target = [
            p for p in packages if target.is_mac or (hashes and not (p.source or p.name in build))
        ]
        for_host = [p for p in packages if p not in for_target]
        platform = ["--python-platform", _platform(target)]
        for part, flags in ((for_target, platform), (for_host, [])):
            for group, hashed in hash_groups(part, hashes):
                arguments = ["install", "--no-deps", "-r", "requirements.txt"]
                arguments += ["--python", str(python.path), *flags]
                arguments += ["--require-hashes"] if hashed else []
                arguments += wheels_only(build, group)
                with scratch() as folder:
                    write_packages(folder / "requirements.txt", group, hashed)
                    self._run(arguments, "install the packages", folder, target, settings)

    def _trees(self, problem: ResolveRequest, folder: Path) -> list[str]:
        """The folders, commits and archives that the user named, which may therefore be built.

        uv takes that leave by name, and only a build may tell a name.
        """
        lines = [line for line in problem.requirements if re.search(r"^/|://", line)]
        if all(re.search(r"\.whl\b", line) for line in lines):
            return []
        write_lines(folder / "requirements.in", lines)
        self._compile(replace(problem, build=(":all:",)), folder, "pylock.trees.toml", "--no-deps")
        entries = read_toml(folder / "pylock.trees.toml", "resolution").get("packages", ())
        packages = (pylock_package(entry, folder) for entry in entries)
        return [package.name for package in packages if not package.wheels]

    def _compile(self, problem: ResolveRequest, folder: Path, output: str, *more: str) -> None:
        target = problem.target
        assert target.python
        arguments = ["compile", "requirements.in", "-c", "constraints.txt", "-o", output, *more]
        arguments += ["--python", str(problem.python.path) if problem.python else sys.executable]
        version = problem.python.release if problem.python else dotted(target.python)
        arguments += ["--python-version", version, "--python-platform", _platform(target)]
        arguments += ["--quiet", "--no-header", "--no-sources"]
        arguments += [] if ":all:" in problem.build else wheels_only(problem.build)
        settings = _main_index_first(self._settings)
        self._run(arguments, f"resolve the packages for {target}", folder, target, settings)

    def _run(
        self,
        arguments: list[str],
        action: str,
        folder: Path,
        target: Target,
        settings: IndexSettings,
    ) -> None:
        env = uv_env(settings)
        if target.is_mac:
            env["MACOSX_DEPLOYMENT_TARGET"] = dotted(target.macos or (12, 0))
        argv = [self._uv, "pip", *arguments, *(["--no-index"] if settings.no_index else [])]
        try:
            self._log.run(
                argv, action, env=env, cwd=folder, target=target, watch=self._watch, parse=_parse
            )
        except InstallerFailed as error:
            absent = error.failure.package if error.failure.unsolvable else None
            if absent and settings.extra_index_urls and not settings.keyring:
                from tfmacenv.installers.index import Index

                Index(settings).files(absent)  # raises if an index refuses us, which uv hides
            raise

    def _watch(self, line: str) -> None:
        if line.strip().startswith(("Downloading ", "Building ")):
            self._progress(line.strip())


def _parse(output: str) -> InstallFailure:
    failure = parse_failure(output, _SIGNS)
    if failure.kind != "conflict":
        return failure
    if re.search("network (was|is) disabled", output):
        return InstallFailure()
    if wheelless := _NO_WHEEL.search(output):
        hints = tuple(re.findall(r"hint: (Wheels are available .*|You require .*)", output))
        has_source = bool(wheelless[2])
        failure = replace(failure, without_wheel=wheelless[1], has_source=has_source, hints=hints)
    if missing := re.search(r"([\w.-]+) was not found in the", output):
        return replace(failure, kind="package-not-found", package=missing[1])
    if absent := re.search(r"no version of ([\w.-]+)(\S*)", output):
        return replace(
            failure, kind="version-not-published", package=absent[1], specifier=absent[2]
        )
    if re.search(r"only tensorflow[\w-]*[<>=!]\S* is available", output):
        return replace(failure, kind="other-tensorflow")
    return failure


def _main_index_first(settings: IndexSettings) -> IndexSettings:
    """uv gives up a preferred version if the first index to list it has no wheel for the target.

    It asks extra indexes first, and those often hold the wheels of one platform alone.
    """
    if not settings.extra_index_urls:
        return settings
    from pip._internal.models.index import PyPI  # as pip-tools does; pypi-simple is slow to load

    urls = (settings.index_url or PyPI.simple_url, *settings.extra_index_urls)
    return replace(settings, index_url=urls[-1], extra_index_urls=urls[:-1])


def _platform(target: Target) -> str:
    machine = "aarch64" if target.arch == "arm64" else "x86_64"
    return (
        f"{machine}-apple-darwin" if target.is_mac else f"{machine}-manylinux_{GLIBC[0]}_{GLIBC[1]}"
    )


def _read_via(text: str) -> dict[str, tuple[str, ...]]:
    lines = re.findall(r"^([\w.-]+).*# via (.+)$", text, re.MULTILINE)
    return {name: tuple(n for n in via.split(", ") if not n.startswith("-")) for name, via in lines}
