"""Removes what identifies a person or a machine from text that will be shared."""

from __future__ import annotations

import getpass
import os
import platform
import re
from contextlib import suppress

from tfmacenv.redact import MASK, redact

_OTHER_HOME = re.compile(r"((?:/Users|/home)/|[A-Za-z]:\\+Users\\+)(?!Shared\b)[^\s/\\'\"`:,;)|]+")
# macOS names each user's temporary folder after the account.
_USER_TEMP = re.compile(r"/var/folders/[\w+-]{2}/[\w+-]+")
_LABELLED = re.compile(
    r"((?:serial[ _-]?(?:number|no)?(?: \(\w+\))?|uuid|udid|password|passwd|token|secret"
    r"|(?:api|access)[_-]?key|authorization)[\"']?[ \t]*[:=][ \t]*[\"']?(?:(?:Bearer|Basic) )?)"
    r"[^\s\"',;&]+",
    re.IGNORECASE,
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[A-Za-z][\w-]{0,62}\.){1,6}[A-Za-z]{2,24}\b")
# These names identify nobody, and are also ordinary words in our output.
_COMMON = frozenset(
    {"root", "user", "admin", "test", "runner", "localhost", "mac", "macos", "apple", "intel"}
    | {"python", "tensorflow", "metal", "keras", "tfmacenv", "linux", "gpu", "cpu", "pass"}
)


def anonymise(text: str) -> str:
    """Replace home paths, user and host names, emails, serial numbers and credentials."""
    text = redact(text)
    home = os.path.expanduser("~")
    for path in sorted({home.rstrip("/"), os.path.realpath(home)}, key=len, reverse=True):
        if path.strip("/~"):
            text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", "~", text)
    text = _OTHER_HOME.sub(r"\1USER", text)
    text = _USER_TEMP.sub("/var/folders/USER", text)
    text = _EMAIL.sub("EMAIL", _LABELLED.sub(rf"\1{MASK}", text))
    for name, placeholder in sorted(_names(home).items(), key=lambda item: -len(item[0])):
        if len(name) > 1 and name.lower() not in _COMMON and not name.isdigit():
            word = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
            text = re.sub(word, placeholder, text, flags=re.IGNORECASE)
    return text


def _names(home: str) -> dict[str, str]:
    host = platform.node()
    users = [os.environ.get("USER", ""), os.environ.get("LOGNAME", ""), os.path.basename(home)]
    with suppress(OSError, KeyError):  # an account with no name, as in some containers
        users.append(getpass.getuser())
    return {host: "HOST", host.partition(".")[0]: "HOST", **dict.fromkeys(users, "USER")}
