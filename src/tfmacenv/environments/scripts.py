"""A venv's activation scripts and launchers, made to work from any path."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from tfmacenv.files import write_atomic
from tfmacenv.target import Minor, dotted

_SCRIPTS = {"fish": "activate.fish", "csh": "activate.csh", "tcsh": "activate.csh"}
# Starts a script that sh runs as a command, and that Python reads as a string.
_EXEC = "#!/bin/sh\n'''exec' "
_RUN_PIP = """ "$0" "$@"
' '''
import runpy
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


def quote(text: str, shell: str) -> str:
    """The text as one word of that shell."""
    if shell == "fish" and "\\" in text:  # fish has escapes inside single quotes too
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return shlex.quote(text).replace("!", "\\!") if shell.endswith("csh") else shlex.quote(text)


def activate_command(venv: Path) -> str:
    """The command that activates the venv in the user's shell."""
    shell = os.path.basename(os.environ.get("SHELL", ""))
    script = str(venv / "bin" / _SCRIPTS.get(shell, "activate"))
    return f"source {quote(f'./{script}' if script.startswith('-') else script, shell)}"


def requote_activation(venv: Path) -> None:
    """Quote the venv's path correctly for each shell. `python -m venv` does not."""
    for shell in ("sh", "fish", "csh"):
        script = venv / "bin" / _SCRIPTS.get(shell, "activate")
        text = os.fsdecode(script.read_bytes())
        written = f'"{venv}"' if f'"{venv}"' in text else shlex.quote(str(venv))
        write_atomic(script, os.fsencode(text.replace(written, quote(str(venv), shell))))


def requote_launchers(venv: Path, stage: Path | None = None) -> None:
    """Quote the path of Python in pip's launchers, so that a shell does not expand `$` in it."""
    python = str(venv / "bin/python")
    if not set(python) & set("\"$`\\'"):
        return
    right = os.fsencode(_EXEC + _quote_in_launcher(python))
    for script in (stage or venv).glob("bin/*"):
        with suppress(OSError):
            text = b"" if script.is_symlink() else script.read_bytes()
            for wrong in (os.fsencode(_EXEC + word) for word in (f'"{python}"', python)):
                if text.startswith(wrong):
                    write_atomic(script, right + text.removeprefix(wrong))


def write_pip_launchers(venv: Path, minor: Minor) -> None:
    python = _quote_in_launcher(str(venv / "bin/python"))
    for name in ("pip", "pip3", f"pip{dotted(minor)}"):
        (venv / "bin" / name).write_bytes(os.fsencode(_EXEC + python + _RUN_PIP))
        (venv / "bin" / name).chmod(0o755)


def _quote_in_launcher(path: str) -> str:
    """A word for sh that is also valid inside Python's triple quotes."""
    escaped = re.sub(r'[\\"]', r"\\\g<0>", path).replace("'", '\'""')
    return '"' + re.sub("[$`]", "\"'\\g<0>'\"", escaped) + '"'
