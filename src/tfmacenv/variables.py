"""`${VARIABLE}` in a requirement's URL: kept as written, and expanded only to fetch the file."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import Requirement

from tfmacenv.errors import InputError
from tfmacenv.files import read_toml
from tfmacenv.redact import MASK, VARIABLE, login_of, without_login

REMOTE_URL = re.compile(r"(?<![\w+.-])(?!file:)[a-z][a-z0-9+.-]*://\S*", re.IGNORECASE)
_STARTS_WITH_VARIABLE = re.compile(r"(?:^|\s|(?P<at>@)\s*)(?P<url>(?:\w+\+)?\$\{(?P<name>\w+)\})")
_DISTINCTIVE = 12  # a shorter value may also be an ordinary word

# The spellings of each value that has been expanded, and the variable to show in its place.
_expanded: dict[str, str] = {}


def unset(text: str) -> list[str]:
    """The names of the variables in the text that have no value."""
    return [name for name in VARIABLE.findall(text) if not os.environ.get(name)]


def find_url(line: str) -> str:
    """The remote URL in a requirement, or "". It may begin with a variable."""
    start = url.start() if (url := REMOTE_URL.search(line)) else len(line)
    for word in _STARTS_WITH_VARIABLE.finditer(line, 0, start):
        value = os.environ.get(word["name"], "").strip()
        if REMOTE_URL.match(value) or (word["at"] and not value):
            start = word.start("url")
            break
    return "".join(line[start:].split()[:1])


def expand(text: str) -> str:
    """A URL, or a requirement that has one, with the values of its variables."""
    return re.sub(r"\S+", lambda word: _expand_url(word[0]), text) if "${" in text else text


def _expand_url(url: str) -> str:
    if not VARIABLE.search(url):
        return url
    if missing := unset(url):
        raise InputError(
            f"The variable {missing[0]} is not set, and {url} needs it.", id="bad-requirement"
        )
    # In a lock a commit follows, and the variable may hold a whole URL with its own branch.
    if commit := re.fullmatch(r"(\w+\+)(.+)(@[0-9a-f]{40})(#.*)?", url):
        place = repository(_expand_url(commit[2])).removeprefix(commit[1])
        return commit[1] + place + commit[3] + (commit[4] or "")
    login_ends = url.find("://") + 3 + len(login_of(url)) if "://" in url else 0

    def value(match: re.Match[str]) -> str:
        text = os.environ[match[1]].strip()
        if match.start() == 0 and (whole := REMOTE_URL.search(text)):
            text = whole[0]  # the variable may hold `NAME @ URL`
        elif match.end() < login_ends:
            text = quote(text, safe="%:")
        _remember(text, match[0])
        return text

    return VARIABLE.sub(value, url)


def project_urls(folder: Path) -> list[Requirement]:
    """A local project's own dependencies that have variables, which uv expands by itself."""
    try:
        project = read_toml(folder / "pyproject.toml", "project file")["project"]
        groups = [
            project.get("dependencies", ()),
            *project.get("optional-dependencies", {}).values(),
        ]
        found = [Requirement(line) for group in groups for line in group if "${" in line]
    except (InputError, LookupError, TypeError, AttributeError, ValueError):
        return []  # the installer will say what is wrong with it
    return [line for line in found if line.url and not unset(line.url)]


def repository(url: str) -> str:
    """A version control URL without its revision and fragment."""
    start = re.match(r"(.*?://[^/]*)?", url)
    assert start
    return start[0] + re.split("[@#]", url[start.end() :])[0]


def _remember(value: str, variable: str) -> None:
    spellings = {value, unquote(value), quote(value, safe="%/"), quote(value, safe="%")}
    if "://" in value:  # installers print a URL without its login, or its path alone
        bare = repository(without_login(value))
        spellings = {value, bare.partition("://")[2], urlsplit(bare).path.rstrip("/")}
    _expanded.update(dict.fromkeys(filter(None, spellings), variable))


def conceal(text: str) -> str:
    """An installer's or a server's words, with variables in place of the values we gave it."""
    if not _expanded:
        return text
    variables = {value.lower(): variable for value, variable in dict(_expanded).items()}
    values = sorted(variables, key=len, reverse=True)
    patterns = (
        re.escape(value)
        if len(value) >= _DISTINCTIVE
        else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
        for value in values
    )
    either = re.compile("|".join(patterns), re.IGNORECASE)

    def in_word(word: re.Match[str]) -> str:
        def variable(value: re.Match[str]) -> str:
            ours = len(value[0]) >= _DISTINCTIVE or "/" in word[0]
            return variables.get(value[0].lower(), MASK) if ours else value[0]

        return either.sub(variable, word[0])

    return re.sub(r"\S+", in_word, text)


def stored_by_first_release(stored: object, line: str) -> bool:
    """Whether release 0.1.0 would have stored the requirement so: expanded, with no login."""
    if unset(line) or VARIABLE.search(str(stored)):
        return False
    pattern = ".+".join(map(re.escape, without_login(str(stored)).split(MASK, 8)))
    return bool(re.fullmatch(pattern, without_login(expand(line))))
