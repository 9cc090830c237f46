"""Keeps credentials out of everything shown or stored."""

from __future__ import annotations

import re

MASK = "****"

# Greedy up to the last "@" of the authority, because people leave "@" in passwords unescaped.
_USERINFO = re.compile(r"(?<=://)[^\s/]{1,4096}@")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]{0,40}(?:token|key|secret|password|signature|sig|credential|auth)=)[^\s&#'\"`)]+",
    re.IGNORECASE,
)
_secrets: set[str] = set()


def remember_secret(secret: str | None) -> None:
    """Mask this text from now on, wherever it appears."""
    # Masking a very short word would garble ordinary text. In a URL it is masked anyway.
    if secret and len(secret) >= 6:
        _secrets.add(secret)


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    if "://" in text:
        text = _QUERY_SECRET.sub(rf"\1{MASK}", _USERINFO.sub(f"{MASK}@", text))
    return text


def without_credentials(url: str) -> str:
    """The URL as it may be stored: no user, password or query."""
    return re.sub(r"\?[^#]*", "", _USERINFO.sub("", url))
