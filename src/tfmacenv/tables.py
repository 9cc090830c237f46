"""Typed reading of TOML tables, with errors that name the bad key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError

T = TypeVar("T")

MAX_ITEMS = 10_000


def did_you_mean(word: str, known: Iterable[str]) -> str:
    import difflib

    choices = sorted(known)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def one_of(known: Iterable[str]) -> Callable[[str], str]:
    """A parser for one of these words, in any letter case."""
    spellings = {canonicalize_name(word): word for word in known}

    def parse(text: str) -> str:
        if (name := canonicalize_name(text)) not in spellings:
            raise ValueError(f"{text!r} is not known. {did_you_mean(name, spellings.values())}")
        return spellings[name]

    return parse


def parse_name(text: str) -> str:
    """A package's name, normalised."""
    try:
        return canonicalize_name(text.strip(), validate=True)
    except ValueError:
        raise ValueError(f"{text!r} is not a package's name") from None


class Table:
    """One table of a file. Keys match in any letter case, and `_` reads as `-`.

    A `parse` function turns stripped text into a value, and raises ValueError with the reason.
    """

    def __init__(self, data: object, source: str, path: str = "", id: str = "bad-input") -> None:
        self._source, self._path, self._id = source, path, id
        if not isinstance(data, Mapping):
            self.fail("", "must be a table")
        self._data: dict[str, Any] = {}
        for key, value in data.items():
            name = key.strip().lower().replace("_", "-")
            if name in self._data:
                self.fail(name, "is given twice")
            self._data[name] = value

    def __contains__(self, key: str) -> bool:
        return key in self._data

    def fail(self, key: str, problem: str) -> NoReturn:
        end = "" if problem.endswith((".", "?")) else "."
        raise InputError(f"{self._source}: {self._name(key)} {problem}{end}", id=self._id)

    def allow(self, *keys: str) -> None:
        """Refuse any other key: a misspelt one must not be ignored."""
        for key in self._data:
            if key not in keys:
                self.fail(key, f"is not a known key. {did_you_mean(key, keys)}")

    def schema(self, newest: int) -> int:
        """The format version, 1 if the file gives none."""
        version = self._data.get("schema", 1)
        if type(version) is not int or version < 1:
            self.fail("schema", "must be a whole number, 1 or more")
        if version > newest:
            raise InputError(
                f"{self._source} is in a newer format (schema {version}) than this tfmacenv "
                f"reads (up to {newest}). Upgrade tfmacenv.",
                id="format-too-new",
            )
        return version

    def flag(self, key: str) -> bool:
        value = self._data.get(key, False)
        if not isinstance(value, bool):
            self.fail(key, "must be true or false")
        return value

    def value(self, key: str, parse: Callable[[str], T]) -> T:
        if key not in self._data:
            self.fail(key, "is missing")
        return self._parse(key, self._data[key], parse)

    def optional(self, key: str, parse: Callable[[str], T]) -> T | None:
        return self.value(key, parse) if key in self._data else None

    def text(self, key: str, default: str | None = None) -> str:
        return default if default is not None and key not in self else self.value(key, str)

    def values(self, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        """A list, empty if absent. One value alone counts as a list of one."""
        found = self._data.get(key, [])
        if not isinstance(found, list):
            return (self._parse(key, found, parse),)
        if len(found) > MAX_ITEMS:
            self.fail(key, f"has more than the limit of {MAX_ITEMS:,} items")
        return tuple(self._parse(f"{key}[{i}]", item, parse) for i, item in enumerate(found))

    def table(self, key: str) -> Table:
        return self._child(self._data.get(key, {}), key)

    def tables(self, key: str) -> list[Table]:
        """An array of tables, `[[key]]`."""
        found = self._data.get(key, [])
        if not isinstance(found, list):
            self.fail(key, f"must be an array of tables: write [[{key}]]")
        return [self._child(item, f"{key}[{i}]") for i, item in enumerate(found)]

    def named_tables(self, key: str) -> dict[str, Table]:
        """The tables `[key.NAME]`, by name."""
        parent = self.table(key)
        return {name: parent.table(name) for name in parent._data}

    def _child(self, data: object, key: str) -> Table:
        return Table(data, self._source, self._name(key), self._id)

    def _name(self, key: str) -> str:
        return ".".join(part for part in (self._path, key) if part)

    def _parse(self, key: str, value: object, parse: Callable[[str], T]) -> T:
        if isinstance(value, float):
            self.fail(key, "must be in quotes: as a number, 3.10 reads as 3.1")
        if isinstance(value, bool) or not isinstance(value, (str, int)):
            self.fail(key, "must be text in quotes")
        if "\0" in str(value):  # no path or argument can hold one
            self.fail(key, "has a null character")
        try:
            return parse(str(value).strip())
        except ValueError as error:
            self.fail(key, f"is wrong: {str(error).splitlines()[0]}")
