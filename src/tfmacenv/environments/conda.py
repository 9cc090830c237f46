"""Which of a prefix's packages conda installed, and the command that changes those."""

from __future__ import annotations

import json
import shutil
from contextlib import suppress
from pathlib import Path

from tfmacenv.environments.environment import Environment
from tfmacenv.findings import Fix


def conda_packages(environment: Environment) -> dict[str, str]:
    """Conda's own name for each distribution that it installed, and that pip has not replaced."""
    if not (environment.prefix and environment.is_conda):
        return {}
    owners: dict[str, str] = {}
    for record in (environment.prefix / "conda-meta").glob("*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            package = json.loads(record.read_bytes())
            inside = (file.partition("site-packages/")[2] for file in package["files"])
            owners |= {file.partition("/")[0]: str(package["name"]) for file in inside}
    dists = environment.distributions
    by_pip = {dist.name for dist in dists if dist.info.name not in owners and not dist.is_egg}
    return {
        dist.name: owners[dist.info.name]
        for dist in dists
        if dist.info.name in owners and dist.name not in by_pip
    }


def conda_fix(prefix: Path, verb: str, *words: str, label: str = "") -> Fix:
    """A command for the prefix, with whichever of conda's programs is installed."""
    program = next(filter(shutil.which, ("conda", "mamba", "micromamba")), "conda")
    return Fix.of(program, verb, "--prefix", prefix.absolute(), *words, label=label)
