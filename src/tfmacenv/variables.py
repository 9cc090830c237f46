"""`${VARIABLE}` in a requirement's URL: kept as written, and expanded only to fetch the file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import Requirement

from tfmacenv.errors import InputError
from tfmacenv.redact import MASK, VARIABLE, comparable_url, login_of, redact, without_credentials

REMOTE_URL = re.compile(r"(?<![\w+.-])(?!file:)[a-z][a-z0-9+.-]*://\S*", re.IGNORECASE)
_STARTS_WITH_VARIABLE = re.compile(
    r"(?:^|\s|(?P<at>@)\s*)(?P<url>(?:\w+\+)?\$\{(?P<name>\w+)\})(?P<scheme>://)?"
)
_NAMED = re.compile(r"[\w.-]+\s*(?:\[[^\]]*\]\s*)?@\s*(\S*\$\{\S+)")
_LOCAL = re.compile(r"[/.~]|file(?::|$)", re.IGNORECASE)
_DISTINCTIVE = 12  # a shorter value may also be an ordinary word
_DISTINCTIVE_IN_URL = 6

# The spellings of each value that has been expanded, and the variable to show in its place.
_expanded: dict[str, str] = {}
# User names, and parts of values. A URL's path may hold the same word for another reason.
_ambiguous: dict[str, str] = {}


def unset_variables(text: str) -> list[str]:
    """The names of the variables in the text that have no value."""
    return [name for name in VARIABLE.findall(text) if not os.environ.get(name)]


def find_url(line: str) -> str:
    """The remote URL in a requirement, or "". It may begin with a variable."""
    start = url.start() if (url := REMOTE_URL.search(line)) else len(line)
    for word in _STARTS_WITH_VARIABLE.finditer(line, 0, start):
        value = os.environ.get(word["name"], "").strip()
        in_place = word["at"] or word["scheme"]  # where only a URL or a path can stand
        if REMOTE_URL.match(value) or (in_place and not _LOCAL.match(value)):
            start = word.start("url")
            break
    if start == len(line) and (named := _NAMED.match(line)):
        place = os.path.expandvars(named[1]).strip()
        if not (_LOCAL.match(place) or os.path.exists(place.rstrip(";"))):
            start = named.start(1)  # a mistyped URL holds the same secret
    return "".join(line[start:].split()[:1])


def expand(text: str) -> str:
    """A URL, or a requirement that has one, with the values of its variables."""
    return re.sub(r"\S+", lambda word: _expand_url(word[0]), text) if "${" in text else text


def _expand_url(url: str) -> str:
    if not VARIABLE.search(url):
        return url
    if missing := unset_variables(url):
        raise InputError(
            f"The variable {missing[0]} is not set, and {url} needs it.", id="bad-requirement"
        )
    # In a lock a commit follows, and the variable may hold a whole URL with its own branch.
    if commit := re.fullmatch(r"(\w+\+)(.+)(@[0-9a-f]{40})(#.*)?", url):
        place = repository(_expand_url(commit[2])).removeprefix(commit[1])
        return commit[1] + place + commit[3] + (commit[4] or "")
    login_ends, password = _login_end(url), login_of(url).partition(":")[2]
    has_user = VARIABLE.search(password) or "ssh://" in url
    user_ends = login_ends - len(password) if has_user else 0

    def value(match: re.Match[str]) -> str:
        text = os.environ[match[1]].strip()
        if match.start() == 0 and (whole := REMOTE_URL.search(text)):
            text = whole[0]  # the variable may hold `NAME @ URL`
        elif url.startswith("://", match.end()):
            return text
        elif match.end() < login_ends:
            text = quote(text, safe="%:")
        is_user = "://" in url[: match.start()] and match.end() < user_ends
        _remember(text, match[0], _ambiguous if is_user else _expanded)
        return text

    expanded = VARIABLE.sub(value, url)
    try:
        urlsplit(expanded)
    except ValueError:
        summary = f"{url} is not a URL with the values of its variables."
        raise InputError(summary, id="bad-requirement") from None
    return expanded


def _login_end(url: str) -> int:
    return url.find("://") + 3 + len(login_of(url)) if "://" in url else 0


def selections(requirements: Iterable[Requirement]) -> dict[str, str]:
    """Map each URL to a digest of the file name or revision that its variables select.

    It tells a new token, which changes nothing, from another release.
    """
    import hashlib  # slow to import

    found = {}
    for url in (line.url for line in requirements if line.url and not unset_variables(line.url)):
        place = comparable_url(expand(url)).partition("#")[0]
        file = repository(place) if re.match(r"\w+\+", place) else place
        part = file.rstrip("/").rpartition("/")[2] + place[len(file) :]
        if VARIABLE.search(url) and (part not in url or not REMOTE_URL.match(url)):
            found[without_credentials(url)] = hashlib.sha256(os.fsencode(part)).hexdigest()[:12]
    return dict(sorted(found.items()))


def changed_selections(stored: object, current: Mapping[str, str]) -> list[str]:
    """A sentence for each URL that is in both results of `selections`, and differs."""
    old = stored if isinstance(stored, Mapping) else {}
    urls = (url for url, digest in current.items() if old.get(url, digest) != digest)
    return [f"{url} now stands for another file or revision" for url in urls]


def repository(url: str) -> str:
    """A version control URL without its revision and fragment."""
    start = re.match(r"(.*?://[^/]*)?", url)
    assert start
    return start[0] + re.split("[@#]", url[start.end() :])[0]


def _remember(value: str, variable: str, known: dict[str, str]) -> None:
    spellings = {value, unquote(value)}
    if "://" in value:  # installers print a URL without its login, or its path alone
        bare = repository(comparable_url(value))
        place = bare.partition("://")[2]
        spellings = {value, place, place[len(place.partition("/")[0]) :].rstrip("/")}
    else:  # they cut a URL at these characters
        parts = (part for part in re.split("[@#?]", value) if len(part) >= _DISTINCTIVE_IN_URL)
        _ambiguous.update(dict.fromkeys(parts, variable))
    known.update(dict.fromkeys(filter(None, spellings), variable))


def conceal(text: str) -> str:
    """Replace the values that were expanded with their variables, in an installer's output."""
    return _replace_values(text, {**_ambiguous, **_expanded})


