"""Keeping `pip install` and `uv pip install` from moving a venv's pair, or breaking its limits."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

from tfmacenv.environments.environment import PROTECT_MODULE, PROTECT_PTH, Environment
from tfmacenv.environments.record import Record
from tfmacenv.files import write_atomic
from tfmacenv.matrix.limits import merged, pair_limits, tied_limits, upper_limits
from tfmacenv.matrix.model import Matrix
from tfmacenv.probes import pip_hook
from tfmacenv.target import Arch

_HEADER = (
    "# Written by tfmacenv. pip and uv keep to these limits, so that TensorFlow keeps working.\n"
    "# To lift them: tfmacenv repair --no-protect\n"
)
_PTH = (
    "# Written by tfmacenv. To undo: tfmacenv repair --no-protect\n"
    f'import sys; "install" in getattr(sys, "argv", ()) and __import__("{PROTECT_MODULE}").arm()\n'
)
_MARK = "  # tfmacenv"
# For each script: the line that starts `deactivate`, what to do there, and what to do at the end.
# uv splits the variable at spaces, so the file is named by its URL.
_SCRIPTS = {
    "activate": (
        r"deactivate *\(\) *\{",
        'if [ -n "${_OLD_UV_CONSTRAINT+_}" ]; then UV_CONSTRAINT="$_OLD_UV_CONSTRAINT"; '
        '[ -n "$UV_CONSTRAINT" ] || unset UV_CONSTRAINT; unset _OLD_UV_CONSTRAINT; fi',
        '_OLD_UV_CONSTRAINT="${UV_CONSTRAINT-}"; '
        'export UV_CONSTRAINT="${UV_CONSTRAINT:+$UV_CONSTRAINT }<url>"',
    ),
    "activate.fish": (
        r"function deactivate\b.*",
        'if set -q _OLD_UV_CONSTRAINT; set -gx UV_CONSTRAINT "$_OLD_UV_CONSTRAINT"; '
        'test -n "$UV_CONSTRAINT"; or set -e UV_CONSTRAINT; set -e _OLD_UV_CONSTRAINT; end',
        'set -g _OLD_UV_CONSTRAINT "$UV_CONSTRAINT"; '
        'set -gx UV_CONSTRAINT (string trim -- "$UV_CONSTRAINT <url>")',
    ),
}


def wants_protection(record: Record | None) -> bool:
    """Whether the venv is ours, is for a stack with the plugin, and protection is not off."""
    return record is not None and record.protect and record.plugin is not None


def is_protected(environment: Environment) -> bool:
    return all(path.is_file() for path in protection_files(environment)[:3])


def protection_files(environment: Environment) -> list[Path]:
    """Every file that `protect` may write."""
    prefix, site = environment.prefix, environment.site_packages
    assert prefix
    own = [prefix / pip_hook.CONSTRAINTS, site / f"{PROTECT_MODULE}.py", site / PROTECT_PTH]
    return [*own, *(prefix / "bin" / name for name in _SCRIPTS)]


def protect(environment: Environment, record: Record, matrix: Matrix, arch: Arch) -> None:
    """Bring the protection in line with the record and with the pair that is installed."""
    constraints, module, pth, *scripts = protection_files(environment)
    on = wants_protection(record)
    lines = "".join(f"{line}\n" for line in _limits(environment, matrix, arch)) if on else ""
    # Even if it is empty, since a shell that is already active names it, and uv would stop.
    _update(constraints, (_HEADER + lines).encode() if on else b"")
    if on:
        _update(module, Path(pip_hook.__file__).read_bytes())
        _update(pth, _PTH.encode())
    else:
        pth.unlink(missing_ok=True)
        module.unlink(missing_ok=True)
    for script in filter(os.path.isfile, scripts):
        _edit_script(script, Path(os.path.realpath(constraints)).as_uri() if on else None)


def _limits(environment: Environment, matrix: Matrix, arch: Arch) -> list[Requirement]:
    pair, dist, versions = environment.pair, environment.tensorflow_dist, environment.versions()
    if not (pair and dist):
        return []
    others = [*upper_limits(dist.requirements), *tied_limits(matrix, pair, arch)]
    # The user may have overruled one, and pip would then refuse to install anything beside it.
    met = (
        x for x in others if x.name not in versions or x.specifier.contains(versions[x.name], True)
    )
    return merged([*pair_limits(matrix, pair, arch), *met])


def _edit_script(script: Path, url: str | None) -> None:
    start, restore, export = _SCRIPTS[script.name]
    before = script.stat()
    text = re.sub(f"(?m)^.*{_MARK}\n", "", os.fsdecode(script.read_bytes()))
    if url and (found := re.search(f"(?m)^{start}\n", text)):
        head, tail = text[: found.end()], text[found.end() :].removesuffix("\n")
        text = f"{head}    {restore}{_MARK}\n{tail}\n{export.replace('<url>', url)}{_MARK}\n"
    _update(script, os.fsencode(text))
    with suppress(OSError):  # a newer script counts as one that the user has edited
        os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))


def _update(path: Path, data: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == data):
        write_atomic(path, data)
