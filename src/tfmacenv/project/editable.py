"""A user's file that is changed with its comments, layout, encoding and line endings kept."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tfmacenv.errors import InputError
from tfmacenv.files import read_text

# Codecs that read a BOM as a character, so that it is written back as it was.
_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class EditableFile(NamedTuple):
    path: Path
    text: str = ""  # with plain line endings
    data: bytes = b""  # as it is on disk
    bom: bytes = b""
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def read(cls, path: Path, what: str) -> EditableFile:
        """Read the file. One that does not exist is empty. `what` names it in errors."""
        if not path.exists():
            return cls(path)
        read_text(path, what)  # refuses what is too large, binary or half merged
        data = path.read_bytes()
        bom = next((mark for mark in _BY_BOM if data.startswith(mark)), b"")
        encoding = _BY_BOM.get(bom) or json.detect_encoding(data)
        try:
            text = data.removeprefix(bom).decode(encoding, "surrogateescape")
        except UnicodeError as error:
            raise InputError(f"The {what} {path} is not valid {encoding} text.") from error
        newline = "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"
        return cls(path, text.replace(newline, "\n"), data, bom, encoding, newline)

    def toml(self) -> tomlkit.TOMLDocument:
        try:
            return tomlkit.parse(self.text)
        except (TOMLKitError, RecursionError) as error:
            raise InputError(f"{self.path} is not valid TOML: {error}.") from error

    def encode(self, text: str) -> bytes:
        """New text as this file stores it."""
        if text == self.text:
            return self.data
        return self.bom + text.replace("\n", self.newline).encode(self.encoding, "surrogateescape")
