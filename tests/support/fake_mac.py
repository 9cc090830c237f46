"""Synthetic stand-ins for macOS's own commands. None of this output was captured on a Mac."""

import json
import os
import shlex

from tfmacenv.host import machine

APPLE_GPU = {"sppci_model": "Apple M2", "spdisplays_vendor": "sppci_vendor_Apple"}
AMD_GPU = {"sppci_model": "AMD Radeon Pro 5500M", "spdisplays_vendor": "sppci_vendor_amd"}
INTEL_GPU = {"sppci_model": "Intel Iris Plus Graphics 655", "spdisplays_vendor": "Intel"}


def script(folder, name, body):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def fake_mac(folder, monkeypatch, hardware="arm64", macos="14.5", rosetta=False, gpus=None):
    """Put the commands in `folder`, first on PATH. Add or replace any with `script`."""
    keys = {"machdep.cpu.brand_string": "Intel(R) Core(TM) i9", "kern.hv_vmm_present": 0}
    if hardware == "arm64":
        keys["machdep.cpu.brand_string"] = "Apple M2"
        keys.update({"hw.optional.arm64": 1, "sysctl.proc_translated": int(rosetta)})
    if gpus is None:
        gpus = [APPLE_GPU] if hardware == "arm64" else [INTEL_GPU, AMD_GPU]
    cases = "".join(f"  {key}) echo {shlex.quote(str(value))};;\n" for key, value in keys.items())
    unknown = """  *) echo "sysctl: unknown oid '$2'" >&2; exit 1;;\n"""
    script(folder, "sysctl", f'case "$2" in\n{cases}{unknown}esac')
    script(folder, "sw_vers", f'[ "$SYSTEM_VERSION_COMPAT" = 0 ] && echo {macos} || echo 10.16')
    profile = shlex.quote(json.dumps({"SPDisplaysDataType": gpus}))
    script(folder, "system_profiler", f"echo {profile}")
    script(folder, "xcode-select", "exit 2")
    script(folder, "arch", 'FAKE_ARCH="${1#-}"; export FAKE_ARCH; shift; exec "$@"')
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    machine.read_machine.cache_clear()
    machine.read_gpus.cache_clear()
    return folder
