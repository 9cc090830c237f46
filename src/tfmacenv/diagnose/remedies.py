"""The commands to offer. Each `tfmacenv create` is first checked with the resolver."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.actions import Pip, folder_has_lock
from tfmacenv.diagnose.candidates import DiagnosisContext
from tfmacenv.diagnose.replay import Reason
from tfmacenv.diagnose.signatures import Cause, FixTemplate, load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding, Fix, Shell
from tfmacenv.matrix.pair import DISTRIBUTIONS, PAIR_NAMES, PLUGIN
from tfmacenv.project.spec import DEFAULT_PROFILE, Spec
from tfmacenv.resolver.choose import best_first
from tfmacenv.resolver.requirements import requirements_for
from tfmacenv.resolver.select import Selection, fits
from tfmacenv.resolver.suggest import offer, search
from tfmacenv.target import Target, dotted

_TEXT = "tensorflow-text"
_NOT_FIXED_BY_CREATE = ("index-unreachable", "not-macos", "pip-too-old")
_ADD = {
    "poetry": "poetry add",
    "pdm": "pdm add",
    "pipenv": "pipenv install",
    "uv": "uv add",
    "uv pip": "uv pip install",
}


def finding_for(
    context: DiagnosisContext, id: str, summary: str, *evidence: str, fix: list[Fix] | None = None
) -> Finding:
    """Return an error with its cause's advice, and its cause's fixes unless `fix` is given."""
    cause = load_signatures().causes[id]
    if fix is None:
        fix = shell_fixes(cause.fix) + CreateFixes.of(context).for_cause(cause)
    return Finding(id, "error", summary, tuple(filter(None, evidence)), tuple(fix), cause.advice)


def shell_fixes(
    templates: Iterable[FixTemplate], installer: str = "pip", requirement: str = ""
) -> list[Fix]:
    """Fill in the commands of signatures.toml that suit the installer."""
    return [
        Fix(Shell(template.run.replace("{requirement}", shlex.quote(requirement))), template.label)
        for template in templates
        if template.installer in ("", installer)
    ]


def install_fix(installer: str, name: str, version: Version, label: str) -> Fix:
    """Offer to install a release with the user's own installer."""
    pin = f"{name}=={version}"
    if installer in _ADD:
        return Fix(Shell(f"{_ADD[installer]} {pin}"), label)
    return Fix(Pip(None, "install", (pin,)), label)


def wheel_fixes(
    create: CreateFixes, reason: Reason, unmet: UnmetRequirement, version: Version | None = None
) -> list[Fix]:
    """Return the fixes for a missing wheel. `version` is the release to keep, if possible."""
    cause = load_signatures().causes[reason.cause]
    fixes = shell_fixes(cause.fix, requirement=str(unmet))
    name, version = reason.instead or (unmet.name, version)
    if create.target is None or cause.id in _NOT_FIXED_BY_CREATE:
        return fixes
    is_tensorflow = name in (*PAIR_NAMES, *load_signatures().wrong_names)
    if name == _TEXT:
        fixes += create.with_text(version)
    elif is_tensorflow and cause.create:
        fixes += create.for_cause(cause)
    elif is_tensorflow or cause.id == "rosetta-python":
        fixes += create.nearest(name, version)
    elif reason.python:
        fixes.append(Fix.of(f"python{dotted(reason.python)}", "-m", "venv", ".venv"))
    return fixes


class CreateFixes:
    """The `tfmacenv create` commands that work on a target. Without a target there are none."""

    def __init__(self, context: DiagnosisContext, target: Target | None) -> None:
        self.matrix, self.action, self.target = context.matrix, context.action, target
        self._on = context.action.spec.with_stack
        self._locked, self._users_python = context.locked, context.python

    @classmethod
    def of(cls, context: DiagnosisContext) -> CreateFixes:
        return cls(context, context.fix_target())

    def for_cause(self, cause: Cause) -> list[Fix]:
        """Offer the profiles that the cause names."""
        return [
            self._offer(found, label)
            for profile, label in cause.create.items()
            for found in self._first([self._on(profile)])
        ]

    def with_text(self, version: Version | None) -> list[Fix]:
        """Offer tensorflow-text with the TensorFlow of the same minor version, which it needs."""
        spec = self._on(DEFAULT_PROFILE)
        listed = requirements_for(spec, self.target).requirements if self.target else ()
        if not any(line.name == _TEXT for line in listed):
            spec = replace(spec, requirements=(*spec.requirements, _TEXT))
            spec = spec.with_requirement(Requirement(_TEXT))
        same = [spec.with_stack(None, f"{version.major}.{version.minor}")] if version else []
        return [self._offer(found) for found in self._first([*same, spec])]

    def nearest(self, name: str = "", version: Version | None = None) -> list[Fix]:
        """Offer to keep the release. If that needs another Python, also offer to keep Python."""
        if not self.target:
            return []
        usual = self._on(DEFAULT_PROFILE)
        same = self._same_release(name, version, self.target) if version else ()
        found = self._first(chain(same, [usual]))
        if not found or found[0].target.python != self.target.python:
            found += islice(search(self.matrix, self.target, [usual, self._on("cpu")]), 1)
        return [self._offer(selection) for selection in found]

    def _same_release(self, name: str, version: Version, target: Target) -> Iterator[Spec]:
        if name == PLUGIN:
            for usual in self._first([self._on(DEFAULT_PROFILE)]):
                if usual.stack.metal == version:
                    yield usual.spec
            rows = self.matrix.usable(target.arch)
            for stack in best_first([row for row in rows if row.metal == version]):
                yield self._on(tensorflow=str(stack.tensorflow), metal=str(version))
        elif name in DISTRIBUTIONS:
            for profile in (None, "cpu"):
                yield self._on(profile, str(version))
                yield self._on(profile, f"{version.major}.{version.minor}")

    def _first(self, specs: Iterable[Spec]) -> list[Selection]:
        """Return the first spec that fits, on any Python, as a list of one or none."""
        found = search(self.matrix, self.target, specs, "newest") if self.target else ()
        return list(islice(found, 1))

    def _offer(self, found: Selection, label: str = "") -> Fix:
        spec = found.spec
        is_default = spec.profile == DEFAULT_PROFILE and not found.user.tensorflow
        if self._is_locked(found):  # then a bare create gets the lock's pins too
            spec, found = Spec(), self._on_locked_python(found)
        elif is_default and not (folder_has_lock() or spec.project):  # they may name a profile
            spec = replace(spec, profile=None)
        return offer(replace(found, spec=spec), self.action, found.target, label)

    def _is_locked(self, found: Selection) -> bool:
        """Whether the folder's lock asks for the same stack and packages."""
        own = self.action.spec
        if not self._locked or self.action.has_flags or own.with_stack() != found.spec.with_stack():
            return False
        locked = fits(self.matrix, found.target, own)
        return locked is not None and locked.stack == found.stack

    def _on_locked_python(self, found: Selection) -> Selection:
        """Move to a Python that the lock covers, unless the user's own is being kept."""
        target = found.target
        pythons = [t.python for t in self._locked if t.python and t.platform == target.platform]
        if not pythons or target.python in (*pythons, self._users_python):
            return found
        return fits(self.matrix, replace(target, python=max(pythons)), found.spec) or found
