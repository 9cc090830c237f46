"""Gives `pip install` the limits that keep this venv's TensorFlow working.

Installed by tfmacenv, and started by tfmacenv-protect.pth. It adds a --constraint to pip's
arguments. pip's own settings would replace the user's constraints, and split a path at spaces.
"""

import os
import re
import sys

CONSTRAINTS = "tfmacenv-constraints.txt"
_COMMANDS = "cache config download hash help index install lock search show uninstall wheel"
_RUNNER = "__pip-runner__.py"  # how another pip's --python starts this Python
_ELSEWHERE = r"-t.*|--(target|prefix|root)(=.*)?"  # also how pip installs a build's own tools


class _Finder:
    """Waits for `python -m pip`, which is not yet known when Python starts. It finds nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pip.__main__" and sys.argv[0] == "-m":
            _constrain()


def _constrain() -> None:
    words, path = sys.argv, os.path.join(sys.prefix, CONSTRAINTS)
    command = next((word for word in words[1:] if word in _COMMANDS.split()), None)
    others = _ELSEWHERE if words[0].endswith(_RUNNER) else f"{_ELSEWHERE}|--python(=.*)?"
    here = not any(re.fullmatch(others, word) for word in words[1:])
    option = f"--constraint={path}"
    if command == "install" and here and option not in words and os.path.isfile(path):
        words.insert(words.index("install", 1) + 1, option)


def arm() -> None:
    program = os.path.basename(sys.argv[0])
    if program == "-m":
        sys.meta_path.insert(0, _Finder())
    elif program == _RUNNER or re.fullmatch(r"pip[\d.-]*", program):
        _constrain()
