"""Warning that the project's own installer is going to undo a repair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfmacenv.change import Change
from tfmacenv.doctor.context import DoctorContext
from tfmacenv.doctor.locks import constraint_fixes
from tfmacenv.files import short_path
from tfmacenv.findings import Finding
from tfmacenv.project.folder import locks_in
from tfmacenv.project.locked import locked_versions, try_read_lock
from tfmacenv.units import join_names


def undone_by_locks(context: DoctorContext, changes: Sequence[Change]) -> Iterator[Finding]:
    """A warning for each lock beside the environment that holds a version which is replaced."""
    prefix = context.environment.prefix
    moved = [change for change in changes if change.before not in (None, change.after)]
    for path in locks_in(prefix.parent) if prefix and moved else ():
        lock = try_read_lock(path)
        locked = locked_versions(lock, context.target) if lock else {}
        if held := [f"{c.name} {c.before}" for c in moved if locked.get(c.name) == c.before]:
            summary = (
                f"{short_path(path)} still has {join_names(held)}, "
                "so installing from it would undo the repair."
            )
            fixes = constraint_fixes(path.name.lower(), context.matrix)
            yield Finding("lock-undoes-repair", "warning", summary, fix=tuple(fixes))
