"""Writing values as command-line arguments."""

from __future__ import annotations


def as_flags(**values: object) -> list[str]:
    """Write each value that is set. True is a switch, a list repeats, and a tuple is a version."""
    words = []
    for name, value in values.items():
        flag = f"-{name}" if len(name) == 1 else f"--{name.rstrip('_').replace('_', '-')}"
        for item in filter(None, value if isinstance(value, list) else [value]):
            text = ".".join(map(str, item)) if isinstance(item, tuple) else str(item)
            words += [flag] if item is True else [flag, text]
    return words
