"""conda's environment.yml and `conda list --export`, as requirements for an index."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tfmacenv.errors import InputError
from tfmacenv.project.conda_names import RENAMED, is_conda_only, is_native
from tfmacenv.project.entries import MAX_LENGTH, MAX_LINES, Entries, bad_requirement, plain, quoted
from tfmacenv.project.platform_packages import platform_marker
from tfmacenv.project.requirements import logical_lines, read_lines

MAX_YAML = 256 * 1024  # it is slow to parse, and a full export is a tenth of this

_NO_EQUIVALENT = "These versions have no equivalent outside conda, so any version may be chosen."
_SELECTORS = {
    "osx": 'sys_platform == "darwin"',
    "linux": 'sys_platform == "linux"',
    "unix": 'sys_platform != "win32"',
    "win": 'sys_platform == "win32"',
}
_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)\s*(.*)")
_BUILD = re.compile(r"(.*?[\w*])(?:=|\s+)([\w*.+]+)")


def is_environment(path: Path, text: str) -> bool:
    named = path.suffix.lower() in (".yml", ".yaml")
    return named or re.search(r"(?m)^dependencies\s*:", text) is not None


def is_export(text: str) -> bool:
    return "conda create --name <env> --file" in text[:500]


def read_export(path: Path, text: str, entries: Entries) -> None:
    if "\n@EXPLICIT" in text:
        raise InputError(
            f"{path} lists conda's own downloads. Give the file from `conda env export`."
        )
    for number, line in logical_lines(text):
        _add(line, f"{path}, line {number}", entries)


def read_environment(path: Path, text: str, entries: Entries) -> None:
    for key, where, item in _dependencies(path, text):
        selector = re.fullmatch(r"sel\((\w+)\)", key)
        if key == "pip":
            before = len(entries.requirements)
            read_lines(entries, [(where, plain(item))], (path.parent,))
            for line in entries.requirements[before:]:
                if not line.marker and (marker := _only_elsewhere(line.name, entries)):
                    line.marker = Marker(marker)
        elif not key or (selector and selector[1] in _SELECTORS):
            _add(item, where, entries, _SELECTORS[selector[1]] if selector else "")
        else:
            raise InputError(f"{where}: `{key}:` is not a dependency; only `pip:` takes a list.")


def _dependencies(path: Path, text: str) -> Iterator[tuple[str, str, str]]:
    """Each entry, with the key it stands under and its place."""
    import yaml

    def where(node: yaml.Node) -> str:
        return f"{path}, line {node.start_mark.line + 1}"

    def name(key: yaml.Node) -> str:
        # A key that is no scalar may be a few aliases that stand for billions of items.
        if not isinstance(key, yaml.ScalarNode) or len(key.value) > MAX_LENGTH:
            raise InputError(f"{where(key)}: a key must be a short name, such as `dependencies:`.")
        return str(key.value).strip().lower()

    document = _compose(path, text)
    pairs = document.value if isinstance(document, yaml.MappingNode) else []
    lists = [value for key, value in pairs if name(key) == "dependencies"]
    if len(lists) != 1 or not isinstance(lists[0], yaml.SequenceNode):
        raise InputError(f"{path} is not a conda environment: it needs one `dependencies:` list.")
    visits = 0  # a short alias may stand for a long list, so the file's size is no limit
    for node in lists[0].value:
        for key, group in node.value if isinstance(node, yaml.MappingNode) else [(None, node)]:
            items = group.value if isinstance(group, yaml.SequenceNode) else [group]
            visits += 2 + len(items)
            if visits > 3 * MAX_LINES:
                raise InputError(f"{path} has more than the limit of {MAX_LINES:,} entries.")
            for item in items:
                if not isinstance(item, yaml.ScalarNode) or len(item.value) > 16 * MAX_LENGTH:
                    raise InputError(f"{where(item)}: expected one package a line.")
                if item.value.strip() and not item.tag.endswith(":null"):
                    yield name(key) if key else "", where(item), item.value


def _compose(path: Path, text: str) -> object:
    """Parse YAML into nodes, which keep their line numbers and keep 3.10 as text."""
    import yaml

    if len(text) > MAX_YAML:
        raise InputError(f"{path} is larger than the limit of {MAX_YAML // 1024} KB for YAML.")
    try:
        return yaml.compose(text.replace("\u00a0", " "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{path} is not valid YAML{place}: {problem}.") from error


def _add(spec: str, where: str, entries: Entries, marker: str = "") -> None:
    entries.count(spec, where)
    match = _SPEC.fullmatch(plain(spec))
    if not match or not re.match(r"$|[=<>!~\d*\[]", match[2]) or not match[1][-1].isalnum():
        raise bad_requirement(where, f"{quoted(spec)} is not a conda package")
    name, version, build = match[1].lower(), match[2], ""
    if version.startswith("["):
        bracketed = re.search(r"""version\s*=\s*['"]?([^'"\]]+)""", version)
        version = bracketed[1] if bracketed else ""
    elif with_build := _BUILD.fullmatch(version):
        version, build = with_build[1], with_build[2]
    if name == "python":
        _python(version, where, entries)
    elif name == "pip":
        return  # every environment has it
    elif is_native(name, build):
        entries.dropped(
            "These conda packages are not Python packages, so they were left out.",
            name,
            "Wheels carry the libraries they need. Install a program with Homebrew.",
        )
    elif is_conda_only(name):
        summary = "These are parts of conda's own packaging, so they were left out."
        entries.note("input-dropped", "info", summary, name)
    else:
        if name in RENAMED:
            entries.changed("These have other names outside conda.", f"{name}: {RENAMED[name]}")
        specifier = _specifier(version)
        if specifier is None:
            entries.dropped(_NO_EQUIVALENT, f"{where}: {spec}")
        text = f"{RENAMED.get(name, name)}{specifier or ''}"
        marker = marker or _only_elsewhere(name, entries)
        try:
            entries.requirements.append(Requirement(f"{text}; {marker}" if marker else text))
        except ValueError as error:
            raise InputError(f"{where}: {name!r} is not a package's name.") from error


def _only_elsewhere(name: str, entries: Entries) -> str:
    """The marker of a package for Windows or Linux, which an export from there does not give."""
    if marker := platform_marker(name):
        entries.changed("These are for Windows or Linux only, so a Mac does not get them.", name)
    return marker


def _specifier(version: str) -> SpecifierSet | None:
    clauses = []
    for clause in filter(None, version.replace(" ", "").split(",")):
        number = clause.lstrip("=<>!~")
        operator, bare = clause[: len(clause) - len(number)], number.rstrip("*").rstrip(".")
        if not bare:
            continue
        if operator in ("", "=") or (operator == "==" and bare != number):
            # conda's =1.2 means 1.2.*
            clauses.append(f"=={bare}.*" if re.fullmatch(r"[\d.]+", bare) else f"=={bare}")
        else:
            clauses.append(operator + (number if operator == "!=" else bare))
    try:
        return SpecifierSet(",".join(clauses))
    except InvalidSpecifier:
        return None


def _python(version: str, where: str, entries: Entries) -> None:
    exact = re.fullmatch(r"=*\s*(\d)\.(\d+)(\.[\w*]+|\*)?", version)
    if exact:
        entries.python = int(exact[1]), int(exact[2])
    elif (pythons := _specifier(version)) is None:
        entries.dropped(_NO_EQUIVALENT, f"{where}: python{version}", "Choose one with --python.")
    elif pythons:
        entries.requires_python.append(pythons)
