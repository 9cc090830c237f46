"""Tables of other tools' files, whose keys are often the names of packages."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import cast

from tfmacenv.errors import InputError
from tfmacenv.files import parse_toml
from tfmacenv.tables import MAX_ITEMS, Table


class Document(Table):
    """A Table whose keys can be listed, and whose values may have several shapes."""

    def __iter__(self) -> Iterator[str]:
        if len(self._data) > MAX_ITEMS:
            self.fail("", f"has more than the limit of {MAX_ITEMS:,} keys")
        return iter(self._data)

    def is_table(self, key: str) -> bool:
        return isinstance(self._data.get(key), Mapping)

    def table(self, key: str) -> Document:
        return cast(Document, super().table(key))

    def entries(self, key: str, text_key: str = "") -> list[Document]:
        """Read one table or a list of them. Text in place of a table stands for its `text_key`."""
        found = self._data.get(key, [])
        items = found if isinstance(found, list) else [found]
        if len(items) > MAX_ITEMS:
            self.fail(key, f"has more than the limit of {MAX_ITEMS:,} items")
        children = []
        for index, item in enumerate(items):
            name = f"{key}[{index}]" if items is found else key
            if text_key and not isinstance(item, Mapping):
                item = {text_key: self._parse(name, item, str)}
            children.append(self._child(item, name))
        return children

    def _child(self, data: object, key: str) -> Document:
        return Document(data, self._source, self._name(key))


def toml_document(path: Path, text: str) -> Document:
    # Text copied from a web page has no-break spaces, which TOML refuses and nobody can see.
    return Document(parse_toml(text.replace("\u00a0", " "), str(path)), str(path))


def json_document(path: Path, text: str) -> Document:
    def without_nulls(table: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in table.items() if value is not None}

    try:
        data = json.loads(text.replace("\u00a0", " "), object_hook=without_nulls)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold a JSON object.")
    return Document(data, str(path))
