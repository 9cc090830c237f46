"""Keeps credentials out of everything shown or stored.

A `${VARIABLE}` in a URL is no credential, and neither is an ssh user name.
"""

from __future__ import annotations

import re

MASK = "****"
VARIABLE = re.compile(r"\$\{(\w+)\}", re.ASCII)

_URL = re.compile(r"://((?:[^\s:]+|:(?!//))*)")  # ends where another begins
_PORT = r"(?::(?:\d+|\$\{\w+\}))?"
_NAME = r"(?:[\w.-]{1,253}\.[A-Za-z]{2,24}|[\d.]{7,15}|localhost|\$\{\w+\}|\[[\w:]+\])"
_HOST = re.compile(_NAME + _PORT)
_LATER_HOST = re.compile(f"@{_NAME}{_PORT}/")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]{0,40}(?:token|key|secret|password|signature|sig|credential|auth)=)"
    r"(?![^\s&#]{0,200}\$\{\w+\})[^\s&#'\"`)]+",
    re.IGNORECASE,
)
_QUERY = re.compile(r"\?[^#\s]*")
_secrets: set[str] = set()


def remember_secret(secret: str | None) -> None:
    """Mask this text from now on, wherever it appears."""
    # Masking a very short word would garble ordinary text. In a URL it is masked anyway.
    if secret and len(secret) >= 6 and not VARIABLE.search(secret):
        _secrets.add(secret)


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    if "://" in text:
        text = _QUERY_SECRET.sub(rf"\1{MASK}", _replace_logins(text, f"{MASK}@"))
    return text


def redact_line(line: str) -> str:
    """Redact one line of a user's file, where a password may also have a space in it."""
    return redact(re.sub(r"(?<=://)[^\s/:@]*:[^@/]*\s[^@]*@", f"{MASK}@", line))


def shortened(text: str, limit: int = 200) -> str:
    """The start of a text. It is redacted first, since a cut URL no longer shows its login."""
    text = redact(text)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def without_credentials(text: str) -> str:
    """A URL or a requirement as it may be stored: no login, and no query but for variables."""

    def query(match: re.Match[str]) -> str:
        parts = [part for part in match[0][1:].split("&") if not _QUERY_SECRET.match(f"&{part}")]
        return f"?{'&'.join(parts)}" if any(map(VARIABLE.search, parts)) else ""

    return _QUERY.sub(query, _replace_logins(text, ""))


def comparable_url(text: str) -> str:
    """Remove URLs' logins and queries, so that differently stored URLs can be compared."""
    return _URL.sub(lambda url: "://" + url[1][len(login_of(url[0])) :], _QUERY.sub("", text))


def login_of(url: str) -> str:
    """A URL's `user:password@`, or "". People leave "@" and "/" in passwords unescaped."""
    rest = url.partition("://")[2]
    authority = rest.partition("/")[0]
    login, at, host = authority.rpartition("@")
    if ":" in authority and not _HOST.fullmatch(host):
        if later := _LATER_HOST.search(rest, len(authority)):
            return rest[: later.start() + 1]
        if not at and not re.fullmatch(f"[^:]*{_PORT}", host):  # what follows ":" is no port
            return rest[: rest.find("@") + 1]
    return login + at


def _replace_logins(text: str, replacement: str) -> str:
    def replaced(url: re.Match[str]) -> str:
        login = login_of(url[0]) if "@" in url[0] else ""
        ssh = text.endswith("ssh", 0, url.start())
        return f"://{replacement}{url[1][len(login) :]}" if _is_secret(login, ssh) else url[0]

    return _URL.sub(replaced, text)


def _is_secret(login: str, ssh: bool) -> bool:
    user, _, password = login.removesuffix("@").partition(":")
    if password not in ("", "x-oauth-basic"):  # GitHub's filler after a token
        return not VARIABLE.search(password)
    return bool(login) and not (ssh or VARIABLE.search(user))
