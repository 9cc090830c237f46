"""The environment under test, and the commands that would mend it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from packaging.version import InvalidVersion, Version

from tfmacenv.errors import TfmacenvError
from tfmacenv.findings import Fix, Progress
from tfmacenv.host.environment import Environment, is_venv
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.host.machine import host_target
from tfmacenv.matrix.model import DISTRIBUTIONS, PLUGIN, Issue, Matrix
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.resolve import resolve
from tfmacenv.target import Target
from tfmacenv.verify.session import Session

GAVE_UP = "not run, because TensorFlow keeps crashing or hanging"


@dataclass
class Subject:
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
        tensorflow, metal = self._version(*DISTRIBUTIONS), self._version(PLUGIN)
        return self.matrix.issues_for(tensorflow, metal, self.python.arch) if tensorflow else ()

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
        inside = path.is_relative_to(Path.cwd())
        short = str(path.relative_to(Path.cwd()) if inside else path)
        return f"./{short}" if short.startswith("-") else short

    def verify(self, *flags: object, label: str) -> Fix:
        return Fix.of("tfmacenv", "verify", self.name, *flags, label=label)

    def use_cpu(self) -> tuple[Fix, ...]:
        return tuple(self._rebuilds(["cpu"]) if self.gpu else ())

    def other_profiles(self, cpu: bool = True) -> tuple[Fix, ...]:
        """Another stack that fits this machine, and if `cpu`, the one without a GPU."""
        others = [profile.name for profile in self.matrix.profiles if not profile.cpu]
        return (*islice(self._rebuilds(others), 1), *(self.use_cpu() if cpu else ()))

    def _rebuilds(self, profiles: list[str]) -> Iterator[Fix]:
        """Only commands that the resolver accepts here, and that change the plugin."""
        for profile in profiles:
            try:
                plan = resolve(self.matrix, host_target(), Request(profile))
            except TfmacenvError:
                continue
            same_plugin = plan.stack.metal == self._version(PLUGIN)
            if profile == "cpu" or not (same_plugin or plan.packages == self.packages):
                # create replaces venvs only, so a conda prefix gets one beside it.
                place = (
                    [self.name, "--force"] if is_venv(self.python.prefix) else [f".venv-{profile}"]
                )
                label = "Try another stack" if plan.stack.metal else "Use the CPU"
                yield Fix.of("tfmacenv", "create", *place, "--profile", profile, label=label)

    def _version(self, *names: str) -> Version | None:
        try:
            return next((Version(self.packages[n]) for n in names if n in self.packages), None)
        except InvalidVersion:
            return None
