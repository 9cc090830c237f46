"""Choosing the engine."""

from __future__ import annotations

from tfmacenv.findings import Finding, Progress
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import IndexSettings
from tfmacenv.installers.uv_engine import UvEngine, find_uv


def open_engine(
    name: str, settings: IndexSettings, log: InstallLog, progress: Progress
) -> tuple[Engine, list[Finding]]:
    """The engine asked for, or pip, with a warning, where uv cannot run."""
    if name == "uv" and (uv := find_uv()):
        return UvEngine(settings, log, progress, uv), []
    from tfmacenv.installers.pip_engine import PipEngine  # rarely needed

    summary = "uv cannot run on this machine, so pip was used in its place."
    fallback = [Finding("engine-fallback", "warning", summary)] if name == "uv" else []
    return PipEngine(settings, log, progress), fallback
