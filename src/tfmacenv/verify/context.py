"""The environment under test, and the commands that would mend it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from packaging.version import InvalidVersion, Version

from tfmacenv.environments.environment import Environment, is_venv
from tfmacenv.errors import TfmacenvError
from tfmacenv.files import short_path
from tfmacenv.findings import Fix, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import host_target
from tfmacenv.matrix.model import Issue, Matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN, Pair
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.request import DEFAULT_PROFILE, Request
from tfmacenv.resolver.resolve import resolve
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
    def packages(self) -> dict[str, str]:
        """TensorFlow's distributions and the plugin, name to version."""
        versions = Environment(self.python.site_packages).versions()
        return {name: versions[name] for name in (*DISTRIBUTIONS, PLUGIN) if name in versions}

    @cached_property
    def issues(self) -> tuple[Issue, ...]:
        pair = Pair.of(self.packages)
        return self.matrix.issues_for(pair, self.python.arch) if pair else ()

    @cached_property
    def target(self) -> Target | None:
        try:
            return replace(host_target(), arch=self.python.arch, python=self.python.minor)
        except TfmacenvError:
            return None

    @property
    def name(self) -> str:
        """How to name it in a command."""
        prefix = self.python.prefix
        path = prefix if is_venv(prefix) or (prefix / "conda-meta").is_dir() else self.python.path
        short = str(short_path(path))
        return f"./{short}" if short.startswith("-") else short

    def verify(self, *flags: object, label: str) -> Fix:
        return Fix.of("tfmacenv", "verify", self.name, *flags, label=label)

    def use_cpu(self) -> tuple[Fix, ...]:
        return tuple(self._create(plan, "Use the CPU") for plan in self._plans(["cpu"]) if self.gpu)

    def rebuild(self) -> tuple[Fix, ...]:
        """The default stack, or else the first that fits this machine."""
        names = [DEFAULT_PROFILE, *(profile.name for profile in self.matrix.profiles)]
        return tuple(self._create(plan, "Install it") for plan in islice(self._plans(names), 1))

    def other_profiles(self, cpu: bool = True) -> tuple[Fix, ...]:
        """A stack with another plugin that fits this machine, and if `cpu`, the one with none."""
        others = (
            self._create(plan, "Try another stack")
            for plan in self._plans([profile.name for profile in self.matrix.profiles])
            if plan.stack.metal not in (None, self._version(PLUGIN))
            and plan.packages != self.packages
        )
        return (*islice(others, 1), *(self.use_cpu() if cpu else ()))

    def _plans(self, profiles: list[str]) -> Iterator[Plan]:
        """Only what the resolver accepts for this machine is ever offered."""
        for profile in profiles:
            with suppress(TfmacenvError):
                yield resolve(self.matrix, host_target(), Request(profile))

    def _create(self, plan: Plan, label: str) -> Fix:
        # create replaces venvs only, so a conda prefix gets one beside it.
        place = [self.name, "--force"] if is_venv(self.python.prefix) else [f".venv-{plan.profile}"]
        return Fix.of("tfmacenv", "create", *place, "--profile", plan.profile, label=label)

    def _version(self, *names: str) -> Version | None:
        try:
            return next((Version(self.packages[n]) for n in names if n in self.packages), None)
        except InvalidVersion:
            return None
