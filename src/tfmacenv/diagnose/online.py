"""Releases as the user's own index lists them now."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from packaging.version import InvalidVersion, Version

from tfmacenv.diagnose.availability import Catalog
from tfmacenv.installers.index import Index, as_wheel
from tfmacenv.installers.pip_config import read_settings


def live_catalogs() -> Callable[[str], Catalog]:
    """Each project is asked for once, when it is first needed."""
    index = Index(read_settings())

    @cache
    def catalog(project: str) -> Catalog:
        files, sources = index.files(project), set()
        for file in files:
            if file.package_type == "sdist" and not file.is_yanked:
                with suppress(InvalidVersion):
                    sources.add(Version(file.version or ""))
        return Catalog(filter(None, map(as_wheel, files)), sources, live=True)

    return catalog
