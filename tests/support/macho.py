"""Synthetic Mach-O files: only the header, load commands and tables that dyld links with."""

import os
import struct

from tfmacenv.linkcheck.dyld import TENSORFLOW

FLAT = -2
PLUGIN = "tensorflow-plugins/libmetal_plugin.dylib"
PYWRAP = "@rpath/_pywrap_tensorflow_internal.so"
FRAMEWORK = "tensorflow/libtensorflow_framework.2.dylib"
CPUS = {"arm64": 0x0100000C, "x86_64": 0x01000007}
LOAD, WEAK, REEXPORT = 0xC, 0x80000018, 0x8000001F


def trie(exports):
    """`exports` maps a name to None, or for a re-export to (ordinal, other name or "")."""

    def node(names, start):
        # As ld does, reach a name that is a prefix of another through an empty label.
        if list(names) == [b""]:
            target = names[b""]
            info = b"\0\0" if target is None else bytes([8, target[0]]) + target[1].encode() + b"\0"
            return bytes([len(info)]) + info + b"\0"
        groups = {}
        for name in sorted(names, reverse=True):
            groups.setdefault(name[:1], []).append(name)
        labels = {os.path.commonprefix(group): group for group in groups.values()}  # noqa: RUF071
        head, body = bytes([0, len(labels)]), b""
        start += 2 + sum(len(label) + 4 for label in labels)
        for label, group in labels.items():
            at = start + len(body)
            head += label + bytes([0, at & 127 | 128, at >> 7 & 127 | 128, at >> 14])
            body += node({name[len(label) :]: names[name] for name in group}, at)
        return head + body

    return node({name.encode(): target for name, target in exports.items()}, 0)


def _opcodes(imports, after=b""):
    data = b""
    for name, ordinal, *weak in imports:
        data += bytes([0x10 | ordinal if ordinal > 0 else 0x30 | ordinal & 15, 0x40 | len(weak)])
        data += name.encode() + b"\0\x51\x72\x88\x01\x90" + after
    return data


def _chained(imports, form):
    entries, names = b"", b""
    for name, ordinal, *weak in imports:
        if form == 3:
            entries += struct.pack("<QQ", ordinal & 0xFFFF | len(weak) << 16 | len(names) << 32, 0)
        else:
            entry = ordinal & 0xFF | len(weak) << 8 | len(names) << 9
            entries += struct.pack("<I", entry) + bytes(4 * (form - 1))
        names += name.encode() + b"\0"
    return struct.pack("<7I", 0, 0, 28, 28 + len(entries), len(imports), form, 0) + entries + names


def _named(kind, name, size):
    text = name.encode() + bytes(8 - len(name) % 8)
    return struct.pack("<III", kind, size + len(text), size).ljust(size, b"\0") + text


def macho(arch="arm64", name="", libraries=(), rpaths=(), exports=(), imports=(), style=1):
    """An import is (name, ordinal) or (name, ordinal, "weak"). A library is a name or (name, kind).

    `style` is a chained-fixups format, 1 to 3, or the opcode stream: "bind", "lazy" or "weak".
    """
    commands = [_named(0xD, name, 24)] if name else []
    for library in libraries:
        path, kind = (library, LOAD) if isinstance(library, str) else library
        commands.append(_named(kind, path, 24))
    commands += [_named(0x8000001C, rpath, 12) for rpath in rpaths]
    symbols = trie(exports if isinstance(exports, dict) else dict.fromkeys(exports))
    start = 32 + sum(map(len, commands)) + 72 + (32 if style in (1, 2, 3) else 48)
    if style in (1, 2, 3):
        binds = _chained(imports, style)
        commands.append(struct.pack("<4I", 0x80000034, 16, start, len(binds)))
        commands.append(struct.pack("<4I", 0x80000033, 16, start + len(binds), len(symbols)))
    else:
        binds = _opcodes(imports, b"\0" if style == "lazy" else b"") + b"\0"
        spans = [0] * 8 + [start + len(binds), len(symbols)]
        at = {"bind": 2, "weak": 4, "lazy": 6}[style]
        spans[at : at + 2] = start, len(binds)
        commands.append(struct.pack("<12I", 0x80000022, 48, *spans))
    tables = binds + symbols
    commands.append(struct.pack("<II16s16xQQ16x", 0x19, 72, b"__LINKEDIT", start, len(tables)))
    body = b"".join(commands)
    header = struct.pack("<8I", 0xFEEDFACF, CPUS[arch], 0, 6, len(commands), len(body), 0x80, 0)
    return header + body + tables


def universal(**slices):
    head, body = struct.pack(">II", 0xCAFEBABE, len(slices)), b""
    for arch, data in slices.items():
        head += struct.pack(">5I", CPUS[arch], 0, 8 + 20 * len(slices) + len(body), len(data), 0)
        body += data
    return head + body


def tensorflow_files(arch="arm64", symbols=("_TF_Dim", "_TF_DimSize", "_TF_New"), name=PYWRAP):
    """TensorFlow in small: its module re-exports `_TF_New` from the framework's `symbols`."""
    framework = "@rpath/libtensorflow_framework.2.dylib"
    return {
        "tensorflow/__init__.py": b"",
        FRAMEWORK: macho(arch, framework, exports=symbols),
        TENSORFLOW: macho(
            arch,
            name,
            [framework, "/usr/lib/libc++.1.dylib"],
            ["@loader_path/absent", "@loader_path/.."],
            {"_TF_New": (1, ""), "_TF_Alias": (1, "_TF_Dim"), "_TF_Own": None},
        ),
    }


def plugin_files(arch="arm64", imports=(("_TF_Dim", FLAT), ("_TF_New", 1)), **details):
    libraries = details.pop("libraries", [PYWRAP, "/usr/lib/libSystem.B.dylib"])
    details.setdefault("rpaths", ["@loader_path/../_solib_darwin"])
    details.setdefault("exports", ["_SE_InitPlugin"])
    return {PLUGIN: macho(arch, "libmetal_plugin.dylib", libraries, imports=imports, **details)}


def write_files(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder
