"""Parses dyld's symbol tables from bytes: bind opcodes, chained fixups and the export trie."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

# Library ordinals that name no library. -1 is the main executable, and -3 a weak definition.
SELF, FLAT = 0, -2

_NAME_LIMIT = 16384
_IMPORT_COUNT_LIMIT = 50_000  # the plugins import under a thousand symbols

_DONE, _ORDINAL_IMM, _ORDINAL_ULEB, _ORDINAL_SPECIAL, _SYMBOL = 0x00, 0x10, 0x20, 0x30, 0x40
_BINDS = (0x90, 0xA0, 0xB0, 0xC0)
_THREADED = 0xD0
# How many LEB128 numbers follow each of the other opcodes.
_OPERANDS = {0x50: 0, 0x60: 1, 0x70: 1, 0x80: 1, 0x90: 0, 0xA0: 1, 0xB0: 0, 0xC0: 2}
# By imports_format: an entry's layout, the bits of its ordinal, and where its name offset starts.
_CHAINED_FORMATS = {1: ("<I", 8, 9), 2: ("<I4x", 8, 9), 3: ("<Q8x", 16, 32)}
_EXPORT_REEXPORT = 0x08


class MalformedError(Exception):
    """A binary that dyld would refuse. The message says why: "it is truncated"."""


class Import(NamedTuple):
    name: str
    ordinal: int
    weak: bool = False  # may be absent


class Export(NamedTuple):
    """A definition, or with an `ordinal`, a re-export of that library's `name`."""

    name: str
    ordinal: int = SELF


def c_string(data: bytes, position: int) -> tuple[str, int]:
    """Return the NUL-terminated text at a position, and the position after it."""
    end = data.find(b"\0", position, position + _NAME_LIMIT)
    if end < 0:
        raise MalformedError("a name is not terminated")
    # One character per byte, so that any name can be turned back into its bytes.
    return data[position:end].decode("latin-1"), end + 1


def _uleb(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise MalformedError("a number is not terminated")


def bind_imports(data: bytes, lazy: bool) -> Iterator[Import]:
    """Yield the imports in a stream of bind opcodes. A lazy stream has DONE after each."""
    position, name, ordinal, weak = 0, None, SELF, False
    seen: set[Import] = set()
    while position < len(data):
        opcode, immediate = data[position] & 0xF0, data[position] & 0x0F
        position += 1
        if opcode == _DONE:
            if not lazy:
                return
        elif opcode == _ORDINAL_IMM:
            ordinal = immediate
        elif opcode == _ORDINAL_ULEB:
            ordinal, position = _uleb(data, position)
        elif opcode == _ORDINAL_SPECIAL:
            ordinal = immediate - 16 if immediate else SELF
        elif opcode == _SYMBOL:
            weak = bool(immediate & 1)
            name, position = c_string(data, position)
        elif opcode in _OPERANDS or opcode == _THREADED:
            for _ in range(_OPERANDS.get(opcode, 1 if immediate == 0 else 0)):
                position = _uleb(data, position)[1]
        else:
            raise MalformedError(f"it has an unknown bind opcode, {opcode:#x}")
        if opcode in _BINDS:
            if name is None:
                raise MalformedError("it binds a symbol that has no name")
            if (item := Import(name, ordinal, weak)) not in seen:
                seen.add(item)
                _limit_imports(len(seen))
                yield item


def chained_imports(data: bytes) -> Iterator[Import]:
    """Yield the imports of LC_DYLD_CHAINED_FIXUPS. See <mach-o/fixup-chains.h>."""
    if not data:
        return
    if len(data) < 28:
        raise MalformedError("its fixups are truncated")
    version, _, start, names, count, form, compressed = struct.unpack_from("<7I", data)
    if version or compressed or form not in _CHAINED_FORMATS:
        raise MalformedError("its fixups are in an unknown format")
    _limit_imports(count)
    layout, bits, name_shift = _CHAINED_FORMATS[form]
    end = start + count * struct.calcsize(layout)
    if end > len(data):
        raise MalformedError("its imports are truncated")
    for (entry,) in struct.iter_unpack(layout, data[start:end]):
        ordinal = entry & ((1 << bits) - 1)
        if ordinal > (1 << bits) - 16:
            ordinal -= 1 << bits
        name = c_string(data, names + (entry >> name_shift))[0]
        yield Import(name, ordinal, bool(entry >> bits & 1))


def _limit_imports(count: int) -> None:
    if count > _IMPORT_COUNT_LIMIT:
        raise MalformedError(f"it has more than the limit of {_IMPORT_COUNT_LIMIT:,} imports")


def find_export(trie: bytes, name: str) -> Export | None:
    """Look a symbol up in an export trie. Returns None if it is not exported."""
    rest, node = name.encode("latin-1"), 0
    visited: set[int] = set()
    while trie:
        if node in visited or len(visited) > _NAME_LIMIT:
            raise MalformedError("its export trie has a loop")
        visited.add(node)
        size, position = _uleb(trie, node)
        if size and not rest:
            return _export(trie, position, name)
        # Also when the name is used up: the last edge to a symbol can have an empty label.
        edge = _edge(trie, position + size, rest)
        if edge is None:
            break
        rest, node = rest[edge[0] :], edge[1]
    return None


def _edge(trie: bytes, position: int, rest: bytes) -> tuple[int, int] | None:
    """Return the label length and the node of the child whose label `rest` starts with."""
    if position >= len(trie):
        raise MalformedError("its export trie is truncated")
    count, position = trie[position], position + 1
    for _ in range(count):
        end = trie.find(b"\0", position, position + _NAME_LIMIT)
        if end < 0:
            raise MalformedError("its export trie is truncated")
        label = trie[position:end]
        child, position = _uleb(trie, end + 1)
        if rest.startswith(label) and (label or not rest):
            return len(label), child
    return None


def _export(trie: bytes, position: int, name: str) -> Export:
    flags, position = _uleb(trie, position)
    if not flags & _EXPORT_REEXPORT:
        return Export(name)
    ordinal, position = _uleb(trie, position)
    return Export(c_string(trie, position)[0] or name, ordinal)
