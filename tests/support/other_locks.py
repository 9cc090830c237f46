"""Synthetic locks of other tools, each with these pins."""

import json

from tests.support.readers import write

PYTHON = ">=3.10,<3.13"


def rows(table, pins, more=""):
    return "".join(f'[[{table}]]\nname = "{n}"\nversion = "{v}"\n{more}\n' for n, v in pins.items())


def uv(pins, marker="", key="dependencies"):
    marker = marker and f', marker = "{marker}"'
    needs = ", ".join(f'{{name = "{name}"{marker}}}' for name in pins)
    own = rows("package", {"app": "1"}, f'source = {{virtual = "."}}\n{key} = [{needs}]')
    head = f'version = 1\nrequires-python = "{PYTHON}"\n'
    return write("uv.lock", head + own + rows("package", pins))


def poetry(pins, version="2.1"):
    more = 'optional = false\ngroups = ["main"]' if version == "2.1" else "optional = false"
    metadata = f'[metadata]\nlock-version = "{version}"\npython-versions = "{PYTHON}"\n'
    return write("poetry.lock", rows("package", pins, more) + metadata)


def pylock(pins):
    head = f'lock-version = "1.0"\ncreated-by = "uv"\nrequires-python = "{PYTHON}"\n'
    return write("pylock.toml", head + rows("packages", pins))


def pipfile(pins):
    default = {name: {"version": f"=={version}"} for name, version in pins.items()}
    meta = {"pipfile-spec": 6, "requires": {"python_version": "3.11"}}
    return write("Pipfile.lock", json.dumps({"_meta": meta, "default": default}))
