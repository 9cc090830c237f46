"""Planting a user's files in a venv, and finding them again."""

import os
from pathlib import Path

SITE = "lib/python3.12/site-packages"


def plant(venv, paths):
    """Write a file with contents of its own at each path. Returns the contents by path."""
    planted = {path: os.urandom(16).hex().encode() for path in paths}
    for path, content in planted.items():
        Path(venv, path).parent.mkdir(parents=True, exist_ok=True)
        Path(venv, path).write_bytes(content)
    return planted


def found(venv, planted):
    """For each file that is whole in the venv or in a visible folder beside it, that folder."""
    venv = Path(venv).absolute()
    folders = [f for f in venv.parent.iterdir() if f == venv or not f.name.startswith(".")]
    return {
        path: folder.name
        for path, content in planted.items()
        for folder in folders
        if (folder / path).is_file() and (folder / path).read_bytes() == content
    }
