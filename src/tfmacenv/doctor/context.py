"""What doctor's checks share: the machine that is meant, and the environment on it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tfmacenv.environments.context import EnvironmentContext
from tfmacenv.environments.environment import Environment
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.matrix.model import Matrix
from tfmacenv.target import LAST_INTEL_MACOS, PartialTarget, Target


@dataclass(frozen=True)
class MachineContext:
    """The machine that doctor is asked about."""

    matrix: Matrix
    flags: PartialTarget
    target: Target

    @property
    def described(self) -> bool:
        """Whether the flags describe another Mac, from which nothing can be read."""
        return self.flags.describes_a_mac

    @property
    def native(self) -> Target:
        """The machine with a native Python of any version."""
        return replace(self.target, python=None, arch=self.target.hardware)


@dataclass
class DoctorContext(EnvironmentContext):
    interpreter: Interpreter | None  # the environment's own, if it runs here
    elsewhere: bool  # whether the environment belongs to another machine than this one

    @classmethod
    def of(cls, host: MachineContext, environment: Environment) -> DoctorContext:
        interpreter = None if host.described else environment.interpreter
        target = _machine_of(environment, interpreter, host)
        if (target.hardware, target.arch) == ("x86_64", "arm64") and target.is_mac:
            target = replace(target, arch="x86_64")  # so arm64 binaries are reported as wrong
        own = interpreter.minor if interpreter else environment.python_version
        target = replace(target, python=host.target.python or own)
        foreign = environment.system == "Windows" or target.os != host.target.os
        return cls(host.matrix, environment, target, interpreter, host.described or foreign)


def _machine_of(
    environment: Environment, interpreter: Interpreter | None, host: MachineContext
) -> Target:
    """The machine that the environment is to run on."""
    asked, system, given = host.target, environment.system, host.flags.arch or host.flags.hardware
    arch = given or environment.arch or asked.arch
    if host.described:
        hardware_open = not given and (asked.macos or (0, 0))[0] <= LAST_INTEL_MACOS
        return replace(asked, arch=arch, hardware=arch if hardware_open else asked.hardware)
    if interpreter and (asked.is_mac or system != "macOS"):
        return replace(asked, arch=given or interpreter.arch)
    if system is None or (system == "macOS" and asked.is_mac):
        return replace(asked, arch=arch)
    # The files were copied from another machine, and are all that is known of it.
    return Target("macos" if system == "macOS" else "linux", arch, arch)
