"""What doctor's checks share: the machine that is meant, and the commands that mend it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from tfmacenv.doctor.installation import Installation
from tfmacenv.environments.record import read_record
from tfmacenv.files import free_name
from tfmacenv.findings import Fix
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.linkcheck.dyld import plugins
from tfmacenv.matrix.model import Matrix
from tfmacenv.resolver.alternatives import alternatives
from tfmacenv.resolver.choose import NoCompatibleStack
from tfmacenv.resolver.request import Request
from tfmacenv.target import LAST_INTEL_MACOS, Arch, Target

# What sync sees as drift from a lock, and mends.
_DRIFT = ("missing-files", "missing-dependency", "base-python-missing", "broken-interpreter")


@dataclass(frozen=True)
class Host:
    """The machine that doctor is asked about."""

    matrix: Matrix
    target: Target
    described: bool = False  # by flags, so that nothing can be read from it
    arch: Arch | None = None  # the interpreter's, if flags gave or implied it
    carry: tuple[str, ...] = ()  # flags that suggested commands keep


@dataclass(frozen=True)
class DoctorContext:
    """An environment, and the machine that it is to run on."""

    host: Host
    installed: Installation
    interpreter: Interpreter | None  # the environment's own, if it runs here
    target: Target

    @classmethod
    def of(
        cls, host: Host, installed: Installation, interpreter: Interpreter | None
    ) -> DoctorContext:
        asked, system = host.target, installed.system
        python = asked.python or (interpreter.minor if interpreter else installed.python)
        arch = host.arch or installed.arch or asked.arch
        if host.described:
            free = not host.arch and (asked.macos or (0, 0))[0] <= LAST_INTEL_MACOS
            target = replace(asked, arch=arch, hardware=arch if free else asked.hardware)
        elif interpreter and (asked.is_mac or system != "macOS"):
            target = replace(asked, arch=host.arch or interpreter.arch)
        elif system is None or (system == "macOS" and asked.is_mac):
            target = replace(asked, arch=arch)
        else:  # another machine's files, of which only they themselves tell
            target = Target("macos" if system == "macOS" else "linux", arch, arch)
        if (target.hardware, target.arch) == ("x86_64", "arm64") and target.is_mac:
            target = replace(target, arch="x86_64")
        return cls(host, installed, interpreter, replace(target, python=python))

    @property
    def matrix(self) -> Matrix:
        return self.host.matrix

    @property
    def elsewhere(self) -> bool:
        """Whether the environment belongs to another machine than the one that we run on."""
        windows = self.installed.system == "Windows"
        return self.host.described or windows or self.target.os != self.host.target.os

    def pip(self, verb: str, *arguments: object, label: str) -> Fix:
        """A command that changes this environment in place."""
        python = self.installed.environment.python
        if python and "pip" not in self.installed.versions:
            return Fix.of("uv", "pip", verb, "--python", python, *arguments, label=label)
        return Fix.of(python or "python", "-m", "pip", verb, *arguments, label=label)

    def reinstall(self, *pins: str) -> Fix:
        return self.pip("install", "--force-reinstall", "--no-deps", *pins, label="Reinstall")

    def verify(self, label: str) -> Fix:
        """A bare site-packages has no Python to name, so there it means the active environment."""
        path = [self.installed.path] if self.installed.environment.python else []
        return Fix.of("tfmacenv", "verify", *path, label=label)

    def rebuild(self, cause: str, place: str | None = None) -> tuple[Fix, ...]:
        """The nearest `create` that the resolver accepts, by default beside this environment."""
        installed, version = self.installed, self.installed.tensorflow
        if installed.system == "Windows":
            return ()
        prefix = installed.environment.prefix
        record = read_record(prefix) if prefix and cause in _DRIFT else None
        if record and record.command == "sync":
            return (Fix.of("tfmacenv", "sync", installed.path, label="Restore it from the lock"),)
        cpu = next((profile.name for profile in self.matrix.profiles if profile.cpu), None)
        on_cpu = version and installed.system == "macOS" and not plugins(installed.tree)
        request = Request(
            profile=cpu if on_cpu and not installed.metal and not self.target.rosetta else None,
            # An Intel environment's version was its ceiling, and is no guide to a native one.
            tensorflow=str(version) if version and not self.target.rosetta else None,
            command=("tfmacenv", "create", *([place] if place else _free_place())),
            carry=self.host.carry,
        )
        fixes = alternatives(self.matrix, self.target, request, NoCompatibleStack(cause, ""))
        ours = [fix for fix in fixes if fix.command.startswith("tfmacenv ")]
        nearest = [replace(fix, label=f"A new venv ({fix.label})") for fix in ours[:1]]
        return (*nearest, *(fix for fix in fixes if fix not in ours))


def _free_place() -> tuple[str, ...]:
    """A path for a new venv, so that nothing of the user's is replaced."""
    place = str(free_name(Path(".venv")))
    return () if place == ".venv" else (place,)
