"""The contents of matrices/signatures.toml: the causes, and the text that shows each one.

Users do not write that file, so a test checks its values and a run does not.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from tfmacenv.diagnose.log import LogText
from tfmacenv.files import read_toml, shipped
from tfmacenv.findings import Severity


class FixTemplate(NamedTuple):
    run: str  # may contain {requirement}
    label: str = ""
    installer: str = ""  # if set, the fix is only for this installer's users


class Rule(NamedTuple):
    """A regular expression that reads a value from a log. The file explains the fields."""

    cues: str
    pattern: str
    value: str = ""
    flags: tuple[str, ...] = ()

    def matches(self, log: LogText) -> list[re.Match[str]]:
        cued = log.mentions(*self.cues.split("|"))  # expanding every pattern would be slow
        return log.matches(self.cues, load_signatures().expand(self.pattern)) if cued else []


class Cause(NamedTuple):
    id: str
    kind: str
    summary: str
    about: str
    advice: tuple[str, ...] = ()
    fix: tuple[FixTemplate, ...] = ()
    create: Mapping[str, str] = {}  # the profiles to offer, with their labels
    check: str = ""  # a command that tells this cause from similar ones


class Signature(NamedTuple):
    """Text that shows a cause. docs/troubleshooting.md explains the fields."""

    cause: Cause
    summary: str
    advice: tuple[str, ...]
    fix: tuple[FixTemplate, ...]
    any: tuple[str, ...]
    also: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    unless_later: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    pattern: str = ""
    detail: str = ""
    severity: Severity = "error"
    symptom: bool = False  # any other cause in the log would explain it

    def match(self, log: LogText, conditions: set[str]) -> tuple[str, ...]:
        """Return the lines that show this signature, if the log has it."""
        if not conditions.issuperset(self.needs) or not (place := log.find(self.any)):
            return ()
        if log.find(self.unless) or log.find(self.unless_later, place.stop):
            return ()
        if self.also and not log.find(self.also):
            return ()
        if not self.pattern:
            return (log.quote(place),)
        found = re.search(self.pattern, log.text)
        return tuple(dict.fromkeys([log.line(found.start()), log.quote(place)])) if found else ()

    def describe(self, log: LogText) -> str:
        """Return the summary. Its part in [brackets] stays only if `detail` fills its {}."""
        found = re.search(self.detail, log.text) if self.detail else None
        value = found and next(filter(None, found.groups()), None)
        return re.sub(
            r"\[(.*)\]", lambda part: part[1].replace("{}", value) if value else "", self.summary
        )


class SignatureSet(NamedTuple):
    causes: Mapping[str, Cause]
    signatures: list[Signature]
    wrong_names: Mapping[str, str]  # names that never install on a Mac, and why
    dependencies: list[str]
    phrases: Mapping[str, list[str]]
    readers: Mapping[str, list[Rule]]
    fragments: Mapping[str, str]
    kept: list[str]  # the phrases to look for in a log that is too long to read whole

    def expand(self, pattern: str) -> str:
        """Replace each {FRAGMENT} in a pattern."""
        return re.sub(r"\{([A-Z_]+)\}", lambda name: self.expand(self.fragments[name[1]]), pattern)


@cache
def load_signatures() -> SignatureSet:
    data = read_toml(shipped("signatures.toml"), "signature file")
    causes = {id: Cause(id, **_fields(row)) for id, row in data["cause"].items()}
    signatures = [_signature(causes[row.pop("cause")], row) for row in data["signature"]]
    phrases, readers = data["phrases"], data["reader"]
    kept = [phrase for s in signatures for phrase in (*s.any, *s.also, *s.unless_later)]
    kept += (phrase for row in phrases.values() if row.get("keep") for phrase in row["any"])
    rules = (rule for row in readers.values() if row.get("keep") for rule in row["rules"])
    return SignatureSet(
        causes,
        signatures,
        wrong_names={name: row["why"] for row in data["misnomer"] for name in row["names"]},
        dependencies=data["dependencies"],
        phrases={name: row["any"] for name, row in phrases.items()},
        readers={name: [Rule(**_fields(r)) for r in row["rules"]] for name, row in readers.items()},
        fragments=data["fragments"],
        kept=[*kept, *(cue for rule in rules for cue in rule["cues"].split("|"))],
    )


def _signature(cause: Cause, row: dict[str, Any]) -> Signature:
    inherited = {key: getattr(cause, key) for key in ("summary", "advice", "fix")}
    return Signature(cause, **(inherited | _fields(row)))


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    """A table of the file as keyword arguments."""
    if "fix" in row:
        row = {**row, "fix": [FixTemplate(**fix) for fix in row["fix"]]}
    return {key.replace("-", "_"): tuple(v) if isinstance(v, list) else v for key, v in row.items()}
