"""The requirements that an installer could not meet, in each installer's words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tfmacenv.diagnose.log import LogText, shorten
from tfmacenv.errors import InputError
from tfmacenv.matrix.inventory import Wheel

_NAME = r"(?P<name>[A-Za-z0-9][\w.-]{0,80}?)(?P<extras>\[[\w,-]{1,60}\])?"
_CLAUSE = r"(?:===?|~=|!=|<=?|>=?) \d[\w.*+!]{0,30}?"
# After a wrapped line the next word may follow without a space, so both ends are lazy.
_SPEC = rf"(?P<spec>{_CLAUSE}(?:, {_CLAUSE}){{0,8}})?"
_REQ = rf"{_NAME} {_SPEC}"
_MARKER = r"(?:\{[^}]{0,200}\})?"
_UV = rf"\b{_NAME}{_MARKER}{_SPEC}"
_END = r"(?=\.?(?:[\s;`'\")]|$))(?! [<>=~!,])"
_POETRY = rf"{_NAME} \((?P<spec>[^()]{{1,80}})\)"
_ORIGIN = r"(?:;[^\n]{0,200}?)? (?:\(from (?!versions)[^\n]{0,300}?\) )?"
_NO_VERSION = r"(?:Could not find a version that )?satisfies the requirement"
_PYTHONS = r"(?P<pythons>[<>=~!][<>=~!\d.,*\s]{1,60}[\d*])"
_LIST = r"\(from versions: (?P<offered>[^()]{0,6000})\)"

# Rows of (cue, pattern), the most telling first. A project keeps the first that matches.
_WORDINGS = (
    (
        "satisfies the requirement",
        rf"{_NO_VERSION} {_REQ}{_ORIGIN}(?:\([\w,\s-]{{1,40}}\) )?{_LIST}",
    ),
    ("satisfies the requirement", rf"{_NO_VERSION} {_REQ}{_END}"),
    ("no matching distribution", rf"No matching distribution found for {_REQ}{_END}"),
    ("suitable distribution for", rf"suitable distribution for Requirement\.parse\('{_REQ}'"),
    ("0 links for project", rf"check 0 links for project '{_NAME}'(?P<offered>)"),
    (
        "requires a different python",
        rf"Package '?{_NAME}'? requires a different Python(?:: [\d.]+ not in '{_PYTHONS}')?",
    ),
    ("can't be installed", rf"[Dd]istribution `?{_REQ} @ \S{{1,300}} can't be installed"),
    ("only has wheels", rf"but `?{_NAME}`? \(v(?P<spec>\d[\w.]{{0,20}})\) only has wheels"),
    ("no wheels", rf"(?:ecause|and|of)\s*{_UV} ha(?:s|ve) no wheels"),
    (
        "there is no version|there are no versions",
        rf"there (?:is|are) no versions? of {_UV}(?=and\s|{_END})",
    ),
    (
        "not found in the package registry",
        rf"(?:ecause|and) {_NAME} was not found in the package registry(?P<offered>)",
    ),
    ("only found wheels", rf"only found wheels for `?{_NAME}`? \(v(?P<spec>\d[\w.]{{0,20}})\)"),
    ("because only", rf"ecause only {_NAME} [<>=][^\n]{{1,60}}? is available"),
    ("does not satisfy python", rf"does not satisfy Python\S{{1,40}} and {_UV} depends? on Python"),
    ("find installation candidates", rf"Unable to find installation candidates for {_POETRY}"),
    (
        "match any versions|which requires python",
        rf"depends on {_POETRY} which (?:doesn't match any versions|requires Python)",
    ),
    ("requires python", rf"^- {_NAME} requires Python {_PYTHONS}?"),
    ("find a matching version", rf"Could not find a matching version of package {_REQ}{_END}"),
    (
        "version that matches",
        rf"a version that matches {_REQ}{_ORIGIN}Tried: (?P<offered>[\d.,\s]{{1,6000}})",
    ),
    ("version that matches", rf"Could not find a version that matches {_REQ}{_END}"),
    (
        "to find candidates|no candidate is found",
        rf"(?:Unable to find candidates|No candidate is found) for `?{_REQ}{_END}",
    ),
    ("unable to find a resolution", rf"Unable to find a resolution for {_NAME} Please make sure"),
)
# These are also printed for a plain conflict.
_DOUBTFUL = (
    ("no matching distributions available", rf"available for your environment: {_NAME}{_END}"),
    ("unable to find a resolution", rf"Unable to find a resolution for {_NAME} because of"),
)
_CONDA = (
    (
        "current channels",
        r"not available from (?:the )?current channels: (?P<list>(?:- \S{1,120} ){1,40})",
    ),
    ("ResolvePackageNotFound", r"ResolvePackageNotFound: (?P<list>(?:- \S{1,120} ){1,40})"),
    ("nothing provides", r"nothing provides requested (?P<list>\S{1,120})"),
    (
        "does not exist (perhaps",
        r"(?P<list>\btensorflow\S{0,80}) (?:[=*<>\d]\S{0,20}\s){0,2} does not exist \(",
    ),
    ("no candidates were found", r"No candidates were found for (?P<list>\S{1,120})"),
)
_FILE = r"(?<![\w.])(?P<file>[\w.]{1,80}-\d[\w.+]{0,40}-[\w.-]{1,160}\.whl)"
_FILES = (
    ("not a supported wheel", rf"{_FILE}'? is not a supported wheel"),
    (
        "dependency is incompatible",
        rf"dependency is incompatible with the current platform: \S{{0,300}}?{_FILE}",
    ),
)
# For an installer whose wording is not above: any TensorFlow requirement in a log of a failure.
_NAMED = (
    r"(?<![\w/.-])(?P<name>tensorflow(?:[-_][a-z]{2,12}){0,3})(?![\w/.-])"
    rf"(?:(?: [(@\"]? |\s=\s\")(?P<spec>[\^~]?\d\.[\d.]{{1,8}}|{_CLAUSE}(?:,{_CLAUSE})*){_END})?"
)
_REFUSALS = (
    r"(?i)(?:not|n't|unable to|failed to) (?:be )?(?:find|found|install|resolve|satisf|lock|solve)"
    r"|no (?:match|compatible|suitable|wheel|candidate|version|solution)|not available"
    r"|none of the wheel's tags|incompatible with the current"
    r"|(?:install|lock|resol)\w{0,8}[^\n]{0,60}failed"
)
_MOST = 8  # projects of each kind, TensorFlow's and others: each costs a search of the log

# What a long log is searched for, besides the signatures.
PHRASES = (
    "the requirement tensorflow",
    *(phrase for cue, _ in (*_WORDINGS, *_DOUBTFUL, *_CONDA, *_FILES) for phrase in cue.split("|")),
)


@dataclass(frozen=True)
class UnmetRequirement:
    name: str
    specifier: SpecifierSet
    source: str = ""
    offered: frozenset[Version] | None = None  # pip's "from versions", if it printed that
    wheel: Wheel | None = None  # when one file was asked for
    conda: bool = False
    any_platform: bool = False  # the installer judged by Requires-Python alone
    pythons: SpecifierSet | None = None  # that Requires-Python, if it printed it
    unpublished: bool = False  # the installer says that no release matches
    doubtful: bool = False  # the installer may have failed for another reason

    def __str__(self) -> str:
        return f"{self.name}{self.specifier}"


def parse_requirement(text: str) -> UnmetRequirement:
    """A requirement as the user typed it."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        requirement = None
    if requirement is None or requirement.url:
        raise InputError(
            f"{text!r} is not a requirement such as tensorflow-macos==2.9.0.", id="bad-usage"
        )
    return UnmetRequirement(canonicalize_name(requirement.name), requirement.specifier)


