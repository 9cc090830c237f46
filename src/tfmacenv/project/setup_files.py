"""setup.cfg, and what can be told of a setup.py without running it."""

from __future__ import annotations

import configparser
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tfmacenv.errors import InputError
from tfmacenv.project.declared import Declared, Dependency, parse_lines, parse_pythons
from tfmacenv.project.document import Document
from tfmacenv.project.entries import Entries
from tfmacenv.project.pyproject import read_listed
from tfmacenv.project.requirements import logical_lines

_UNNAMED = "this-project"
_OTHER_KEY = re.compile(r"%\(([\w.-]+)\)s")
_CALLS_SETUP = re.compile(r"(?<!def )\bsetup\s*\(")
_PYTHON_REQUIRES = re.compile(r"""(?m)^[^#\n]*\bpython_requires\s*=\s*(["'])([^"'\n]*)\1\s*[,)]""")
# On one line, setuptools takes a semicolon to separate requirements. People also mean a marker.
_SEPARATOR = re.compile(r";(?![\s(]*(?:python|sys|os|platform|implementation)[_.]\w+\s*[<>=!~in])")


def read_setup_cfg(path: Path, text: str, entries: Entries) -> Declared:
    document = _parse(path, text)
    options, extras = document.table("options"), document.table("options.extras-require")
    name = document.table("metadata").text("name", "") or _UNNAMED
    declared = Declared(path, canonicalize_name(name))

    def listed(table: Document, key: str) -> list[Dependency]:
        value = table.text(key, "")
        # `%(other)s` stands for another extra.
        value = _OTHER_KEY.sub(lambda other: f"{declared.name}[{other[1]}]", value)
        if value.startswith("file:"):
            names = tuple(filter(None, map(str.strip, re.split("[,\n]", value[len("file:") :]))))
            return read_listed(path, names, entries)
        value = value if "\n" in value else _SEPARATOR.sub("\n", value)
        return parse_lines(line for _, line in logical_lines(value))

    declared.main = listed(options, "install-requires")
    declared.requires_python += filter(None, [options.optional("python-requires", parse_pythons)])
    for name in extras:
        declared.add_extra(name, partial(listed, extras, name))
    return declared


def _parse(path: Path, text: str) -> Document:
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    try:
        parser.read_string(text.replace("\u00a0", " "))
    except configparser.ParsingError as error:
        line = getattr(error, "lineno", None) or error.errors[0][0]
        raise InputError(
            f"{path} is not a valid setup.cfg: line {line} is not a [section], a `key = value` "
            "under one, or an indented value."
        ) from None
    wanted = (name for name in parser if re.match(r"(?i)\s*(options|metadata)", name))
    return Document({name: dict(parser[name]) for name in wanted}, str(path))


def builds_a_package(script: str) -> bool:
    """Whether a setup.py calls setup(). Some projects give that name to their own installer."""
    return bool(_CALLS_SETUP.search(script))


def script_pythons(script: str) -> list[SpecifierSet]:
    """The `python_requires` of a setup.py, if it is written out there."""
    with suppress(InvalidSpecifier):
        if "python_requires" in script and (match := _PYTHON_REQUIRES.search(script)):
            return [parse_pythons(match[2])]
    return []
