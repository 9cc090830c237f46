"""The environment under test, its running Python, and the fixes to offer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tfmacenv.actions import path_argument
from tfmacenv.environments.context import EnvironmentContext
from tfmacenv.environments.environment import Environment
from tfmacenv.findings import Fix, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import host_target
from tfmacenv.matrix.model import Issue, Matrix
from tfmacenv.matrix.pair import Pair, pair_packages
from tfmacenv.target import Target
from tfmacenv.verify.session import Session

GAVE_UP = "not run, because TensorFlow keeps crashing or hanging"


@dataclass
class VerifyContext:
    python: Interpreter
    matrix: Matrix
    session: Session
    progress: Progress
    gpu: bool = False

    @property
    def device(self) -> str:
        return "GPU" if self.gpu else "CPU"

    @cached_property
    def environment(self) -> Environment:
        return Environment.of(self.python)

    @cached_property
    def target(self) -> Target:
        return replace(host_target(), arch=self.python.arch, python=self.python.minor)

    @property
    def installed(self) -> EnvironmentContext:
        return EnvironmentContext(self.matrix, self.environment, self.target)

    @cached_property
    def packages(self) -> dict[str, str]:
        """The versions of TensorFlow's distributions and of the plugin."""
        return pair_packages(self.environment.versions())

    @cached_property
    def issues(self) -> tuple[Issue, ...]:
        pair = self.environment.pair
        return self.matrix.issues_for(pair, self.python.arch) if pair else ()

    @property
    def name(self) -> str:
        """The PATH that names it in a command."""
        return path_argument(self.environment.path)

    def verify(self, *flags: object, label: str) -> Fix:
        return Fix.of("tfmacenv", "verify", self.name, *flags, label=label)

    def use_cpu(self) -> tuple[Fix, ...]:
        found = islice(self.installed.profiles(cpu=True), 1) if self.gpu else ()
        return tuple(self.installed.switch_to(each, "Use the CPU") for each in found)

    def rebuild(self) -> tuple[Fix, ...]:
        """Build the first profile that fits this machine."""
        found = islice(self.installed.profiles(), 1)
        return tuple(self.installed.switch_to(each, "Build one that has it") for each in found)

    def other_profiles(self, cpu: bool = True) -> tuple[Fix, ...]:
        """Build a stack with another plugin, or with `cpu` also the one with none."""
        pair = self.environment.pair
        others = (
            self.installed.switch_to(found, "Try another stack")
            for found in self.installed.profiles(cpu=False)
            if not pair or self._differs(found.stack, pair)
        )
        return (*islice(others, 1), *(self.use_cpu() if cpu else ()))

    def _differs(self, stack: Pair, own: Pair) -> bool:
        # A twin has no plugin, so there only TensorFlow's version can differ.
        same_twin = not self.target.is_mac and (own.tensorflow, own.metal) == (
            stack.tensorflow,
            None,
        )
        return stack.metal != own.metal and not same_twin
