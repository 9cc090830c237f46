"""The full pins of each TensorFlow release, for each platform and Python."""

from __future__ import annotations

from packaging.version import Version

from tfmacenv.files import read_generated
from tfmacenv.target import Target, dotted


def twin_distribution(target: Target) -> str:
    """TensorFlow's name on Linux. Only x86_64 has a separate build without CUDA."""
    return "tensorflow-cpu" if target.arch == "x86_64" else "tensorflow"


def load_pins(distribution: str, tensorflow: Version, target: Target) -> dict[str, str] | None:
    """Every package but the plugin, whose own needs are among them. None if there are no pins."""
    assert target.python
    python = dotted(target.python)
    table = read_generated(f"pins/{tensorflow}").get(target.platform, {}).get(distribution)
    if not table or python not in table["pythons"]:
        return None
    # A pin is one version for all of the table's Pythons, or a version for each that needs it.
    pins = {
        name: pin if isinstance(pin, str) else pin.get(python)
        for name, pin in table["pins"].items()
    }
    return {name: version for name, version in pins.items() if version}
