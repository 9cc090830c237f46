"""The true OS, hardware and GPU of this machine. A fact that cannot be read is None."""

from __future__ import annotations

import json
import platform
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tfmacenv import process
from tfmacenv.errors import NoFitError
from tfmacenv.target import (
    COMPAT_MACOS,
    Arch,
    Minor,
    PartialTarget,
    Target,
    parse_arch,
    parse_macos,
)


class Gpu(NamedTuple):
    model: str
    vendor: str  # in system_profiler's words, which may be a PCI id


class Machine(NamedTuple):
    is_mac: bool
    hardware: Arch | None
    macos: Minor | None = None
    translated: bool = False  # tfmacenv itself runs under Rosetta
    chip: str | None = None
    virtual: bool = False


def system_tool(name: str) -> str:
    """A macOS command, also where PATH leaves out the system's folders."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/bin") or name


@cache
def read_machine() -> Machine:
    own_arch = macos = None
    with suppress(ValueError):
        own_arch = parse_arch(platform.machine())
    # Any machine with sw_vers counts as a Mac, so that tests need to fake only macOS's commands.
    if sys.platform != "darwin" and not shutil.which("sw_vers"):
        return Machine(is_mac=False, hardware=own_arch)
    translated = _sysctl("sysctl.proc_translated") == "1"
    with suppress(ValueError):
        macos = parse_macos(process.output([system_tool("sw_vers"), "-productVersion"]) or "")
    return Machine(
        is_mac=True,
        hardware="arm64" if translated or _sysctl("hw.optional.arm64") == "1" else own_arch,
        macos=None if macos == COMPAT_MACOS else macos,  # 10.16 only says "11 or later"
        translated=translated,
        chip=_sysctl("machdep.cpu.brand_string") or None,
        virtual=_sysctl("kern.hv_vmm_present") == "1",
    )


@cache
def read_gpus() -> tuple[Gpu, ...]:
    """The GPUs that system_profiler lists, if any. Displays have serials, and are not read."""
    if not read_machine().is_mac:
        return ()
    text = process.output([system_tool("system_profiler"), "SPDisplaysDataType", "-json"], 15)
    try:
        return tuple(map(_gpu, json.loads(text or "")["SPDisplaysDataType"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return ()


def _gpu(entry: dict[str, object]) -> Gpu:
    model = entry.get("sppci_model") or entry.get("_name") or "unknown"
    return Gpu(str(model), str(entry.get("spdisplays_vendor", "")))


def _has_metal_gpu() -> bool | None:
    """Whether this Mac has a GPU that the plugin can use: Apple silicon's, or an AMD one."""
    if read_machine().hardware == "arm64":
        return True
    names = [f"{gpu.vendor} {gpu.model}".lower() for gpu in read_gpus()]
    if any(re.search("amd|radeon|firepro|0x1002", name) for name in names):
        return True
    unusable = all(re.search("nvidia|geforce|0x10de|intel|0x8086", name) for name in names)
    return False if names and unusable else None


def host_target() -> Target:
    """This machine with a native interpreter, whose version is still open."""
    machine = read_machine()
    arch = machine.hardware
    if arch is None or not (machine.is_mac or sys.platform.startswith("linux")):
        raise NoFitError(
            f"tfmacenv builds environments on macOS and Linux, on arm64 and x86_64, and this is "
            f"{platform.system()} on {platform.machine()}.",
            id="not-macos",
            advice=["To ask about a Mac from here, add --macos VERSION."],
        )
    if not machine.is_mac:
        return Target("linux", arch, arch)
    return Target("macos", arch, arch, None, machine.macos, _has_metal_gpu())


def complete_target(flags: PartialTarget) -> Target:
    """The Mac that the flags describe, or else this machine. Refuses one that cannot exist."""
    if flags.describes_a_mac:
        intel_only = flags.macos is not None and flags.macos < COMPAT_MACOS
        hardware = flags.hardware or flags.arch or ("x86_64" if intel_only else "arm64")
        target = Target("macos", flags.arch or hardware, hardware, flags.python, flags.macos)
    else:
        host = host_target()
        arch = flags.arch or host.arch
        hardware = host.hardware if host.is_mac else arch
        target = replace(host, arch=arch, hardware=hardware, python=flags.python)
    target.require_possible()
    return target


def _sysctl(name: str) -> str | None:
    return process.output([system_tool("sysctl"), "-n", name])
