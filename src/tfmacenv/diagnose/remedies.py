"""Commands to offer. Each `tfmacenv create` is first put to the resolver, for that Mac."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.diagnose.availability import Process
from tfmacenv.diagnose.demands import Demand
from tfmacenv.diagnose.nowheel import Reason
from tfmacenv.diagnose.signatures import Cause, load_knowledge
from tfmacenv.findings import Finding, Fix, Shell
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.resolver.choose import best_first
from tfmacenv.resolver.request import DEFAULT_PROFILE, Request
from tfmacenv.resolver.select import Selection, fits
from tfmacenv.target import Target, dotted

_TEXT = "tensorflow-text"
# A new environment changes nothing about these.
_NOT_BY_CREATE = ("index-unreachable", "not-macos", "pip-too-old")

_ADD = {
    "poetry": "poetry add",
    "pdm": "pdm add",
    "pipenv": "pipenv install",
    "uv": "uv add",
    "uv pip": "uv pip install",
}
_SETTINGS = {
    "pip": "python -m pip config list",
    "poetry": "poetry config --list",
    "pdm": "pdm config",
    "conda": "conda config --show-sources",
}


def adding(installer: str, name: str, version: Version, label: str) -> Fix:
    """Install a release with the user's own tool."""
    return Fix(Shell(f"{_ADD.get(installer, 'python -m pip install')} {name}=={version}"), label)


def in_own_words(fixes: Iterable[Fix], installer: str) -> Iterator[Fix]:
    """pip's settings are no help with an installer that does not read them."""
    for fix in fixes:
        if fix.command != _SETTINGS["pip"]:
            yield fix
        elif installer in _SETTINGS:
            yield replace(fix, action=Shell(_SETTINGS[installer]))


def native(process: Process) -> Target | None:
    """The machine of the process, with a native Python of the same version."""
    if process.os == "macos":
        return Target("macos", process.hardware, process.hardware, process.python, process.macos)
    return Target.of(f"linux-{process.arch}", process.python) if process.os == "linux" else None


def finding_for(
    id: str, target: Target | None, summary: str, *evidence: str, fix: Iterable[Fix] | None = None
) -> Finding:
    """A finding with its cause's advice and commands. `fix` replaces the fixed ones."""
    cause = load_knowledge().causes[id]
    fixes = (*(cause.fix if fix is None else fix), *_profile_fixes(cause, target))
    return Finding(id, "error", summary, evidence, fixes, cause.advice)


def _profile_fixes(cause: Cause, target: Target | None) -> list[Fix]:
    """The cause's own profiles, where they fit."""
    found = ((label, _create(target, Request(name))) for name, label in cause.create.items())
    return [replace(made[0], label=label) for label, made in found if made]


def wheel_fixes(
    cause: Cause, reason: Reason, demand: Demand, version: Version | None, target: Target | None
) -> list[Fix]:
    """`version` is the newest release that the demand accepts, if it limits them."""
    wanted = shlex.quote(str(demand))
    fixes = [
        replace(f, action=Shell(f.command.replace("{requirement}", wanted))) for f in cause.fix
    ]
    name = demand.name
    if reason.instead:
        name, version = reason.instead
    if target is None or cause.id in _NOT_BY_CREATE:
        return fixes
    ours = name in (*DISTRIBUTIONS, PLUGIN, *load_knowledge().misnomers)
    if name == _TEXT:
        made = (_create(target, request) for request in _with_text(version))
        fixes += [fix for fix, _ in islice(filter(None, made), 1)]
    elif ours and cause.create:
        fixes += _profile_fixes(cause, target)
    elif ours or cause.id == "rosetta-python":
        fixes += _nearest(target, name, version)
    elif reason.python:
        fixes.append(Fix.of(f"python{dotted(reason.python)}", "-m", "venv", ".venv"))
    return fixes


def usual_fixes(target: Target | None) -> list[Fix]:
    """For when no particular release is wanted."""
    return _nearest(target, PLUGIN, None) if target else []


def _with_text(version: Version | None) -> Iterator[Request]:
    """tensorflow-text is compiled against the TensorFlow of its own minor version."""
    request = Request(requirements=(Requirement(_TEXT),), carry=("--with", _TEXT))
    if version:
        yield replace(request, tensorflow=f"{version.major}.{version.minor}")
    yield request


def _nearest(target: Target, name: str, version: Version | None) -> list[Fix]:
    """Keep the release, then keep the Python."""
    own = (_create(target, request) for request in _same_release(target, name, version))
    first = next(filter(None, own), None) or _create(target, Request(DEFAULT_PROFILE))
    found = [first] if first else []
    if not first or first[1].target.python != target.python:
        others = (_create(target, Request(name), keep=True) for name in (DEFAULT_PROFILE, "cpu"))
        found += filter(None, [next(filter(None, others), None)])
    return [fix for fix, _ in found]


def _same_release(target: Target, name: str, version: Version | None) -> Iterator[Request]:
    if version is None:
        return
    if name == PLUGIN:
        stacks = load_matrix().stacks
        rows = [s for s in stacks if (s.metal, s.arch, s.broken) == (version, target.arch, "")]
        if any(fit.stack.metal == version for fit in _fitting(target, Request(DEFAULT_PROFILE))):
            yield Request(DEFAULT_PROFILE)
        for stack in best_first(rows):
            yield Request(tensorflow=str(stack.tensorflow), metal=str(version))
    elif name in DISTRIBUTIONS:
        for profile in (None, "cpu"):
            yield Request(profile, str(version))
            yield Request(profile, f"{version.major}.{version.minor}")


def _fitting(target: Target, request: Request, keep: bool = False) -> Iterator[Selection]:
    """On the user's Python, or else on the newest that fits."""
    matrix = load_matrix()
    newest = fits(matrix, replace(target, python=None), request)
    # A refusal is slow to word, so ask only where it can succeed: cpu follows the Python.
    follows = request == Request("cpu")
    if newest and (follows or target.python in newest.stack.pythons):
        yield from filter(None, [fits(matrix, target, request)])
    if newest and not keep:
        yield newest


def _create(
    target: Target | None, request: Request, keep: bool = False
) -> tuple[Fix, Selection] | None:
    found = target and next(_fitting(target, request, keep), None)
    if not found or not found.target.python:
        return None
    shown = replace(request, profile=None) if request.profile == DEFAULT_PROFILE else request
    device = "CPU only" if not found.stack.metal else "GPU" if found.target.is_mac else "twin"
    argv = shown.argv("--python", dotted(found.target.python))
    return Fix.of(*argv, label=f"TensorFlow {found.stack.tensorflow}, {device}"), found
