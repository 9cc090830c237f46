"""Reading uv's explanation of a failure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from tfmacenv.installers.failure import NAME, InstallFailure, Kind, Need, parse_failure

_SIGNS: dict[Kind, tuple[str, ...]] = {
    "hash-mismatch": ("hash mismatch",),
    "download-corrupt": ("failed to extract", "invalid zip", "end of central directory"),
    "conflict": ("no solution found",),
}
_LIMIT = r"(?:[<>=!~][^\s,]*(?:,[<>=!~][^\s,]*)*)"
_NO_WHEEL = re.compile(rf"({NAME}){_LIMIT}? ha(?:s|ve) no (?:usable )?wheels")
_NEEDS = re.compile(
    rf"(?P<package>{NAME})(?P<releases>{_LIMIT})? (?:depends? on|requires) (?:one of: )?"
    rf"(?P<name>{NAME})(?: ?(?P<limit>{_LIMIT}))?(?: (?P=name)(?P<last>{_LIMIT}))*"
    rf"(?: and (?P<also>{NAME})(?P<also_limit>{_LIMIT})?(?=, | and ))?"
)
# What uv derives only repeats the facts, with other packages as their subjects.
_DERIVED = re.compile(r"we (?:can conclude|know from).*?(?=Because |And because |hint: |$)")


def parse_uv_failure(output: str) -> InstallFailure:
    failure = parse_failure(output, _SIGNS)
    if failure.kind != "conflict":
        return failure
    if re.search("network (was|is) disabled", output):
        return InstallFailure()
    plain = re.sub(r"\{[^{}]*\}|(?<=\w)\[[\w,.-]+\]", "", " ".join(output.split()))
    facts = _DERIVED.sub("", plain)
    failure = replace(
        failure,
        needs=tuple(dict.fromkeys(_needs(facts))),
        without_wheel=tuple(dict.fromkeys(map(canonicalize_name, _NO_WHEEL.findall(facts)))),
    )
    if missing := re.search(rf"({NAME}) was not found in the", facts):
        return replace(failure, kind="package-not-found", package=missing[1])
    if absent := re.search(rf"no versions? of ({NAME})({_LIMIT})?", facts):
        name, specifier = absent[1], absent[2] or ""
        return replace(failure, kind="version-not-published", package=name, specifier=specifier)
    if re.search(r"only tensorflow[\w-]*[<>=!]\S* is available", facts):
        return replace(failure, kind="other-tensorflow")
    return failure


def _needs(facts: str) -> Iterator[Need]:
    for match in _NEEDS.finditer(facts):
        limit = match["limit"] or ""
        if match["last"]:  # a list of ranges, of which the ends are enough
            ends = [*re.findall(">[^,]*", limit), *re.findall("<[^,]*", match["last"])]
            limit = ",".join(ends)
        yield from Need.parse(match["package"], match["releases"], match["name"], limit)
        if match["also"] not in (None, match["name"]):  # the same name again is a constraint
            yield from Need.parse(*match.group("package", "releases", "also", "also_limit"))