def read_unmet(log: LogText) -> list[UnmetRequirement]:
    """One for each project. In a log of several tries, the last one counts."""
    found: dict[str, UnmetRequirement] = {}
    for demand in _demands(log):
        found.setdefault(demand.name, demand)
    return sorted(found.values(), key=lambda demand: "tensorflow" not in demand.name)[: 2 * _MOST]


def guess_unmet(log: LogText) -> list[UnmetRequirement]:
    """What may have been refused. Only a replay can tell."""
    found: dict[str, UnmetRequirement] = {}
    refusals = log.matches("tensorflow", _REFUSALS)
    for match in log.matches("tensorflow", _NAMED) if refusals else ():
        name = canonicalize_name(match["name"])
        if match["spec"] or name not in found:
            source = log.line(refusals[-1].start())
            found[name] = UnmetRequirement(
                name, _specifier(match["spec"] or ""), source, doubtful=True
            )
    return list(found.values())[:_MOST]


def _demands(log: LogText) -> Iterator[UnmetRequirement]:
    for cue, pattern in _FILES:
        for match in reversed(log.matches(cue, pattern)):
            with suppress(ValueError):
                project, version, _, _ = parse_wheel_filename(match["file"])
                *_, python, abi, platform = match["file"].removesuffix(".whl").split("-")
                wheel = Wheel(project, version, f"{python}-{abi}", platform)
                yield UnmetRequirement(
                    project, _specifier(str(version)), shorten(match[0]), wheel=wheel
                )
    seen: dict[bool, set[str]] = {True: set(), False: set()}
    for cue, pattern in (*_WORDINGS, *_DOUBTFUL):
        for match in reversed(log.matches(cue, pattern)):
            parts = match.groupdict()
            name = canonicalize_name(parts["name"].rstrip("."))
            names = seen["tensorflow" in name]
            if name in names or len(names) == _MOST:
                continue
            names.add(name)
            spec = parts.get("spec")
            if (not parts.get("offered") and not spec) or cue == "no wheels":
                # uv names the range that it is ruling out, which may be a part of the request.
                spec = _requested(log, name, spec)
            yield UnmetRequirement(
                name,
                _specifier(spec or ""),
                shorten(match[0]),
                _offered(parts.get("offered")),
                any_platform="python" in cue and "Python" in match[0],
                pythons=_specifier(parts["pythons"]) if parts.get("pythons") else None,
                unpublished=cue == "find a matching version",
                doubtful=(cue, pattern) in _DOUBTFUL,
            )
    for cue, pattern in _CONDA:
        for match in log.matches(cue, pattern):
            for item in re.finditer(r"\b(tensorflow[\w-]*)(?:==?(\d[\d.]*\d))?", match["list"]):
                specifier = _specifier(f"{item[2]}.*" if item[2] else "")
                yield UnmetRequirement(
                    canonicalize_name(item[1]), specifier, shorten(match[0]), conda=True
                )


