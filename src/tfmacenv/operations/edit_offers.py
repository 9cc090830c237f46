"""Turning the commands that create and lock would offer into ones for add."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tfmacenv.actions import Create, Edit, SpecAction, WriteLock
from tfmacenv.errors import TfmacenvError
from tfmacenv.findings import Fix
from tfmacenv.fit.changes import Changes
from tfmacenv.matrix.pair import DISTRIBUTIONS
from tfmacenv.project.line import Line
from tfmacenv.project.loosen import loosen
from tfmacenv.project.spec import STACK_SETTINGS, Spec
from tfmacenv.project.user_requirements import read_requirements
from tfmacenv.target import Minor


def with_edit_offers(
    error: TfmacenvError, action: Edit, base: Spec, python: Minor | None
) -> TfmacenvError:
    """The error with its offers translated. They were made from the edited request, `base`."""
    fixes = (_translated(fix, action, base, python) for fix in error.cause.fix)
    found = {fix.action.command: fix for fix in fixes if fix and fix.action != action}
    advice = (*error.cause.advice, *_listed_elsewhere(action, base))
    return error.amended(fix=tuple(found.values()), advice=advice)


def _listed_elsewhere(action: Edit, base: Spec) -> Iterator[str]:
    """Advice for a new version that a line rules out, in a file or a group that is not edited."""
    places = [*map(str, base.requirements_files), *(f"the group {name}" for name in base.groups)]
    for new in filter(None, (Line.parse(text, Path()).requirement for text in action.packages)):
        for old in (*base.parsed.requirements, *base.parsed.constraints):
            same = canonicalize_name(old.name) == canonicalize_name(new.name)
            if places and same and (old.specifier & new.specifier).is_unsatisfiable():
                yield f"Change `{old}` in {' or '.join(places)}, which add does not edit."


def needed_builds(error: TfmacenvError, action: Edit) -> list[str]:
    """The packages to build from source, if that is all that the first offer changes."""
    offer = error.cause.fix[0].action if error.cause.fix else None
    if not isinstance(offer, Edit):
        return []
    same = replace(offer, settings=replace(offer.settings, build=action.settings.build)) == action
    return [name for name in offer.settings.build if same and name not in action.settings.build]


def _translated(fix: Fix, action: Edit, base: Spec, python: Minor | None) -> Fix | None:
    offer = fix.action
    if not isinstance(offer, (Create, WriteLock)):
        return fix
    spec = offer.spec
    if isinstance(offer, WriteLock) and (spec.platforms, spec.macos) != (
        base.platforms,
        base.macos,
    ):
        narrower = WriteLock(offer.path, Spec(platforms=spec.platforms, macos=spec.macos))
        return Fix(narrower, f"{fix.label or 'Change the lock'}, and then try again")
    return _as_add(offer, fix.label, action, base, python) if action.verb == "add" else None


def _as_add(
    offer: SpecAction, label: str, action: Edit, base: Spec, python: Minor | None
) -> Fix | None:
    spec = offer.spec
    own = {Line.parse(text, Path()).key: text for text in action.packages}
    before, after = _limits(base), _limits(spec)
    if gone := [name for name in before if name not in after]:
        if not own.keys().isdisjoint(gone):
            return None
        removal = replace(action, verb="remove", packages=tuple(gone), settings=Spec())
        return Fix(removal, "Or remove what is in the way, and then try again")
    unpin = [name for name in before if before[name] and not after[name]]
    packages = [Changes(unpin=(*unpin,)).line(text) for text in action.packages]
    packages = [_on_stack(text, spec) for text in packages]
    packages += [name for name in after if name not in before]
    settings = replace(
        _with_stack_and_python(action.settings, offer, base, python),
        build=(*action.settings.build, *(name for name in spec.build if name not in base.build)),
        unpin=(*action.settings.unpin, *(name for name in unpin if name not in own)),
    )
    return Fix(replace(action, packages=tuple(packages), settings=settings), label)


def _on_stack(text: str, spec: Spec) -> str:
    """The line, without a TensorFlow version that the offer's own stack would overrule."""
    line = Line.parse(text, Path())
    if line.key not in DISTRIBUTIONS or not line.requirement:
        return text
    if spec.tensorflow:
        overruled = not line.requirement.specifier.contains(spec.tensorflow)
    else:
        overruled = spec.profile not in (None, "cpu")
    return line.requirement.name if overruled else text


def _with_stack_and_python(
    settings: Spec, offer: SpecAction, base: Spec, python: Minor | None
) -> Spec:
    stack = [getattr(offer.spec, name) for name in STACK_SETTINGS]
    if stack != [getattr(base, name) for name in STACK_SETTINGS]:
        settings = settings.with_stack(*stack) if any(stack) else settings.with_stack(None, "2")
    named = offer.machine.python if isinstance(offer, Create) else None
    named = named or next(iter(offer.spec.pythons), None)
    is_same = named in (None, python) or (python is None and named in base.pythons)
    return settings if is_same or named is None else replace(settings, pythons=(named,))


def _limits(spec: Spec) -> dict[str, bool]:
    """The packages that an offer's settings ask for, and whether each has a version limit."""
    lines = read_requirements(spec.requirements, spec.requirements_files, fetching=False)
    lines = loosen(lines, spec.unpin, spec.without)
    found: dict[str, bool] = {}
    for line in (*lines.requirements, *lines.constraints):
        name = canonicalize_name(line.name)
        found[name] = found.get(name, False) or bool(line.specifier)
    return found
