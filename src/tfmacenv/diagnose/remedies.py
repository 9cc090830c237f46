"""Commands to offer. Each `tfmacenv create` is first put to the resolver, for that Mac."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.actions import Create
from tfmacenv.diagnose.availability import InstallerHost
from tfmacenv.diagnose.replay import Reason
from tfmacenv.diagnose.signatures import Cause, load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding, Fix, Shell
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN
from tfmacenv.project.spec import DEFAULT_PROFILE, Spec
from tfmacenv.resolver.choose import best_first
from tfmacenv.resolver.select import Selection
from tfmacenv.resolver.suggest import offer, search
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


def native(process: InstallerHost) -> Target | None:
    """The machine of the process, with a native Python of the same version."""
    if process.os == "macos":
        return Target("macos", process.hardware, process.hardware, process.python, process.macos)
    return Target.of(f"linux-{process.arch}", process.python) if process.os == "linux" else None


def finding_for(
    id: str, target: Target | None, summary: str, *evidence: str, fix: Iterable[Fix] | None = None
) -> Finding:
    """A finding with its cause's advice and commands. `fix` replaces the fixed ones."""
    cause = load_signatures().causes[id]
    fixes = (*(cause.fix if fix is None else fix), *_profile_fixes(cause, target))
    return Finding(id, "error", summary, evidence, fixes, cause.advice)


def _profile_fixes(cause: Cause, target: Target | None) -> list[Fix]:
    """The cause's own profiles, where they fit."""
    return [
        _offer(found, label)
        for name, label in cause.create.items()
        for found in _search(target, [Spec(name)])
    ]


def wheel_fixes(
    cause: Cause,
    reason: Reason,
    demand: UnmetRequirement,
    version: Version | None,
    target: Target | None,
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
    ours = name in (*DISTRIBUTIONS, PLUGIN, *load_signatures().wrong_names)
    if name == _TEXT:
        fixes += map(_offer, islice(_search(target, _with_text(version)), 1))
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


def _with_text(version: Version | None) -> Iterator[Spec]:
    """tensorflow-text is compiled against the TensorFlow of its own minor version."""
    spec = Spec(requirements=(_TEXT,)).with_requirement(Requirement(_TEXT))
    if version:
        yield replace(spec, tensorflow=f"{version.major}.{version.minor}")
    yield spec


def _nearest(target: Target, name: str, version: Version | None) -> list[Fix]:
    """A command that keeps the release, then one that keeps the Python if that one does not."""
    specs = chain(_same_release(target, name, version), [Spec(DEFAULT_PROFILE)])
    found = list(islice(_search(target, specs), 1))
    if not found or found[0].target.python != target.python:
        found += islice(search(load_matrix(), target, [Spec(DEFAULT_PROFILE), Spec("cpu")]), 1)
    return [_offer(selection) for selection in found]


def _same_release(target: Target, name: str, version: Version | None) -> Iterator[Spec]:
    if version is None:
        return
    if name == PLUGIN:
        for usual in _search(target, [Spec(DEFAULT_PROFILE)]):
            if usual.stack.metal == version:
                yield usual.spec
        stacks = load_matrix().stacks
        rows = [s for s in stacks if (s.metal, s.arch, s.broken) == (version, target.arch, "")]
        for stack in best_first(rows):
            yield Spec(tensorflow=str(stack.tensorflow), metal=str(version))
    elif name in DISTRIBUTIONS:
        for profile in (None, "cpu"):
            yield Spec(profile, str(version))
            yield Spec(profile, f"{version.major}.{version.minor}")


def _search(target: Target | None, specs: Iterable[Spec]) -> Iterator[Selection]:
    return search(load_matrix(), target, specs, "newest") if target else iter(())


def _offer(found: Selection, label: str = "") -> Fix:
    if found.spec.profile == DEFAULT_PROFILE:
        found = replace(found, spec=replace(found.spec, profile=None))
    return offer(found, Create(), found.target, label)
