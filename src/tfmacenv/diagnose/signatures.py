"""The causes and their signatures, as matrices/signatures.toml gives them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import cast

from tfmacenv.diagnose.log import LogText
from tfmacenv.files import read_toml, shipped
from tfmacenv.findings import Fix, Severity, Shell
from tfmacenv.tables import Table

KINDS = ("No wheel", "Install", "Import", "Run", "Noise")
CONDITIONS = ("tensorflow", "installer", "mac", "apple-silicon", "rosetta", "metal", "ours")


@dataclass(frozen=True)
class Cause:
    id: str
    kind: str
    summary: str
    about: str
    advice: tuple[str, ...]
    fix: tuple[Fix, ...]
    create: Mapping[str, str]  # profile to label: offered where the resolver accepts it
    check: str  # a command that tells this cause from its look-alikes


@dataclass(frozen=True)
class Signature:
    cause: str
    any: tuple[str, ...]
    also: tuple[str, ...]
    unless: tuple[str, ...]
    unless_later: tuple[str, ...]
    needs: tuple[str, ...]
    pattern: str
    detail: str
    summary: str
    advice: tuple[str, ...]
    fix: tuple[Fix, ...]
    severity: Severity
    symptom: bool  # any other cause in the log would explain it

    def match(self, log: LogText, holds: set[str]) -> tuple[str, ...]:
        """The evidence, if the log has this signature."""
        if not holds.issuperset(self.needs) or not (place := log.find(self.any)):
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
        """The summary, with its part in [brackets] only if `detail` finds a value for its {}."""
        found = re.search(self.detail, log.text) if self.detail else None
        value = found and next(filter(None, found.groups()), None)
        return re.sub(
            r"\[(.*)\]", lambda part: part[1].replace("{}", value) if value else "", self.summary
        )


@dataclass(frozen=True)
class SignatureSet:
    causes: Mapping[str, Cause]
    signatures: tuple[Signature, ...]
    wrong_names: Mapping[str, str]  # names that never install on a Mac, and why
    dependencies: tuple[str, ...]

    def phrases(self) -> Iterator[str]:
        for signature in self.signatures:
            yield from (*signature.any, *signature.also, *signature.unless_later)


@cache
def load_signatures() -> SignatureSet:
    return parse_signatures(read_toml(shipped("signatures.toml"), "signature file"))


def parse_signatures(document: object) -> SignatureSet:
    root = Table(document, "signatures.toml")
    root.allow("schema", "dependencies", "misnomer", "cause", "signature")
    root.schema(1)
    causes = {id: _cause(id, table) for id, table in root.named_tables("cause").items()}
    wrong_names = {}
    for table in root.tables("misnomer"):
        table.allow("names", "why")
        wrong_names.update(dict.fromkeys(table.values("names", str), table.text("why")))
    return SignatureSet(
        causes,
        tuple(_signature(table, causes) for table in root.tables("signature")),
        wrong_names,
        root.values("dependencies", str),
    )


def _cause(id: str, table: Table) -> Cause:
    table.allow("kind", "summary", "about", "advice", "fix", "create", "check")
    create = {row.text("profile"): row.text("label") for row in table.tables("create")}
    return Cause(
        id,
        _one_of(table, "kind", KINDS),
        table.text("summary"),
        " ".join(table.text("about").split()),
        table.values("advice", str),
        _fixes(table),
        create,
        table.text("check", ""),
    )


def _signature(table: Table, causes: Mapping[str, Cause]) -> Signature:
    table.allow(
        *("cause", "any", "also", "unless", "unless-later", "needs", "pattern", "detail"),
        *("summary", "advice", "fix", "severity", "symptom"),
    )
    cause = causes[_one_of(table, "cause", tuple(causes))]
    if not table.values("any", str):
        table.fail("any", "is missing")
    if not set(table.values("needs", str)).issubset(CONDITIONS):
        table.fail("needs", f"may hold only {', '.join(CONDITIONS)}")
    severity = _one_of(table, "severity", ("error", "warning", "info"), "error")
    return Signature(
        cause=cause.id,
        any=table.values("any", str),
        also=table.values("also", str),
        unless=table.values("unless", str),
        unless_later=table.values("unless-later", str),
        needs=table.values("needs", str),
        pattern=table.text("pattern", ""),
        detail=table.text("detail", ""),
        summary=table.text("summary", cause.summary),
        advice=table.values("advice", str) if "advice" in table else cause.advice,
        fix=_fixes(table) if "fix" in table else cause.fix,
        severity=cast(Severity, severity),
        symptom=table.flag("symptom"),
    )


def _fixes(table: Table) -> tuple[Fix, ...]:
    return tuple(Fix(Shell(row.text("run")), row.text("label", "")) for row in table.tables("fix"))


def _one_of(table: Table, key: str, choices: tuple[str, ...], default: str | None = None) -> str:
    if (value := table.text(key, default)) not in choices:
        table.fail(key, f"must be one of {', '.join(choices)}")
    return value
