"""Which of a prefix's packages conda installed, and the command that changes those."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from tfmacenv.environments.environment import Environment
from tfmacenv.findings import Fix


def conda_packages(environment: Environment) -> dict[str, str]:
    """Conda's own name for each distribution that it installed, and that pip has not replaced."""
    owners = {
        file.partition("/")[0]: name
        for name, files in _files(environment).items()
        for file in files
    }
    dists = environment.distributions
    by_pip = {dist.name for dist in dists if dist.info.name not in owners and not dist.is_egg}
    return {
        dist.name: owners[dist.info.name]
        for dist in dists
        if dist.info.name in owners and dist.name not in by_pip
    }


def lacking_conda_code(environment: Environment) -> set[str]:
    """Conda's names for those of its packages that lack some of their code."""
    return {
        name
        for name, files in _files(environment).items()
        for file in files
        if file.endswith((".py", ".so")) and not os.path.lexists(environment.site_packages / file)
    }


def _files(environment: Environment) -> dict[str, list[str]]:
    """What each of conda's packages put in site-packages."""
    found = {}
    records = environment.prefix.glob("conda-meta/*.json") if environment.prefix else ()
    for record in records:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            package = json.loads(record.read_bytes())
            inside = (file.partition("site-packages/")[2] for file in package["files"])
            found[str(package["name"])] = [*filter(None, inside)]
    return found


def conda_fix(prefix: Path, verb: str, *words: str) -> Fix:
    """A command for the prefix, with whichever of conda's programs is installed."""
    program = next(filter(shutil.which, ("conda", "mamba", "micromamba")), "conda")
    return Fix.of(program, verb, "--prefix", prefix.absolute(), *words)
