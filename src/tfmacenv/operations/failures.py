"""Giving an installer's failure its cause before it leaves an operation."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfmacenv.installers.failure import InstallerFailed


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except InstallerFailed as error:
        from tfmacenv.diagnose.installer_failure import explain_failure  # slow to import

        raise explain_failure(error) from error
