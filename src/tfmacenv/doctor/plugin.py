"""The plugin's binary: present once, and able to link."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfmacenv.doctor.context import DoctorContext
from tfmacenv.findings import Check, CheckResult, Fix, Shell, skipped
from tfmacenv.linkcheck.check import check_links
from tfmacenv.linkcheck.dyld import plugins
from tfmacenv.linkcheck.macho import WrongArchitectureError, read_image
from tfmacenv.linkcheck.symbols import MalformedError, find_export
from tfmacenv.linkcheck.trees import Folder
from tfmacenv.matrix.judge import CANNOT_LOAD
from tfmacenv.target import ARCHES, Arch, dotted

_EXTRA_PLUGIN = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"


def check_plugin_links(context: DoctorContext) -> CheckResult:
    arch = context.target.arch if context.target.is_mac else None
    check, findings = check_links(context.environment.site_packages, arch)
    for index, found in enumerate(findings):
        fix = context.fixes_for_pair() if found.id == CANNOT_LOAD else context.new_venv(found.id)
        findings[index] = replace(found, fix=fix)
    return check, findings


def check_plugin_once(context: DoctorContext) -> CheckResult:
    """Look for a second plugin wherever TensorFlow looks. It would abort on one."""
    own = context.environment.site_packages
    found = [path for folder in (own, *_other_sites(context)) for path in _device_plugins(folder)]
    extra = None if context.elsewhere else os.environ.get(_EXTRA_PLUGIN)
    if not found:
        return skipped("plugin-once", "No macOS plugin is installed.")
    if len(found) == 1 and not (extra and os.path.exists(extra)):
        return Check("plugin-once", "pass", "TensorFlow will find one plugin."), []
    keep = min(found, key=lambda p: (p.parents[1] != own, p.name != "libmetal_plugin.dylib"))
    # A second path to the same file must not be removed: that would remove the first.
    copies = [p for p in found if p.parent.resolve() / p.name != keep.parent.resolve() / keep.name]
    fixes = [Fix.of("mv", p, f"{p}.disabled", label="Set this one aside") for p in copies]
    fixes += [Fix(Shell(f"unset {_EXTRA_PLUGIN}"), "Stop naming it")] if extra else []
    summary = (
        'TensorFlow will find the plugin more than once, and abort with "platform is already '
        'registered".'
    )
    evidence = (*map(str, found), *([f"{_EXTRA_PLUGIN}={extra}"] if extra else []))
    finding = context.fault("plugin-registered-twice", summary, *evidence, fix=fixes)
    return Check("plugin-once", "fail", "TensorFlow will find it more than once."), [finding]


def _device_plugins(site_packages: Path) -> Iterator[Path]:
    """The plugins that register a device, unlike a helper library that lies beside one."""
    tree = Folder(site_packages)
    for path in plugins(tree):
        if "/libmetal_plugin" in path or any(_registers(tree, path, arch) for arch in ARCHES):
            yield site_packages / path


def _registers(tree: Folder, path: str, arch: Arch) -> bool:
    with suppress(MalformedError, WrongArchitectureError), tree.open(path) as (file, size):
        return bool(find_export(read_image(file, size, arch).exports, "_SE_InitPlugin"))
    return False


def _other_sites(context: DoctorContext) -> list[Path]:
    """The other folders that TensorFlow looks in. To it, two paths to one folder are two."""
    environment = context.environment
    own, prefix = environment.site_packages, environment.prefix
    entries = [] if context.elsewhere else os.environ.get("PYTHONPATH", "").split(os.pathsep)
    for file in sorted(own.glob("*.pth")):
        if file.is_file():
            lines = file.read_text("utf-8-sig", errors="replace").splitlines()
            entries += [str(own / line.strip()) for line in lines if _is_path(line)]
    folders = [entry for entry in entries if "site-packages" in os.path.abspath(entry or os.sep)]
    settings = environment.venv_settings
    isolated = settings and settings.get("include-system-site-packages", "").lower() != "true"
    if prefix and not isolated and not context.elsewhere and context.target.python:
        version = dotted(context.target.python)
        base = Path(settings["home"]).parent if "home" in settings else prefix
        folders.append(str(base / f"lib/python{version}/site-packages"))
        framework = ".framework/" in os.path.realpath(environment.python or base)
        user = (
            f"Library/Python/{version}/lib/python" if framework else f".local/lib/python{version}"
        )
        folders.append(os.path.expanduser(f"~/{user}/site-packages"))
    spellings = dict.fromkeys(map(os.path.abspath, folders))
    return [Path(f) for f in spellings if f not in (os.path.abspath(own), os.path.realpath(own))]


def _is_path(line: str) -> bool:
    return bool(line.strip()) and "\0" not in line and not line.startswith(("#", "import"))
