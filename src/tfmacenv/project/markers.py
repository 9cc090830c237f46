"""Combining markers, and deciding their conditions on extras and groups."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.utils import canonicalize_name

_VALUE = r"""(?:"[^"]*"|'[^']*'|[\w.]+)"""
_TOKEN = re.compile(rf"[()]|(?:and|or)\b|{_VALUE}\s*(?:[<>=!~]+|not\s+in|in\b)\s*{_VALUE}|\S+")
_OPTIONAL = re.compile(r"\b(extras?|dependency_groups)\b")
_QUOTED = re.compile(r"""["']([^"']*)["']""")
_MAX_DEPTH = 50


class Selection(NamedTuple):
    """The extras and the dependency groups to take, by their normalised names."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


def all_of(*markers: str) -> str:
    """The marker that holds where all of these do. An empty one holds everywhere."""
    parts = list(dict.fromkeys(filter(None, markers)))
    return " and ".join(
        f"({p})" if len(parts) > 1 and re.search(r"\bor\b", p) else p for p in parts
    )


def any_of(markers: Iterable[str]) -> str:
    """The marker that holds where one of these does."""
    parts = list(dict.fromkeys(markers))
    return " or ".join(parts) if all(parts) else ""


def decide(marker: str, selection: Selection | None) -> str | None:
    """Return the marker without its conditions on extras and groups, or None if they fail.

    With no selection they all hold. Raises ValueError if the marker is malformed.
    """
    if not _OPTIONAL.search(marker):
        return marker
    # For each open bracket: the alternatives so far, each a list of conditions.
    stack: list[list[list[str | None]]] = [[[]]]
    for token in _TOKEN.findall(marker):
        if token == "(" and len(stack) < _MAX_DEPTH:
            stack.append([[]])
        elif token == ")" and len(stack) > 1:
            inner = _joined(stack.pop())
            stack[-1][-1].append(inner)
        elif token == "or":
            stack[-1].append([])
        elif token != "and":
            stack[-1][-1].append(_condition(token, selection))
    if len(stack) > 1:
        raise ValueError("a marker has a bracket that is not closed")
    return _joined(stack[0])


def _joined(alternatives: list[list[str | None]]) -> str | None:
    possible = [all_of(*filter(None, terms)) for terms in alternatives if None not in terms]
    return any_of(possible) if possible else None


def _condition(text: str, selection: Selection | None) -> str | None:
    name, rest = _QUOTED.search(text), _QUOTED.sub(" ", text)
    if not (name and (variable := _OPTIONAL.search(rest))):
        return text
    if selection is None:
        return ""
    names = selection.groups if variable[1] == "dependency_groups" else selection.extras
    negated = "!=" in rest or "not" in rest.split()
    return "" if (canonicalize_name(name[1]) in names) != negated else None
