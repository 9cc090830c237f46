"""What the user asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from packaging.requirements import Requirement

DEFAULT_PROFILE = "stable"


@dataclass(frozen=True)
class Request:
    """None means that the flag was not given. Versions are as `parse_wanted` gives them."""

    profile: str | None = None
    tensorflow: str | None = None
    metal: str | None = None
    requirements: tuple[Requirement, ...] = ()  # may hold TensorFlow lines, and markers
    constraints: tuple[Requirement, ...] = ()
    build: tuple[str, ...] = ()  # packages that may be built from source
    # A suggested command is `command`, the stack's flags, then `carry` (--with, -r and the like).
    command: tuple[str, ...] = ("tfmacenv", "create")
    carry: tuple[str, ...] = ()

    def without_extras(self) -> Request:
        flags = {i for i, word in enumerate(self.carry) if word in ("--with", "-r")}
        kept = (word for i, word in enumerate(self.carry) if not {i, i - 1} & flags)
        return replace(self, requirements=(), constraints=(), carry=tuple(kept))

    def argv(self, *more: str) -> tuple[str, ...]:
        """The command line that makes this request."""
        flags = {"--profile": self.profile, "--tensorflow": self.tensorflow, "--metal": self.metal}
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        builds = [word for name in self.build for word in ("--build", name)]
        return (*self.command, *words, *more, *builds, *self.carry)
