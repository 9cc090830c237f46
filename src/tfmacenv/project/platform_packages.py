"""Packages for one operating system, which an export made there lists with no marker."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

_ONLY_FOR = {
    "win32": r"""(?x)pywin32|pypiwin32|pywinpty|win-inet-pton|wincertstore|win-unicode-console
        |win32-setctime|pyreadline3?|comtypes|wmi|windows-curses|winrt.*|winshell|pywinauto
        |twisted-iocpsupport|tensorflow-directml.*|torch-directml|onnxruntime-directml""",
    "linux": r"""(?x)nvidia-(?!ml-py).*|(pytorch-)?triton(-rocm)?|tensorrt.*|cupy(-.*)?
        |cuda-(bindings|pathfinder|python|toolkit)|jax-cuda.*|onnxruntime-gpu|secretstorage|jeepney
        |pyinotify|python-apt|systemd-python|dbus-python|evdev""",
}


def platform_marker(name: str) -> str:
    """The marker that keeps a Windows or Linux package off a Mac. Empty for other packages."""
    for platform, pattern in _ONLY_FOR.items():
        if re.fullmatch(pattern, canonicalize_name(name)):
            return f'sys_platform == "{platform}"'
    return ""
