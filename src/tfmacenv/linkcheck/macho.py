"""Reads a Mach-O file's header and load commands. See <mach-o/loader.h> and <mach-o/fat.h>.

Only the tables that dyld links with are read, and in file order, so a 600 MB library costs little
on disk and one pass inside a zip.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from tfmacenv.linkcheck.symbols import (
    Import,
    MalformedError,
    bind_imports,
    c_string,
    chained_imports,
)
from tfmacenv.target import Arch
from tfmacenv.units import MB

# TensorFlow's largest table is an export trie of some 50 MB.
COMMANDS_LIMIT = 1 * MB
IMPORTS_LIMIT = 16 * MB
EXPORTS_LIMIT = 256 * MB

_THIN_64, _THIN_32 = b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"
_FAT_ENTRY = {b"\xca\xfe\xba\xbe": ">I4xII4x", b"\xca\xfe\xba\xbf": ">I4xQQ8x"}
_MAX_SLICES = 30  # Java classes share the fat magic, and have a version of 45 or more here
_CPUS = {0x0100000C: "arm64", 0x01000007: "x86_64", 7: "i386", 12: "arm", 18: "ppc"}
_FOREIGN = {b"\x7fELF": "Linux", b"MZ": "Windows"}
_HEADER_SIZE = 32

_LC_SEGMENT_64, _LC_ID_DYLIB, _LC_RPATH = 0x19, 0xD, 0x8000001C
_LC_LOAD_WEAK_DYLIB, _LC_REEXPORT_DYLIB = 0x80000018, 0x8000001F
_LC_LOAD_DYLIB, _LC_LOAD_UPWARD_DYLIB = 0xC, 0x80000023
_LC_LIBRARIES = (_LC_LOAD_DYLIB, _LC_LOAD_UPWARD_DYLIB, _LC_LOAD_WEAK_DYLIB, _LC_REEXPORT_DYLIB)
_LC_DYLD_INFO = (0x22, 0x80000022)
_LC_DYLD_EXPORTS_TRIE, _LC_DYLD_CHAINED_FIXUPS = 0x80000033, 0x80000034


class WrongArchitectureError(Exception):
    """A binary lacks the wanted architecture. The message names those that it has."""


class Library(NamedTuple):
    name: str
    weak: bool = False  # may be absent
    reexported: bool = False


class Image(NamedTuple):
    """One architecture of one binary."""

    install_name: str | None
    libraries: tuple[Library, ...]  # a library's ordinal is its place here, from 1
    rpaths: tuple[str, ...]
    exports: bytes  # the export trie
    imports: tuple[Import, ...]


def architectures(file: IO[bytes], size: int) -> tuple[str, ...]:
    """Return a binary's architectures, or "Linux" or "Windows" for a binary of those systems."""
    return tuple(_slices(_Window(file, 0, size)))


def read_image(file: IO[bytes], size: int, arch: Arch, *, imports: bool = False) -> Image:
    """Read the `arch` slice of a file of `size` bytes. Imports are read only on request."""
    try:
        slices = _slices(_Window(file, 0, size))
        if arch not in slices:
            raise WrongArchitectureError(" and ".join(slices))
        return _image(slices[arch], imports)
    except struct.error as error:
        raise MalformedError("a load command is truncated") from error


@dataclass(frozen=True)
class _Window:
    """A range of a file. Reading outside it raises MalformedError."""

    file: IO[bytes]
    start: int
    size: int

    def require(self, offset: int, length: int) -> None:
        if offset + length > self.size:
            raise MalformedError(
                f"it is truncated, with {self.size:,} of at least {offset + length:,} bytes"
            )

    def read(self, offset: int, length: int, limit: int = COMMANDS_LIMIT) -> bytes:
        self.require(offset, length)
        if length > limit:
            raise MalformedError(f"it has a table larger than the limit of {limit // MB} MB")
        self.file.seek(self.start + offset)
        data = self.file.read(length)
        if len(data) < length:
            raise MalformedError("it is truncated")
        return data


