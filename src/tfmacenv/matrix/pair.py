"""A TensorFlow release with its plugin, and the names under which the two are shipped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from tfmacenv.matrix.inventory import is_mac_stub

PLUGIN = "tensorflow-metal"
MAC_DISTRIBUTIONS = ("tensorflow", "tensorflow-macos")
# Every name under which the `tensorflow` package is shipped. Only one may hold its files.
DISTRIBUTIONS = (
    *MAC_DISTRIBUTIONS,
    "tensorflow-cpu",
    "tensorflow-cpu-aws",
    "tensorflow-aarch64",
    "tensorflow-gpu",
    "tensorflow-intel",
)
PAIR_NAMES = (*DISTRIBUTIONS, PLUGIN)


@dataclass(frozen=True)
class Pair:
    distribution: str  # the one that holds TensorFlow's code
    tensorflow: Version
    metal: Version | None  # None without the plugin

    @staticmethod
    def of(versions: Mapping[str, str]) -> Pair | None:
        """The pair among some packages, or None if they have no TensorFlow."""
        found = {name: v for name in PAIR_NAMES if (v := parse_version(versions.get(name, "")))}
        metal = found.pop(PLUGIN, None)
        names = list(found)
        if len(names) > 1:  # all but one are usually stubs, which only require that one
            names.sort(key=lambda name: is_mac_stub(name, found[name]))
        return Pair(names[0], found[names[0]], metal) if names else None

    @property
    def packages(self) -> dict[str, str]:
        plugin = {PLUGIN: str(self.metal)} if self.metal else {}
        return {self.distribution: str(self.tensorflow), **plugin}

    @property
    def minor(self) -> str:
        return f"{self.tensorflow.major}.{self.tensorflow.minor}"

    def __str__(self) -> str:
        return " + ".join(f"{name} {version}" for name, version in self.packages.items())


def pair_packages(versions: Mapping[str, str]) -> dict[str, str]:
    """Those of the packages that are TensorFlow, a stub of it or the plugin."""
    return {name: versions[name] for name in PAIR_NAMES if name in versions}


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None