def restore_variables(url: str) -> str:
    """Put the variables back in a URL that will be fetched again, keeping its meaning."""
    end = _login_end(url)
    return conceal(url[:end]) + _replace_values(url[end:], dict(_expanded))


@cache
def _pattern(value: str) -> str:
    """Matches the value with any of its characters percent-encoded."""
    spellings = ((re.escape(char), quote(os.fsencode(char), safe="")) for char in value)
    text = "".join(f"(?:{plain}|{coded})" if "%" in coded else plain for plain, coded in spellings)
    return text if len(value) >= _DISTINCTIVE_IN_URL else rf"(?<![^\W_]){text}(?![^\W_])"


def _replace_values(text: str, known: Mapping[str, str]) -> str:
    if not known:
        return text
    variables = {unquote(value).lower(): variable for value, variable in known.items()}
    either = re.compile("|".join(map(_pattern, sorted(known, key=len, reverse=True))), re.I)

    def in_word(word: re.Match[str]) -> str:
        def variable(value: re.Match[str]) -> str:
            ours = len(value[0]) >= _DISTINCTIVE or "/" in word[0]
            return variables.get(unquote(value[0]).lower(), MASK) if ours else value[0]

        return either.sub(variable, word[0])

    return re.sub(r"\S+", in_word, text)


def migrated_requirements(stored: list[str], lines: list[str]) -> list[str]:
    """Requirements that release 0.1.0 stored expanded, as the current `lines` write them.

    One that matches no line is masked if its package now has a variable, as it holds the value.
    """
    names = {line.partition("@")[0] for line in lines if VARIABLE.search(line)}

    def migrated(old: str) -> str:
        if old in lines or VARIABLE.search(old):
            return old
        pattern = ".+".join(map(re.escape, comparable_url(old).split(MASK, 8)))
        for line in (line for line in lines if line not in stored and not unset_variables(line)):
            if re.fullmatch(pattern, comparable_url(expand(line))):
                return line
        name = old.partition("@")[0]
        return f"{name}@ {MASK}" if name in names else old

    return sorted(map(migrated, stored))


def portable(text: str) -> str:
    """A requirement or a URL as it may be stored: without credentials."""
    return REMOTE_URL.sub(lambda url: redact(without_credentials(url[0])), text)