def _requested(log: LogText, name: str, default: str | None) -> str | None:
    """The versions asked for, where the error names only the project."""
    project = re.escape(name).replace(r"\-", "[-_.]") + r"(?:\[[\w,-]{1,60}\])?"
    spec = rf"{_MARKER}(?:@|=(?!=)|(?=[<>=~!])|\s\(?(?=[\d^]\S+\sfailed|[\d^]\S+\)))"
    spec += rf"(\^?[\d.]{{1,20}}|{_CLAUSE}(?:,{_CLAUSE})*)"
    for lead in ("(?:you require|user requested|depends on|requires)", ""):
        if found := log.matches(name[:4], rf"{lead} \b{project}(?:{spec})?(?:{_END}|(?=,\s))"):
            named = [match[1] for match in found if match[1]]
            if named or lead:
                return named[-1] if named else None
    return default


def _specifier(text: str) -> SpecifierSet:
    """PEP 440, or Poetry's bare versions, carets and tildes. Anything else allows every release."""
    text = "".join(text.split()).rstrip(".")
    if short := re.fullmatch(r"([\^~])(\d{1,4})(?:\.(\d{1,4}))?[\d.]*", text):
        whole_major = short[3] is None or (short[1] == "^" and short[2] != "0")
        text = f">={text[1:]},=={short[2]}{'' if whole_major else '.' + short[3]}.*"
    try:
        return SpecifierSet(f"=={text}" if text[:1].isdigit() else text)
    except InvalidSpecifier:
        return SpecifierSet()


def _offered(text: str | None) -> frozenset[Version] | None:
    if text is None or "..." in text or "\u2026" in text:
        return None
    versions = set()
    for word in "".join(text.split()).split(","):
        with suppress(InvalidVersion):
            versions.add(Version(word[:40]))
    return frozenset(versions)
