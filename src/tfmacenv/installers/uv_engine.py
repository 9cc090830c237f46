"""Resolving and installing with uv."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import tomli_w

from tfmacenv import process
from tfmacenv.files import read_toml
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import (
    Engine,
    Package,
    ResolveRequest,
    pylock_package,
    read_pins,
    scratch,
    wheels_only,
    write_lines,
)
from tfmacenv.installers.failure import InstallerFailed
from tfmacenv.installers.log import tool_env
from tfmacenv.installers.pip_config import IndexSettings
from tfmacenv.installers.uv_failure import parse_uv_failure
from tfmacenv.matrix.tags import GLIBC
from tfmacenv.target import Target, dotted
from tfmacenv.units import MB

# uv's other variables change what is resolved, or where it is installed.
_DROPPED_VARIABLES = (
    r"UV_(?!(CACHE_DIR|NO_CACHE|OFFLINE|LINK_MODE|COMPILE_BYTECODE|NATIVE_TLS|SYSTEM_CERTS|"
    r"HTTP_\w+|CONCURRENT_\w+|KEYRING_PROVIDER|INSECURE_HOST|LOCK_TIMEOUT|PYTHON_INSTALL_\w+)$)"
)


def find_uv() -> str | None:
    """The uv that came with tfmacenv, if it runs on this machine."""
    try:
        from uv import find_uv_bin

        path = find_uv_bin()
    except (ImportError, OSError):
        return None
    return path if process.output([path, "--version"]) else None


def uv_env(settings: IndexSettings) -> dict[str, str]:
    """Return pip's settings as variables for uv. In arguments, others could read a password."""
    cert = settings.cert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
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
    return tool_env(_DROPPED_VARIABLES, chosen)


@dataclass
class UvEngine(Engine):
    name = "uv"
    progress_prefixes = ("Downloading ", "Building ")

    uv: str

    def resolve(self, request: ResolveRequest) -> list[Package]:
        with scratch() as folder:
            write_lines(folder / "constraints.txt", request.constraints)
            write_lines(folder / "excluded.txt", request.excluded)
            sources = self._source_names(request, folder)
            request = replace(request, build=(*request.build, *sources))
            write_lines(folder / "requirements.in", request.requirements)
            # uv prefers the versions that it finds in its output file.
            kept = [{"name": name, "version": v} for name, v in request.preferences.items() if v]
            previous = {"lock-version": "1.0", "created-by": "tfmacenv", "packages": kept}
            write_lines(folder / "pylock.toml", [tomli_w.dumps(previous)])
            packages = _read_pylock(self._compile(request, folder, "pylock.toml"))
            if not request.via:
                return packages
            # Only the requirements format says who needs what.
            write_lines(folder / "via.txt", (p.line() for p in packages if not p.source))
            pins = read_pins(self._compile(request, folder, "via.txt", "--annotation-style=line"))
            via = {re.split(r"[^\w.-]", line)[0]: names for line, names in pins}
            return [replace(package, via=via.get(package.name, ())) for package in packages]

    def _install_command(self, python: Interpreter, target: Target, locked: bool) -> list[str]:
        # On a Mac uv would ask Python, and under Rosetta a universal2 build answers x86_64.
        # On Linux an extra index may offer a wheel for a newer glibc, which is not in the lock.
        platform = ["--python-platform", _platform(target)] if target.is_mac or locked else []
        return [self.uv, "pip", "install", "--python", str(python.path), *platform]

    def _uninstall_command(self, python: Interpreter) -> list[str]:
        return [self.uv, "pip", "uninstall", "--python", str(python.path)]

    def _source_names(self, request: ResolveRequest, folder: Path) -> list[str]:
        """Name the user's folders, commits and archives, since uv allows builds only by name."""
        lines = [line for line in request.requirements if re.search(r"^/|://", line)]
        if all(re.search(r"\.whl\b", line) for line in lines):
            return []
        write_lines(folder / "requirements.in", lines)
        unrestricted = replace(request, build=(":all:",))
        output = self._compile(unrestricted, folder, "pylock.sources.toml", "--no-deps")
        return [package.name for package in _read_pylock(output) if not package.wheels]

    def _compile(self, request: ResolveRequest, folder: Path, output: str, *options: str) -> Path:
        """Resolve requirements.in in the folder, and return the path of the output file."""
        target, python = request.target, request.python
        assert target.python
        argv = [self.uv, "pip", "compile", "requirements.in", "-c", "constraints.txt", "-o", output]
        argv += ["--python", str(python.path) if python else sys.executable]
        argv += ["--python-version", python.release if python else dotted(target.python)]
        argv += ["--python-platform", _platform(target), "--quiet", "--no-header", "--no-sources"]
        argv += ["--excludes", "excluded.txt"] if request.excluded else []
        argv += [] if ":all:" in request.build else wheels_only(*request.build)
        engine = replace(self, settings=_main_index_first(self.settings))
        engine._run([*argv, *options], f"resolve the packages for {target}", folder, target)
        return folder / output

    def _run(self, argv: list[str], action: str, folder: Path, target: Target | None) -> None:
        settings, env = self.settings, uv_env(self.settings)
        if target and target.is_mac:
            env["MACOSX_DEPLOYMENT_TARGET"] = dotted(target.macos or (12, 0))
        argv = [*argv, "--no-index"] if settings.no_index else argv
        try:
            self.log.run(
                argv,
                action,
                env=env,
                cwd=folder,
                target=target,
                watch=self._watch,
                parse=parse_uv_failure,
            )
        except InstallerFailed as error:
            absent = error.failure.package if error.failure.unsolvable else None
            if absent and settings.extra_index_urls and not settings.keyring:
                from tfmacenv.installers.index import Index

                Index(settings).files(absent)  # raises if an index refuses us, which uv hides
            raise


def _main_index_first(settings: IndexSettings) -> IndexSettings:
    """Reorder the indexes so that uv asks the main one first.

    uv gives up a preferred version if the first index to list it has no wheel for the target, and
    extra indexes often hold the wheels of one platform alone.
    """
    if not settings.extra_index_urls:
        return settings
    from pip._internal.models.index import PyPI  # as pip-tools does; pypi-simple is slow to load

    urls = (settings.index_url or PyPI.simple_url, *settings.extra_index_urls)
    return replace(settings, index_url=urls[-1], extra_index_urls=urls[:-1])


def _platform(target: Target) -> str:
    machine = "aarch64" if target.arch == "arm64" else "x86_64"
    system = "apple-darwin" if target.is_mac else f"manylinux_{GLIBC[0]}_{GLIBC[1]}"
    return f"{machine}-{system}"


def _read_pylock(path: Path) -> list[Package]:
    entries = read_toml(path, "resolution", 64 * MB).get("packages", ())
    return [pylock_package(entry, path.parent) for entry in entries]
