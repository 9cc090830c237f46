"""Putting a URL's variables back where an installer has written their values."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfmacenv.environments.distribution import Distribution
from tfmacenv.environments.environment import Environment
from tfmacenv.files import write_atomic
from tfmacenv.installers.engine import Package
from tfmacenv.installers.pip_config import local_path
from tfmacenv.project_urls import project_urls
from tfmacenv.redact import VARIABLE, comparable_url
from tfmacenv.variables import expand, repository, restore_variables


def with_variables(packages: Sequence[Package], asked: Sequence[Requirement]) -> list[Package]:
    """The packages of a resolution, with each URL as its requirement has it."""
    paths = [local_path(p.source) for p in packages if p.source and p.is_local]
    mentioned = [found for path in paths for found in project_urls(path)]
    return [_with_variables(p, asked, mentioned) if p.source else p for p in packages]


def _with_variables(
    package: Package, asked: Sequence[Requirement], mentioned: Sequence[Requirement]
) -> Package:
    def urls(lines: Sequence[Requirement]) -> list[str]:
        return [x.url for x in lines if x.url and canonicalize_name(x.name) == package.name]

    def matches(url: str) -> bool:
        return repository(comparable_url(expand(url))) in comparable_url(source)

    source = package.source or ""
    # A remote project may use the same variable for its own dependencies.
    guessed = [] if package.is_local else [restore_variables(source)]
    # There may be one URL for each platform.
    own = sorted(urls(asked), key=matches, reverse=True)
    url = next(iter(own or filter(matches, (*urls(mentioned), *guessed))), "")
    return _restored(package, url) if VARIABLE.search(url) else package


def _restored(package: Package, url: str) -> Package:
    place, mark, fragment = (package.source or "").partition("#")
    if file := package.sdist or next(iter(package.wheels), None):
        place = url.partition("#")[0]
        package = package.archived(replace(file, url=place))
    elif commit := re.fullmatch(r"(\w+\+).+(@\w+)", place):
        place = commit[1] + repository(url).removeprefix(commit[1]) + commit[2]
    return replace(package, source=place + mark + fragment)


def conceal_origins(environment: Environment) -> None:
    """Put the variables back in each direct_url.json, which `pip freeze` prints."""
    for dist in environment.distributions:
        origin = json.loads(dist.read("direct_url.json") or "{}")
        url = origin.get("url", "file:")
        if not url.startswith("file:") and (restored := restore_variables(url)) != url:
            _rewrite(dist, "direct_url.json", json.dumps({**origin, "url": restored}).encode())


def _rewrite(dist: Distribution, name: str, data: bytes) -> None:
    """Replace a file of a .dist-info folder, and its line in RECORD."""
    write_atomic(dist.info / name, data)
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    path = f"{dist.info.name}/{name}"
    others = [row for row in (dist.read("RECORD") or "").splitlines() if not row.startswith(path)]
    rows = [*others, f"{path},sha256={digest},{len(data)}"]
    write_atomic(dist.info / "RECORD", "\n".join(rows) + "\n")
