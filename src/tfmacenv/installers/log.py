"""Running an installer, with its whole output kept in a file."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tfmacenv import process
from tfmacenv.files import cache_dir
from tfmacenv.installers.failure import InstallerFailed, InstallFailure, parse_failure
from tfmacenv.redact import redact
from tfmacenv.target import Target
from tfmacenv.variables import conceal

_KEPT = 30
# The folder may be shared.
_NAME = re.compile(r"\d{8}-\d{6}-\d+-(create|sync|lock|python|add|remove|repair)\.log")


class InstallLog:
    """One command's log. Threads may share it. A log that cannot be written stops nothing."""

    def __init__(self, command: str) -> None:
        self._name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{command}.log"
        self._lock = threading.Lock()

    @cached_property
    def path(self) -> Path:
        return _folder() / self._name

    def run(
        self,
        argv: process.Argv,
        action: str,
        *,
        env: Mapping[str, str],
        cwd: Path,
        target: Target | None = None,
        watch: Callable[[str], None] | None = None,
        parse: Callable[[str], InstallFailure] = parse_failure,
    ) -> None:
        """Run a program, and raise InstallerFailed if it fails.

        `action` completes "Could not ...". `watch` is given each line as it comes.
        """
        self.write(f"$ {shlex.join(map(str, argv))}")
        lines = []
        try:
            with process.spawn(argv, env=env, cwd=cwd, stderr=process.STDOUT) as child:
                for raw in child.stdout or ():
                    lines.append(redact(conceal(raw.decode("utf-8", "replace").rstrip())))
                    self.write(lines[-1])
                    if watch:
                        watch(lines[-1])
                code = child.wait()
        except OSError as error:
            code, lines = 127, [f"{argv[0]}: {error.strerror}"]
        if code:
            lines += [f"It was killed by signal {-code}."] if code < 0 else []
            self.write(f"exit {code}")
            output = "\n".join(lines)
            raise InstallerFailed(action, output, parse(output), self.path, target)

    def write(self, line: str) -> None:
        with self._lock, suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.buffer.write(f"{redact(line)}\n".encode("utf-8", "replace"))


def _folder() -> Path:
    folder = cache_dir() / "logs"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(filter(_NAME.fullmatch, os.listdir(folder)))[:-_KEPT]:
            (folder / old).unlink()
    return folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())


def tool_env(drop: str, values: Mapping[str, object]) -> dict[str, str]:
    """Return our environment, without names that match `drop`, plus the values that are set."""
    env = {name: value for name, value in process.child_env().items() if not re.match(drop, name)}
    return env | {name: str(value) for name, value in values.items() if value}
