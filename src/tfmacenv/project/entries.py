"""One requirement as people write it: a name, a URL or a path."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from tfmacenv.errors import InputError
from tfmacenv.findings import Finding, Severity
from tfmacenv.project.paths import Folders, is_path, local_project, locate
from tfmacenv.project.spec import LocalProject
from tfmacenv.project_urls import PROJECT_FILES, project_urls
from tfmacenv.redact import comparable_url, login_of, redact_line, remember_secret, shortened
from tfmacenv.target import Minor
from tfmacenv.variables import expand, find_url, unset_variables

MAX_LENGTH = 4096  # characters of a requirement, without its hashes
MAX_LINES = 10_000
MAX_TOTAL = 500_000  # characters of all requirements

_TOO_LONG = f"the requirement is longer than the limit of {MAX_LENGTH:,} characters"
_NAMED_FILE = re.compile(r"([\w.-]+)\s*(?:(\[[^\]]*\])\s*)?@\s*(file:.*|[./~].*)", re.IGNORECASE)
# What a copy from a web page or a word processor leaves in place of plain characters.
_PLAIN = str.maketrans("\u00a0\u202f\t\u2018\u2019\u201c\u201d", "   ''\"\"", "\u200b\ufeff")
# Old Debian and Ubuntu put this in every `pip freeze`. No index has it.
_PHANTOM = "pkg-resources"
_USUAL_INDEX = {"pypi", "python", "org", "www"}  # the words in its host names, old and new


@dataclass
class Entries:
    """Gathers what the readers find. `where` reads "requirements.txt, line 3"."""

    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    local: list[LocalProject] = field(default_factory=list)
    locked: list[Requirement] = field(default_factory=list)
    python: Minor | None = None
    requires_python: list[SpecifierSet] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # all that were read
    fetching: bool = True  # whether the variables in a URL must be set
    seen: set[tuple[str, bool]] = field(default_factory=set)  # real path, read as constraints
    notes: dict[Finding, list[str]] = field(default_factory=dict)  # with the evidence of each
    _count: int = 0
    _characters: int = 0

    def note(self, id: str, severity: Severity, summary: str, item: str, advice: str = "") -> None:
        """Record a note. Items with the same summary become one finding."""
        finding = Finding(id, severity, summary, advice=(advice,) if advice else ())
        self.notes.setdefault(finding, []).append(item)

    def tell(self, id: str, summary: str, severity: Severity = "info", advice: str = "") -> None:
        """Record a note that has no items."""
        self.notes.setdefault(
            Finding(id, severity, summary, advice=(advice,) if advice else ()), []
        )

    def index_option(self, item: str) -> None:
        self.dropped(
            "Index options in a file are not followed: your pip settings choose the index.",
            item,
            "If a package is only there, use `pip config set global.OPTION VALUE`.",
        )

    def other_index(self, url: str, where: str) -> None:
        """Note an index that a file names, unless it is the usual one. Only its host is shown."""
        host = comparable_url(url).split("://")[-1].partition("/")[0].rpartition("@")[2]
        if url and not (host and set(host.lower().split(".")) <= _USUAL_INDEX):
            self.index_option(f"{where}: {host if '://' in url else 'a folder or a variable'}")

    def changed(self, summary: str, item: str) -> None:
        self.note("input-changed", "info", summary, item)

    def dropped(self, summary: str, item: str, advice: str = "") -> None:
        self.note("input-dropped", "warning", summary, item, advice)

    def count(self, text: str, where: str) -> None:
        """Count one line of input, and refuse it if it is past a limit."""
        self._count += 1
        if self._count > MAX_LINES:
            raise InputError(f"{where}: there are more than the limit of {MAX_LINES:,} lines.")
        if len(text) > MAX_LENGTH:
            raise bad_requirement(where, _TOO_LONG)
        self._characters += len(text)
        if self._characters > MAX_TOTAL:
            raise InputError(f"{where}: there are more than the limit of {MAX_TOTAL:,} characters.")

    def add(self, text: str, where: str, folders: Folders, editable: bool = False) -> None:
        text = plain(text)
        try:
            found = self._parse(text, where, folders, editable)
        except ValueError as error:
            raise bad_requirement(where, error) from error
        if isinstance(found, LocalProject):
            self.add_local(found)
        elif self.fetching and (missing := unset_variables(found.url or "")):
            raise bad_requirement(where, f"the variable {missing[0]} is not set")
        elif canonicalize_name(found.name) == _PHANTOM:
            self.changed("pkg-resources is part of setuptools, so its line was left out.", where)
        else:
            self.requirements.append(found)

    def add_local(self, project: LocalProject) -> None:
        self.local.append(project)
        self.files += [project.path, *(project.path / name for name in PROJECT_FILES)]
        for requirement in project_urls(project.path):
            with suppress(InputError):
                expand(str(requirement))  # so that its values are concealed in uv's output

    def constrain(self, text: str, where: str) -> None:
        scratch = Entries(fetching=False)
        scratch.add(text, where, (Path.cwd(),))
        if scratch.local or any(found.url for found in scratch.requirements):
            self.dropped("A constraint can only limit versions, so these were left out.", where)
            return
        for found in scratch.requirements:
            found.extras = set()
            self.constraints.append(found)

    def _parse(
        self, text: str, where: str, folders: Folders, editable: bool
    ) -> Requirement | LocalProject:
        url = find_url(text)
        place, marker = split_marker(text)
        suffix = f" ; {marker}" if marker else ""
        if named := _NAMED_FILE.fullmatch(place):
            name, extras, place = named[1], named[2] or "", named[3]
            if place.lower().startswith("file:") and not locate(place, folders):
                # `pip freeze` in a conda environment gives the folders that conda built in.
                self.changed(
                    "These lines name files on another machine, so their packages will come "
                    "from the index.",
                    f"{where}: {name}",
                )
                return parse_requirement(f"{name}{extras}{_wheel(place)[1]}{suffix}")
            return local_project(place + extras, folders, editable, marker)
        if url and place.startswith(url.rstrip(";")):
            if editable:
                self.changed("These will be installed from their URLs, but not editable.", where)
            return parse_requirement(_name_url(place) + suffix)
        if editable or is_path(place):
            return local_project(place, folders, editable, marker)
        return parse_requirement(text)


def plain(text: str) -> str:
    return text.translate(_PLAIN).strip()


def split_marker(text: str) -> tuple[str, str]:
    """A requirement and its marker. In a URL, a semicolon needs a space beside it to count."""
    separator = r"\s;|;\s" if "://" in text or find_url(text) else ";"
    place, *marker = re.split(separator, text, maxsplit=1)
    return place.strip(), "".join(marker).strip()


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement, or raise ValueError with the reason on one line."""
    if len(text) > MAX_LENGTH:
        raise ValueError(_TOO_LONG)
    try:
        found = Requirement(text)
    except RecursionError:
        raise ValueError(f"{quoted(text)} has too many brackets") from None
    except InvalidRequirement as error:
        if re.match(r"[\w.-]+(\[.*\])?\s*=\s*\d", text):
            reason = "write == for an exact version"
        elif re.fullmatch(r"[\w.-]+\s+\d[\w.]*", text):
            reason = f"write {'=='.join(text.split())}"
        else:
            reason = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"{quoted(text)} is not a requirement: {reason}") from error
    if found.url:
        password = login_of(found.url).removesuffix("@").partition(":")[2]
        remember_secret(password)
        if re.search("[/?#]", password):
            raise ValueError(
                f"the password in {found.name}'s URL has a /, ? or # in it. Write them as %2F, %3F "
                "and %23, or put the password in a ${VARIABLE}"
            )
    return found


def bad_requirement(where: str, problem: object) -> InputError:
    return InputError(f"{where}: {problem}.", id="bad-requirement")


def quoted(text: str) -> str:
    """A line as an error shows it."""
    return repr(shortened(redact_line(text)))


def _wheel(url: str) -> tuple[str, str]:
    """Return the name and the `==VERSION` of the wheel at a URL. Both are empty for other files."""
    with suppress(InvalidWheelFilename):
        name, version, _, _ = parse_wheel_filename(unquote(urlsplit(url).path.rpartition("/")[2]))
        return name, f"=={version}"
    return "", ""


def _name_url(url: str) -> str:
    """A bare URL as `NAME @ URL`."""
    address, _, fragment = url.partition("#")
    whole = url if unset_variables(url) else expand(url)
    name = parse_qs(whole.partition("#")[2]).get("egg", [_wheel(whole)[0]])[0]
    if not name:
        raise ValueError(f"the URL does not say which package it holds; write NAME @ {url}")
    rest = "&".join(part for part in fragment.split("&") if not part.startswith("egg="))
    return f"{name} @ {address}#{rest}" if rest else f"{name} @ {address}"
