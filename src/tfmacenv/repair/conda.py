"""The part of a repair that is conda's to make."""

from __future__ import annotations

from collections.abc import Sequence

from tfmacenv.change import Change
from tfmacenv.environments.conda import conda_fix
from tfmacenv.environments.packages import InstalledPackages
from tfmacenv.findings import Finding, Fix
from tfmacenv.units import join_names


def conda_finding(packages: InstalledPackages, changes: Sequence[Change], again: Fix) -> Finding:
    """The error with the conda commands for these changes, and then the command to run again."""
    prefix, names = packages.environment.prefix, packages.conda
    assert prefix
    gone = [names[change.name] for change in changes if change.after is None]
    same = [f"{names[c.name]}={c.after}" for c in changes if c.after == c.before]
    # conda may lack a patch that the index has, and a limit is nearly always on the minor.
    moved = [
        f"{names[c.name]}={'.'.join(c.after.split('.')[:2])}"
        for c in changes
        if c.after and c.after != c.before
    ]
    commands = (("remove", gone), ("install", moved), ("install --force-reinstall", same))
    fixes = [conda_fix(prefix, *verb.split(), *words) for verb, words in commands if words]
    listed = join_names([change.name for change in changes])
    summary = (
        f"conda installed {listed}, so it is for conda to change {'them' if changes[1:] else 'it'}."
    )
    return Finding("conda-package", "error", summary, fix=(*fixes, again))
