"""pip's requirements files, with their includes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfmacenv.errors import InputError
from tfmacenv.files import read_text
from tfmacenv.project.entries import MAX_LENGTH, Entries, bad_requirement, plain, quoted
from tfmacenv.project.paths import Folders, without_scheme
from tfmacenv.redact import VARIABLE, redact_line
from tfmacenv.variables import REMOTE_URL, find_url

MAX_FILES = 100

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)", re.IGNORECASE)
_TRAILING_OPTIONS = re.compile(r"\s(?=--(?:hash|config-settings|(?:global|install)-option)\b|-C\s)")
_NEXT_OPTION = re.compile(
    r"""(?P<quoted>"[^"]*"|'[^']*')|(?<=[^\s\\])\s+(?=-[rceif](?:[\s=]|\S*[./])"""
    r"|--(?!hash|config-settings|(?:global|install)-option)[a-z])"
)
_SWITCHES = ("--pre", "--prefer-binary", "--require-hashes", "--no-index")
_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable"}
_SHORT |= {"-i": "--index-url", "-f": "--find-links"}
_INDEX_OPTION = re.compile("--((extra-)?index-url|find-links|no-index|trusted-host)")
_HARMLESS_OPTIONS = ["--only-binary", "--prefer-binary", "--require-hashes", "--use-feature"]
_OTHER_OPTIONS = {
    "--pre": "To get a pre-release, ask for it by version, as in NAME>=2.0rc1.",
    "--no-binary": "To build a package from source, add --build NAME.",
}


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, joining continuations and removing comments."""
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = plain(_COMMENT.sub("", plain(raw)))
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := " ".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts = []


def split_options(line: str) -> tuple[str, str]:
    """A requirement, and the options such as --hash that follow it."""
    requirement, *options = _TRAILING_OPTIONS.split(line, maxsplit=1)
    return requirement.strip(), "".join(options)


def read_file(entries: Entries, path: Path, text: str, constraints: bool = False) -> None:
    entries.files.append(path)
    entries.seen.add((os.path.realpath(path), constraints))
    lines = ((f"{path}, line {number}", line) for number, line in logical_lines(text))
    # pip looks for a relative path in the working directory.
    read_lines(entries, lines, (Path.cwd(), path.parent), constraints)


def read_lines(
    entries: Entries, lines: Iterable[tuple[str, str]], folders: Folders, constraints: bool = False
) -> None:
    """Read (place, line) pairs. Included files are relative to the last of `folders`."""
    for where, text in ((where, part) for where, line in lines for part in _parts(line)):
        written, options = split_options(text)
        entries.count(written, where)
        line = _expand(written, where)
        if "--hash" in options:
            entries.changed(
                "Hashes were not carried over, since other machines need other wheels. "
                "`tfmacenv lock` records those of every target.",
                where.rpartition(", line ")[0] or where,
            )
        if re.search(r"-C\s|--(config|global|install)", options):
            entries.dropped("Build options were not carried over.", where)
        try:
            if line.startswith("-"):
                _option(entries, line, where, folders, constraints)
            elif constraints:
                entries.constrain(line, where)
            else:
                entries.add(line, where, folders)
        except InputError as error:
            if line == written or re.match("-[rc]|--[rc]", line):
                raise
            raise InputError(  # the error would quote the values
                f"{where}: with the values of its variables, {quoted(written)} is neither "
                "a requirement nor the path of a project.",
                id=error.cause.id,
            ) from None


def _parts(line: str) -> list[str]:
    """Split a line before each option that could stand on a line of its own."""
    if len(line) > 16 * MAX_LENGTH:
        return [line]  # it is a list of hashes, or it is refused
    cuts = [match.start() for match in _NEXT_OPTION.finditer(line) if not match["quoted"]]
    return [line[start:end].strip() for start, end in zip([0, *cuts], [*cuts, None])]


def _option(entries: Entries, line: str, where: str, folders: Folders, constraints: bool) -> None:
    match = _OPTION.fullmatch(line)
    name = _SHORT.get(match[1].lower(), match[1].lower()) if match else line
    value = _unquote(match[2]) if match else ""
    if name in _SHORT.values() and not value:
        raise bad_requirement(where, f"{name} needs a value")
    if name in _SWITCHES and value:
        summary = "pip ignores what follows these options, so it was left out."
        entries.dropped(summary, f"{where}: {redact_line(line)}", "Put it on a line of its own.")
    if name in ("--requirement", "--constraint"):
        _include(entries, value, where, folders[-1], name == "--constraint")
    elif name == "--editable" and constraints:
        entries.dropped("A constraint cannot be editable, so these were left out.", where)
    elif name == "--editable":
        entries.add(value, where, folders, editable=True)
    elif _INDEX_OPTION.fullmatch(name):
        entries.index_option(f"{where}: {redact_line(line)}")
    elif name in _OTHER_OPTIONS:
        entries.dropped(f"{name} was not carried over.", where, _OTHER_OPTIONS[name])
    elif name not in _HARMLESS_OPTIONS:
        raise bad_requirement(where, f"{quoted(line)} is not an option of a requirements file")


def _include(entries: Entries, name: str, where: str, folder: Path, constraints: bool) -> None:
    name = without_scheme(name)
    if "://" in name or find_url(name):
        raise bad_requirement(where, f"download {name} and include the copy")
    path = folder / os.path.expanduser(name)
    if not os.path.exists(path):
        path = folder / name.replace("\\", "/")
    if (os.path.realpath(path), constraints) in entries.seen:
        return
    if len(entries.seen) >= MAX_FILES:
        raise InputError(f"{where}: more than the limit of {MAX_FILES} files are included.")
    try:
        text = read_text(path, "included file")
    except InputError as error:
        raise InputError(f"{where}: {error}", id=error.cause.id) from error
    read_file(entries, path, text, constraints)


def _unquote(value: str) -> str:
    """Remove the quotes around a path. One with spaces and no quotes is accepted too."""
    try:
        words = shlex.split(value) if re.search(r"""["']|\\ """, value) else []
    except ValueError:
        return value
    return words[0] if len(words) == 1 else value


def _expand(line: str, where: str) -> str:
    """The line with the values of its variables, but for those in a URL, which may be secret."""
    if line.startswith("-") and not re.match("-[erc]|--(editable|requirement|constraint)", line):
        return line  # no other option is followed
    url = find_url(line)

    def value(match: re.Match[str]) -> str:
        if not (text := os.environ.get(match[1], "").strip()):
            raise bad_requirement(where, f"the variable {match[1]} is not set")
        # The variable may hold `NAME @ URL`. It then goes on standing for the URL.
        return REMOTE_URL.sub(lambda _: match[0], text)

    before, _, after = line.partition(url) if url else (line, "", "")
    return VARIABLE.sub(value, before) + url + VARIABLE.sub(value, after)
