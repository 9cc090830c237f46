"""Checks that the plugin will load with a TensorFlow, and reports what is missing if not."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfmacenv.findings import Check, CheckResult, Finding
from tfmacenv.linkcheck import dyld
from tfmacenv.linkcheck.dyld import TENSORFLOW, LinkResult, UnloadableError, as_unloadable, plugins
from tfmacenv.linkcheck.macho import architectures
from tfmacenv.linkcheck.trees import Folder, Tree, Wheels
from tfmacenv.target import ARCHES, Arch

CHECK = "plugin-links"
_NO_SYMLINK = "A symlink to the library cannot help: symbols are missing too."


def check_links(site_packages: Path, arch: Arch | None = None) -> CheckResult:
    """Check installed files. `arch` defaults to that of TensorFlow's binary."""
    return _check(Folder(site_packages), arch)


def check_wheels(wheels: Sequence[Path], arch: Arch) -> CheckResult:
    """Check wheels as if they were installed together. Raises InstallError for a broken zip."""
    return _check(Wheels(wheels), arch)


def _check(tree: Tree, arch: Arch | None) -> CheckResult:
    paths = plugins(tree)
    data: dict[str, Any] = {"arch": arch, "plugins": paths}
    data.update(missing_libraries=[], missing_symbols=[])
    if not paths:
        return Check(CHECK, "skipped", "No macOS plugin is installed.", data), []
    if not tree.locate(TENSORFLOW) and not tree.locate("tensorflow/__init__.py"):
        summary = "There is no TensorFlow for the plugin to link to."
        return Check(CHECK, "skipped", summary, data), []
    try:
        arch = data["arch"] = arch or _shared_arch(tree, paths[0])
        loader = dyld.Loader(tree, arch)
        results = [loader.link(tree, path) for path in paths]
    except UnloadableError as error:
        summary = f"{posixpath.basename(error.path)} cannot be loaded."
        return Check(CHECK, "fail", summary, data), [error.finding(arch or "macOS")]
    failed = [result for result in results if result.missing]
    if not failed:
        found = sum(result.found for result in results)
        summary = f"All {found} symbols that the plugin needs from TensorFlow are there."
        return Check(CHECK, "pass", summary, data), []
    libraries = data["missing_libraries"] = [n for r in failed for n in r.missing_libraries]
    symbols = data["missing_symbols"] = [n for r in failed for n in r.missing_symbols]
    counts = [_count(libraries, "library", "libraries"), _count(symbols, "symbol", "symbols")]
    summary = f"The plugin cannot load: TensorFlow lacks {' and '.join(filter(None, counts))}."
    return Check(CHECK, "fail", summary, data), [_mismatch(result) for result in failed]


def _shared_arch(tree: Tree, plugin: str) -> Arch:
    """Return TensorFlow's architecture. If it has several, prefer one that the plugin has."""
    found = []
    for path in (TENSORFLOW, plugin):
        with as_unloadable(path), tree.open(path) as (file, size):
            found.append(architectures(file, size))
    return max(ARCHES, key=lambda arch: [arch in names for names in found])


def _count(names: Sequence[str], one: str, many: str) -> str:
    return f"{len(names)} {one if len(names) == 1 else many}" if names else ""


def _mismatch(result: LinkResult) -> Finding:
    libraries, symbols = result.missing_libraries, result.missing_symbols
    first = f"the library {libraries[0]}" if libraries else f"the symbol {symbols[0]}"
    summary = (
        "The plugin was built for another TensorFlow, so `import tensorflow` will fail: "
        f"{posixpath.basename(result.path)} needs {first}, which this TensorFlow lacks."
    )
    evidence = [f"Library not loaded: {name}" for name in libraries]
    evidence += [f"Symbol not found: {name}" for name in symbols]
    advice = (_NO_SYMLINK,) if libraries and symbols else ()
    return Finding("plugin-abi-mismatch", "error", summary, tuple(evidence), advice=advice)
