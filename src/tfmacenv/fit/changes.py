"""Changes to the packages of a command on offer."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from tfmacenv.actions import Create, SpecAction, WriteLock
from tfmacenv.findings import Fix
from tfmacenv.installers.failure import NAME
from tfmacenv.project.spec import Spec
from tfmacenv.units import join_names


class Changes(NamedTuple):
    """Packages to build from source, to take at any version, and to leave out."""

    build: tuple[str, ...] = ()
    unpin: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def __or__(self, other: Changes) -> Changes:
        build, unpin, without = (tuple(dict.fromkeys(a + b)) for a, b in zip(self, other))
        return Changes(build, tuple(name for name in unpin if name not in without), without)

    def to_spec(self, spec: Spec) -> Spec:
        return replace(spec, **(Changes(spec.build, spec.unpin, spec.without) | self)._asdict())

    def to_action(self, action: SpecAction) -> SpecAction:
        spec = action.spec
        if spec.requirements_files or spec.project:
            return replace(action, spec=self.to_spec(spec))
        lines = tuple(filter(None, map(self.line, spec.requirements)))
        spec = Changes(self.build).to_spec(replace(spec, requirements=lines))
        if isinstance(action, WriteLock) and not lines and os.path.lexists(action.path):
            action = replace(action, forget=True)  # or the lock would remember the last --with
        return replace(action, spec=spec)

    def to_fix(self, fix: Fix) -> Fix:
        assert isinstance(fix.action, (Create, WriteLock))
        words = {"building {} from source": self.build, "any version of {}": self.unpin}
        words["without {}"] = self.without
        parts = (text.format(join_names(names)) for text, names in words.items() if names)
        label = ", ".join(filter(None, (fix.label, *parts)))
        return Fix(self.to_action(fix.action), label if fix.label else label.capitalize())

    def line(self, line: str) -> str:
        """A --with value with the changes made in place. Empty if it is left out."""
        match = re.fullmatch(rf"(({NAME})\s*(?:\[.*\])?)[^;]*(;.*)?", line.strip())
        name = canonicalize_name(match[2]) if match else ""
        if match and name in self.unpin:
            return match[1].strip() + (match[3] or "")
        return "" if name in self.without else line


def build_question(names: Sequence[str]) -> str:
    return f"Build {join_names(names, len(names))} from source? That runs their own code."
