"""An environment as doctor sees it: read once, from its files."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfmacenv.environments.environment import (
    UNFINISHED,
    Distribution,
    Environment,
    find_environment,
    is_venv,
    require_environment,
)
from tfmacenv.errors import InputError
from tfmacenv.files import refuse_long_numbers
from tfmacenv.linkcheck.dyld import TENSORFLOW
from tfmacenv.linkcheck.macho import architectures
from tfmacenv.linkcheck.symbols import MalformedError
from tfmacenv.linkcheck.trees import Folder
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.target import ARCHES, Arch, Minor, parse_arch

T = TypeVar("T")

_SYSTEMS = {"macosx": "macOS", "linux": "Linux", "win": "Windows"}
_TAG = re.compile(r"^Tag: *([^-\s]+)-([^-\s]+)-(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Installation:
    path: Path  # as the user gave it
    environment: Environment

    @classmethod
    def at(cls, path: Path) -> Installation:
        if path.parent.name == "bin" and path.name.startswith("python"):
            path = path.parent.parent
        if not find_environment(path) and (is_venv(path) or (path / UNFINISHED).exists()):
            return cls(path, Environment(path / "lib" / "site-packages", path))  # a build cut short
        return cls(path, require_environment(path))

    @cached_property
    def tree(self) -> Folder:
        return Folder(self.environment.site_packages)

    @cached_property
    def distributions(self) -> list[Distribution]:
        return self.environment.distributions()

    @cached_property
    def files(self) -> dict[Distribution, list[str]]:
        return {dist: dist.files() or [] for dist in self.distributions}

    @cached_property
    def versions(self) -> dict[str, Version]:
        """The newest of each name. One that is no version is left out."""
        parsed = [(dist.name, parse_version(dist.version)) for dist in self.distributions]
        return dict(sorted((name, version) for name, version in parsed if version))

    @property
    def metal(self) -> Version | None:
        return self.versions.get(PLUGIN)

    @cached_property
    def tensorflows(self) -> list[Distribution]:
        """Whatever is installed under one of TensorFlow's names."""
        return [d for d in self.distributions if d.name in DISTRIBUTIONS or "tf-nightly" in d.name]

    @cached_property
    def tensorflow_dist(self) -> Distribution | None:
        """The distribution that holds TensorFlow's code, unlike a stub, which only requires one."""
        if owners := list(filter(self.owns, self.tensorflows)):
            return owners[0]
        real = [
            dist
            for dist in self.tensorflows
            if not any(needed.name in DISTRIBUTIONS for needed in requirements(dist))
        ]
        # conda and Linux distributions may keep no RECORD.
        has_code = self.tree.locate("tensorflow/__init__.py")
        return next(iter(real or (self.tensorflows if has_code else ())), None)

    def owns(self, dist: Distribution) -> bool:
        return any(file.startswith("tensorflow/") for file in self.files[dist])

    @property
    def is_conda(self) -> bool:
        prefix = self.environment.prefix
        return prefix is not None and (prefix / "conda-meta").is_dir()

    @property
    def tensorflow(self) -> Version | None:
        return parse_version(self.tensorflow_dist.version) if self.tensorflow_dist else None

    @cached_property
    def system(self) -> str | None:
        """What the installed binaries are for: macOS, Linux or Windows."""
        if self._built_for:
            return "macOS" if self._built_for[0] in ARCHES else self._built_for[0]
        return _commonest(
            [name for *_, tag in self._tags for word, name in _SYSTEMS.items() if _is(tag, word)]
        )

    @cached_property
    def arch(self) -> Arch | None:
        # The binary comes first, because inside several of Apple's arm64 wheels the tag is x86_64.
        own = [arch for arch in ARCHES if arch in self._built_for]
        if len(own) == 1:
            return own[0]
        ends = [re.search(r"(arm64|aarch64|x86_64|amd64)$", tag) for *_, tag in self._tags]
        return _commonest([parse_arch(end[1]) for end in ends if end])

    @cached_property
    def python(self) -> Minor | None:
        return self.environment.python_version or _commonest(
            [python for dist in self.distributions if (python := compiled_for(dist))]
        )

    @cached_property
    def venv_settings(self) -> dict[str, str]:
        """pyvenv.cfg. Empty for anything but a venv."""
        prefix = self.environment.prefix
        if not prefix or not is_venv(prefix):
            return {}
        lines = (prefix / "pyvenv.cfg").read_text("utf-8-sig", errors="replace").splitlines()
        pairs = (line.partition("=") for line in lines)
        return {key.strip().lower(): value.strip() for key, _, value in pairs}

    @cached_property
    def _built_for(self) -> tuple[str, ...]:
        try:
            with self.tree.open(TENSORFLOW) as (file, size):
                return architectures(file, size)
        except MalformedError:
            return ()

    @cached_property
    def _tags(self) -> list[tuple[str, str, str]]:
        return [tag for dist in self.distributions for tag in tags(dist)[:1]]


def tags(dist: Distribution) -> list[tuple[str, str, str]]:
    return _TAG.findall(dist.read("WHEEL") or "")


def compiled_for(dist: Distribution) -> Minor | None:
    """The one Python that a wheel works with, if it is tied to one."""
    abis = {abi for _, abi, _ in tags(dist)}
    match = re.fullmatch(r"cp3(\d\d?)[mt]?", abis.pop()) if len(abis) == 1 else None
    return (3, int(match[1])) if match else None


def requirements(dist: Distribution) -> list[Requirement]:
    headers = (dist.read("METADATA") or "").partition("\n\n")[0]
    found = []
    for line in re.findall(r"^Requires-Dist: *(.+)", headers, re.MULTILINE):
        try:
            refuse_long_numbers(line, dist.name)
            requirement = Requirement(line.strip())
        except (InputError, InvalidRequirement):
            continue
        requirement.name = canonicalize_name(requirement.name)
        found.append(requirement)
    return found


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _is(platform_tag: str, word: str) -> bool:
    return word in platform_tag.partition("_")[0]


def _commonest(values: list[T]) -> T | None:
    return Counter(values).most_common(1)[0][0] if values else None
