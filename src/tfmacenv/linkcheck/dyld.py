"""Models dyld for two `dlopen` calls: TensorFlow's library, and then the plugin.

TensorFlow opens a plugin with RTLD_NOW, so lazy binds must resolve too. The libraries of macOS
are not on disk, so they are assumed to have every symbol that is asked of them.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple, Union

from tfmacenv.findings import Finding
from tfmacenv.linkcheck.macho import Image, WrongArchitectureError, read_image
from tfmacenv.linkcheck.symbols import FLAT, SELF, Import, MalformedError, find_export
from tfmacenv.linkcheck.trees import Tree
from tfmacenv.target import Arch

PLUGIN_FOLDER = "tensorflow-plugins"
TENSORFLOW = "tensorflow/python/_pywrap_tensorflow_internal.so"

# What a flat lookup finds in any Python process on a Mac: C, Objective-C, C++'s runtime and
# standard library, Apple's frameworks and Python itself.
_SYSTEM_SYMBOL = re.compile(
    r"_+(?:[a-z]|OBJC_|Block_|Unwind_|Py|(?:NS|CF|MTL|MPS|IO)[A-Z])"
    r"|__Z(?:T[VIST]|GV)?(?:N?K?S[tsiod]|N10__cxxabiv1|n[wa]|d[la])"
)


class UnloadableError(Exception):
    """A file that dyld would refuse, whatever its symbols."""

    def __init__(self, path: str, reason: MalformedError | WrongArchitectureError) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def finding(self, wanted: str) -> Finding:
        """The finding for the file, which is damaged or not built for `wanted`."""
        if isinstance(self.reason, WrongArchitectureError):
            summary = f"{self.path} is built for {self.reason}, not for {wanted}, and cannot load."
            return Finding("wrong-architecture-binary", "error", summary)
        return Finding("damaged-binary", "error", f"{self.path} cannot load: {self.reason}.")


@dataclass(eq=False)
class _Loaded:
    path: str
    image: Image
    rpaths: tuple[str, ...]  # its own, then those of the images that led to it
    dependents: list[_Dependent] = field(default_factory=list)


_Dependent = Union[_Loaded, Literal["system", "absent"]]


class LinkResult(NamedTuple):
    """The result of linking a plugin. Missing names are in the order that dyld finds them."""

    path: str
    found: int  # the symbols that TensorFlow supplies
    missing_libraries: tuple[str, ...]
    missing_symbols: tuple[str, ...]

    @property
    def missing(self) -> tuple[str, ...]:
        return self.missing_libraries + self.missing_symbols


def plugins(tree: Tree) -> list[str]:
    """Return the plugins that TensorFlow loads on macOS: each .dylib in the plugin folder."""
    names = tree.listing(PLUGIN_FOLDER)
    return [f"{PLUGIN_FOLDER}/{name}" for name in names if name.endswith(".dylib")]


class Loader:
    """The libraries in a Python process at the moment when TensorFlow loads its plugins."""

    def __init__(self, tree: Tree, arch: Arch) -> None:
        self._arch = arch
        self._images: list[_Loaded] = []
        absent = self._dlopen(tree, TENSORFLOW, self._images, imports=False)
        if absent:
            reason = MalformedError(f"its library {absent[0]} is missing")
            raise UnloadableError(TENSORFLOW, reason)

    def link(self, tree: Tree, path: str) -> LinkResult:
        """Link one plugin against the loaded libraries. The loader does not change."""
        images = list(self._images)
        absent = self._dlopen(tree, path, images, imports=True)
        plugin = images[len(self._images)]
        # Python opened the first image with RTLD_LOCAL. That hides it, not its libraries, from flat
        # lookups. The plugin can always see itself.
        visible = images[1:]
        found, missing = 0, []
        for item in plugin.image.imports:
            providers = _providers(plugin, item, visible)
            if providers is None:
                continue
            if any(_exports(image, item.name) for image in providers):
                found += 1
            elif not (item.ordinal == FLAT and _SYSTEM_SYMBOL.match(item.name)):
                missing.append(item.name)
        return LinkResult(path, found, tuple(absent), tuple(dict.fromkeys(missing)))

    def _dlopen(self, tree: Tree, path: str, images: list[_Loaded], imports: bool) -> list[str]:
        """Add an image and its libraries to `images`. Returns the libraries not found."""
        absent = []
        images.append(self._read(tree, path, (), imports))
        for parent in islice(images, len(images) - 1, None):  # the list grows as libraries load
            for library in parent.image.libraries:
                found = self._load_library(tree, library.name, parent, images)
                if found == "absent" and not library.weak:
                    absent.append(library.name)
                parent.dependents.append(found)
        return list(dict.fromkeys(absent))

    def _load_library(
        self, tree: Tree, name: str, parent: _Loaded, images: list[_Loaded]
    ) -> _Dependent:
        """Find a library of `parent`, and add it to `images` if it is not among them."""
        # An image that is already loaded is found by its install name. Apple's plugin needs this:
        # its only rpath is a build folder that is not shipped.
        for loaded in images:
            if loaded.image.install_name == name:
                return loaded
        if name.startswith(("/", "@executable_path/")):
            return "system"
        if name.startswith("@rpath/"):
            candidates = [posixpath.join(r, name.removeprefix("@rpath/")) for r in parent.rpaths]
        else:
            candidates = [_expand(name, parent.path)]
        path = next(filter(None, map(tree.locate, candidates)), None)
        if path is None:
            return "absent"
        for loaded in images:
            if loaded.path == path:
                return loaded
        images.append(self._read(tree, path, parent.rpaths, imports=False))
        return images[-1]

    def _read(self, tree: Tree, path: str, inherited: tuple[str, ...], imports: bool) -> _Loaded:
        with as_unloadable(path), tree.open(path) as (file, size):
            image = read_image(file, size, self._arch, imports=imports)
        own = (_expand(rpath, path) for rpath in image.rpaths)
        return _Loaded(path, image, (*own, *inherited))


@contextmanager
def as_unloadable(path: str) -> Iterator[None]:
    """Turn an error in reading a binary into an UnloadableError that names `path`."""
    try:
        yield
    except (MalformedError, WrongArchitectureError) as error:
        raise UnloadableError(path, error) from error


def _expand(path: str, parent: str) -> str:
    first, slash, rest = path.partition("/")
    return f"{posixpath.dirname(parent) or '.'}{slash}{rest}" if first == "@loader_path" else path


def _providers(plugin: _Loaded, item: Import, visible: list[_Loaded]) -> list[_Loaded] | None:
    """Return the images that may define a symbol, or None if TensorFlow need not have it."""
    if item.weak or (item.ordinal <= SELF and item.ordinal != FLAT):
        return None
    if item.ordinal == FLAT:
        return visible
    library = plugin.dependents[item.ordinal - 1]
    if isinstance(library, _Loaded):
        return [library]
    if library == "system" or plugin.image.libraries[item.ordinal - 1].weak:
        return None
    # The library is missing. If no other image has the symbol, a symlink would not help either.
    return visible


def _exports(start: _Loaded, symbol: str) -> bool:
    """Whether an image defines a symbol, or re-exports it from one that does."""
    pending: list[tuple[_Dependent, str]] = [(start, symbol)]
    seen = set()
    while pending:
        loaded, name = step = pending.pop()
        if loaded == "system":
            return True
        if not isinstance(loaded, _Loaded) or step in seen:
            continue
        seen.add(step)
        with as_unloadable(loaded.path):
            export = find_export(loaded.image.exports, name)
            if export and export.ordinal > len(loaded.dependents):
                raise MalformedError("it re-exports from a library that it does not list")
        if export is None:
            pairs = zip(loaded.image.libraries, loaded.dependents)
            pending += [(dep, name) for lib, dep in pairs if lib.reexported and dep != "system"]
        elif export.ordinal == SELF:
            return True
        else:
            pending.append((loaded.dependents[export.ordinal - 1], export.name))
    return False