def _slices(whole: _Window) -> dict[str, _Window]:
    start = whole.read(0, 8)
    if start[:4] in (_THIN_64, _THIN_32):
        return {_cpu(int.from_bytes(start[4:], "little")): whole}
    for magic, system in _FOREIGN.items():
        if start.startswith(magic):
            return {system: whole}
    entry, count = _FAT_ENTRY.get(start[:4]), int.from_bytes(start[4:], "big")
    if entry is None or not 0 < count <= _MAX_SLICES:
        raise MalformedError("it is not a Mach-O file")
    slices: dict[str, _Window] = {}
    table = whole.read(8, count * struct.calcsize(entry))
    for cpu, offset, size in struct.iter_unpack(entry, table):
        whole.require(offset, size)
        slices.setdefault(_cpu(cpu), _Window(whole.file, offset, size))
    return slices


def _cpu(number: int) -> str:
    return _CPUS.get(number, f"CPU type {number:#x}")


def _image(window: _Window, with_imports: bool) -> Image:
    magic, count, length = struct.unpack("<4s12xII8x", window.read(0, _HEADER_SIZE))
    if magic != _THIN_64:
        raise MalformedError("it is not a 64-bit Mach-O file")
    install_name, libraries, rpaths = None, [], []
    spans: dict[str, tuple[int, int]] = {}
    for kind, command in _commands(window.read(_HEADER_SIZE, length), count):
        if kind == _LC_SEGMENT_64:
            window.require(*struct.unpack_from("<QQ", command, 40))
        elif kind == _LC_ID_DYLIB:
            install_name = _path(command)
        elif kind == _LC_RPATH:
            rpaths.append(_path(command))
        elif kind in _LC_LIBRARIES:
            weak, reexported = kind == _LC_LOAD_WEAK_DYLIB, kind == _LC_REEXPORT_DYLIB
            libraries.append(Library(_path(command), weak, reexported))
        elif kind in _LC_DYLD_INFO:
            # Offset 24 holds the weak-definition binds, which cannot make loading fail.
            for name, offset in (("binds", 16), ("lazy", 32), ("exports", 40)):
                spans[name] = struct.unpack_from("<II", command, offset)
        elif kind == _LC_DYLD_EXPORTS_TRIE:
            spans["exports"] = struct.unpack_from("<II", command, 8)
        elif kind == _LC_DYLD_CHAINED_FIXUPS:
            spans["chained"] = struct.unpack_from("<II", command, 8)
    if not spans:
        raise MalformedError("it has none of the tables that dyld links with")
    tables = {
        name: window.read(*span, EXPORTS_LIMIT if name == "exports" else IMPORTS_LIMIT)
        for name, span in sorted(spans.items(), key=lambda item: item[1])
        if span[1] and (with_imports or name == "exports")
    }
    imports = dict.fromkeys(bind_imports(tables.get("binds", b""), lazy=False))  # an ordered set
    imports |= dict.fromkeys(bind_imports(tables.get("lazy", b""), lazy=True))
    imports |= dict.fromkeys(chained_imports(tables.get("chained", b"")))
    if any(item.ordinal > len(libraries) for item in imports):
        raise MalformedError("it imports from a library that it does not list")
    exports = tables.get("exports", b"")
    return Image(install_name, tuple(libraries), tuple(rpaths), exports, tuple(imports))


def _commands(data: bytes, count: int) -> Iterator[tuple[int, bytes]]:
    position = 0
    for _ in range(count):
        kind, size = struct.unpack_from("<II", data, position)
        if size < 8 or position + size > len(data):
            raise MalformedError("a load command has an impossible size")
        yield kind, data[position : position + size]
        position += size


def _path(command: bytes) -> str:
    return c_string(command, struct.unpack_from("<I", command, 8)[0])[0]
