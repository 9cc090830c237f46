"""The true OS, hardware and GPU of this machine. A fact that cannot be read is None."""

from __future__ import annotations

import json
import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from tfmacenv import process
from tfmacenv.errors import InputError, NoFitError
from tfmacenv.target import (
    LAST_INTEL_MACOS,
    Arch,
    Minor,
    PartialTarget,
    Target,
    dotted,
    parse_arch,
    parse_macos,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Gpu:
    model: str
    vendor: str  # "apple", "amd", "intel", "nvidia" or "unknown"


@dataclass(frozen=True)
class Machine:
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
    own_arch = _parsed(parse_arch, platform.machine())
    # Asking for sw_vers as well lets macOS's commands be stood in for, and nothing else.
    if sys.platform != "darwin" and not shutil.which("sw_vers"):
        return Machine(is_mac=False, hardware=own_arch)
    translated = _sysctl("sysctl.proc_translated") == "1"
    macos = _parsed(parse_macos, process.output([system_tool("sw_vers"), "-productVersion"]))
    return Machine(
        is_mac=True,
        hardware="arm64" if translated or _sysctl("hw.optional.arm64") == "1" else own_arch,
        macos=None if macos == (10, 16) else macos,  # 10.16 only says "11 or later"
        translated=translated,
        chip=_sysctl("machdep.cpu.brand_string") or None,
        virtual=_sysctl("kern.hv_vmm_present") == "1",
    )


@cache
def read_gpus() -> tuple[Gpu, ...] | None:
    if not read_machine().is_mac:
        return None
    argv = [system_tool("system_profiler"), "SPDisplaysDataType", "-json"]
    return parse_gpus(process.output(argv, timeout=15) or "")


def parse_gpus(text: str) -> tuple[Gpu, ...] | None:
    """The GPUs in system_profiler's JSON. Its displays, which hold serials, are not read."""
    try:
        gpus = []
        for entry in json.loads(text)["SPDisplaysDataType"]:
            model = str(entry.get("sppci_model") or entry.get("_name") or "unknown")
            gpus.append(Gpu(model, _vendor(f"{entry.get('spdisplays_vendor', '')} {model}")))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return tuple(gpus) or None


def _vendor(text: str) -> str:
    signs = {
        "amd": ("amd", "radeon", "firepro", "0x1002"),
        "nvidia": ("nvidia", "geforce", "0x10de"),
        "intel": ("intel", "0x8086"),
        "apple": ("apple",),
    }
    lower = text.lower()
    return next(
        (name for name, words in signs.items() if any(w in lower for w in words)), "unknown"
    )


def has_metal_gpu() -> bool | None:
    """Whether this Mac has a GPU that the plugin can use: Apple silicon's, or an AMD one."""
    if read_machine().hardware == "arm64":
        return True
    vendors = {gpu.vendor for gpu in read_gpus() or ()}
    if "amd" in vendors:
        return True
    return False if vendors and vendors <= {"intel", "nvidia"} else None


def host_target() -> Target:
    """This machine with a native interpreter, whose version is still open."""
    machine = read_machine()
    if machine.hardware is None or not (machine.is_mac or sys.platform.startswith("linux")):
        raise NoFitError(
            f"tfmacenv builds environments on macOS and Linux, on arm64 and x86_64, and this is "
            f"{platform.system()} on {platform.machine()}.",
            id="not-macos",
            advice=["To ask about a Mac from here, add --macos VERSION."],
        )
    if not machine.is_mac:
        return Target("linux", machine.hardware, machine.hardware)
    return Target("macos", machine.hardware, machine.hardware, None, machine.macos, has_metal_gpu())


def complete_target(flags: PartialTarget) -> Target:
    """The Mac that the flags describe, or else this machine. Refuses one that cannot exist."""
    if flags.describes_a_mac:
        intel_only = flags.macos is not None and flags.macos < (10, 16)
        hardware = flags.hardware or flags.arch or ("x86_64" if intel_only else "arm64")
        target = Target("macos", flags.arch or hardware, hardware, flags.python, flags.macos)
    else:
        host = host_target()
        arch = flags.arch or host.arch
        hardware = host.hardware if host.is_mac else arch
        target = replace(host, arch=arch, hardware=hardware, python=flags.python)
    if (target.hardware, target.arch) == ("x86_64", "arm64"):
        raise InputError("An Intel Mac cannot run an arm64 Python.", id="bad-usage")
    if target.macos and target.hardware == "x86_64" and target.macos[0] > LAST_INTEL_MACOS:
        summary = f"macOS {dotted(target.macos)} does not run on Intel Macs."
        raise InputError(summary, id="bad-usage")
    return target


def _sysctl(name: str) -> str | None:
    return process.output([system_tool("sysctl"), "-n", name])


def _parsed(parse: Callable[[str], T], text: str | None) -> T | None:
    try:
        return parse(text or "")
    except ValueError:
        return None
