"""The contents of matrices/signatures.toml: the causes, and the text that shows each one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple, cast

from tfmacenv.diagnose.log import LogText
from tfmacenv.files import read_toml, shipped
from tfmacenv.findings import Severity
from tfmacenv.tables import Table, one_of

KINDS = ("No wheel", "Install", "Import", "Run", "Noise")
CONDITIONS = ("tensorflow", "installer", "mac", "apple-silicon", "rosetta", "metal", "ours")
_RULE_FLAGS = ("guess", "doubtful", "unpublished", "part-of-range", "requires-python")
_SEVERITIES = ("error", "warning", "info")


class FixTemplate(NamedTuple):
    run: str  # may contain {requirement}
    label: str
    installer: str  # if set, the fix is only for this installer's users


class Rule(NamedTuple):
    """A regular expression that reads a value from a log. The file explains the fields."""

    cues: str
    pattern: str
    value: str
    flags: tuple[str, ...]

    def matches(self, log: LogText) -> list[re.Match[str]]:
        return log.matches(self.cues, self.pattern)


class Cause(NamedTuple):
    id: str
    kind: str
    summary: str
    about: str
    advice: tuple[str, ...]
    fix: tuple[FixTemplate, ...]
    create: Mapping[str, str]  # the profiles to offer, with their labels
    check: str  # a command that tells this cause from similar ones


class Signature(NamedTuple):
    """Text that shows a cause. docs/troubleshooting.md explains the fields."""

    cause: Cause
    any: tuple[str, ...]
    also: tuple[str, ...]
    unless: tuple[str, ...]
    unless_later: tuple[str, ...]
    needs: tuple[str, ...]
    pattern: str
    detail: str
    summary: str
    advice: tuple[str, ...]
    fix: tuple[FixTemplate, ...]
    severity: Severity
    symptom: bool  # any other cause in the log would explain it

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
    signatures: tuple[Signature, ...]
    wrong_names: Mapping[str, str]  # names that never install on a Mac, and why
    dependencies: tuple[str, ...]
    phrases: Mapping[str, tuple[str, ...]]
    readers: Mapping[str, list[Rule]]
    expand: Callable[[str], str]  # replaces each {FRAGMENT} in a pattern
    kept: list[str]  # the phrases to look for in a log that is too long to read whole


@cache
def load_signatures() -> SignatureSet:
    return parse_signatures(read_toml(shipped("signatures.toml"), "signature file"))


def parse_signatures(document: object) -> SignatureSet:
    root = Table(document, "signatures.toml")
    root.allow(
        "schema", "dependencies", "misnomer", "cause", "signature", "phrases", "fragment", "reader"
    )
    root.schema(1)
    causes = {id: _cause(id, table) for id, table in root.named_tables("cause").items()}
    signatures = tuple(_signature(table, causes) for table in root.tables("signature"))
    kept = [phrase for s in signatures for phrase in (*s.any, *s.also, *s.unless_later)]
    wrong_names, phrases, readers = {}, {}, {}
    for table in root.tables("misnomer"):
        table.allow("names", "why")
        wrong_names.update(dict.fromkeys(table.values("names", str), table.text("why")))
    for name, table in root.named_tables("phrases").items():
        table.allow("any", "keep")
        phrases[name] = table.values("any", str)
        if table.flag("keep"):
            kept += phrases[name]
    expand = _expander(root.tables("fragment"))
    for name, table in root.named_tables("reader").items():
        table.allow("rules", "keep")
        readers[name] = [_rule(row, expand) for row in table.tables("rules")]
        if table.flag("keep"):
            kept += (cue for rule in readers[name] for cue in rule.cues.split("|"))
    dependencies = root.values("dependencies", str)
    return SignatureSet(
        causes, signatures, wrong_names, dependencies, phrases, readers, expand, kept
    )


def _expander(tables: list[Table]) -> Callable[[str], str]:
    fragments: dict[str, str] = {}

    def expand(pattern: str) -> str:
        return re.sub(r"\{([A-Z_]+)\}", lambda name: fragments[name[1]], pattern)

    for table in tables:
        fragments[table.text("name")] = expand(table.text("pattern"))
    return expand


def _rule(table: Table, expand: Callable[[str], str]) -> Rule:
    table.allow(*Rule._fields)
    flags = table.values("flags", one_of(_RULE_FLAGS))
    return Rule(table.text("cues"), expand(table.text("pattern")), table.text("value", ""), flags)


def _cause(id: str, table: Table) -> Cause:
    table.allow("kind", "summary", "about", "advice", "fix", "create", "check")
    return Cause(
        id=id,
        kind=table.value("kind", one_of(KINDS)),
        summary=table.text("summary"),
        about=" ".join(table.text("about").split()),
        advice=table.values("advice", str),
        fix=_fixes(table),
        create={row.text("profile"): row.text("label") for row in table.tables("create")},
        check=table.text("check", ""),
    )


def _signature(table: Table, causes: Mapping[str, Cause]) -> Signature:
    table.allow(*(field.replace("_", "-") for field in Signature._fields))
    cause = causes[table.value("cause", one_of(causes))]
    if not (phrases := table.values("any", str)):
        table.fail("any", "is missing")
    return Signature(
        cause=cause,
        any=phrases,
        also=table.values("also", str),
        unless=table.values("unless", str),
        unless_later=table.values("unless-later", str),
        needs=table.values("needs", one_of(CONDITIONS)),
        pattern=table.text("pattern", ""),
        detail=table.text("detail", ""),
        summary=table.text("summary", cause.summary),
        advice=table.values("advice", str) if "advice" in table else cause.advice,
        fix=_fixes(table) if "fix" in table else cause.fix,
        severity=cast(Severity, table.optional("severity", one_of(_SEVERITIES)) or "error"),
        symptom=table.flag("symptom"),
    )


def _fixes(table: Table) -> tuple[FixTemplate, ...]:
    return tuple(
        FixTemplate(row.text("run"), row.text("label", ""), row.text("installer", ""))
        for row in table.tables("fix")
    )
