"""The nearest commands that work. Each is put to the resolver before it is offered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tfmacenv.findings import Fix, Shell
from tfmacenv.matrix.model import Matrix, Stack, matches_prefix
from tfmacenv.resolver.choose import NoCompatibleStack, best_first, mac_arch
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.requirements import pinned, requirements_for
from tfmacenv.resolver.select import Selection, fits, profile_of
from tfmacenv.target import PYTHONS, Target, dotted

_MOST = 4


def alternatives(
    matrix: Matrix, target: Target, request: Request, refusal: NoCompatibleStack
) -> list[Fix]:
    """The smallest change first."""
    native = replace(target, arch=target.hardware)
    fixes: dict[tuple[Stack, object], Fix] = {}
    for changed, keep_python in _changes(matrix, native, request, refusal):
        changed = replace(changed, build=tuple(dict.fromkeys(changed.build)))
        found = _nearest(matrix, native, changed, keep_python)
        if found and len(fixes) < _MOST:
            # Without the flag, create takes the newest Python that fits, and that is as good.
            python = found.target.python if target.python else None
            more = ["--python", dotted(python)] if python else []
            more += ["--arch", native.arch] if target.rosetta else []
            unneeded = set(refusal.stack.build if refusal.stack else ()) - set(found.stack.build)
            build = tuple(n for n in changed.build if n in request.build or n not in unneeded)
            argv = replace(changed, build=build).argv(*more)
            fixes.setdefault((found.stack, python), Fix.of(*argv, label=_label(found, target)))
    upgrade = []
    if refusal.id == "macos-too-old":
        upgrade = [Fix(Shell("softwareupdate --list-full-installers"), "Upgrade macOS")]
    if refusal.id == "macos-version-compat":
        upgrade = [Fix(Shell("sw_vers -productVersion"), "Find the real version")]
    return [*fixes.values(), *upgrade]


def _changes(
    matrix: Matrix, target: Target, request: Request, refusal: NoCompatibleStack
) -> Iterator[tuple[Request, bool]]:
    """Requests to try, each with whether it is worth offering only on the same Python."""
    if refusal.stack:
        request = replace(request, build=(*request.build, *refusal.stack.build))
    yield request, False
    cpu = profile_of(matrix, request).cpu
    arch, wished = mac_arch(target), pinned(requirements_for(request, target).tensorflow)
    asked = request.tensorflow or (str(wished) if wished and not request.profile else None)
    rows = best_first([s for s in matrix.stacks if s.arch == arch and s.metal and not s.broken])
    bare = replace(request, profile=None, tensorflow=None, metal=None)
    if request.metal:
        if usual := _nearest(matrix, target, replace(request, metal=None), False):
            yield replace(request, metal=str(usual.stack.metal)), False
        made_for = sorted(
            rows, key=lambda row: not (row.metal and matches_prefix(request.metal, row.metal))
        )
        paired = (replace(request, tensorflow=stack.minor) for stack in made_for)
        if match := next((r for r in paired if fits(matrix, target, r)), None):
            yield match, True
    if asked and asked.count(".") > 1:
        yield replace(request, tensorflow=".".join(asked.split(".")[:2]), metal=None), False
    without_plugin = [replace(bare, profile=p.name) for p in matrix.profiles if p.cpu]
    if not cpu:
        # Someone who asked for too new a release wants the newest that works.
        late = refusal.id in ("plugin-abi-mismatch", "intel-dropped") and not request.metal
        profiles = sorted(
            matrix.profiles, key=lambda profile: not (late and profile.name == "latest")
        )
        others = [replace(bare, profile=profile.name) for profile in profiles if not profile.cpu]
        others += [replace(bare, tensorflow=stack.minor) for stack in rows]
        same_python = next((other for other in others if fits(matrix, target, other)), None)
        if same_python or asked:
            yield same_python or others[0], False
    for other in without_plugin[:1]:
        kept = replace(other, tensorflow=asked)
        yield (kept if asked and fits(matrix, target, kept) else other), False


def _nearest(matrix: Matrix, target: Target, request: Request, keep: bool) -> Selection | None:
    """The request on the user's Python, or else on the closest one that it fits."""
    python = target.python
    found = fits(matrix, target, request)
    if found or keep or python is None:
        return found
    closest = sorted(PYTHONS, key=lambda other: (abs(other[1] - python[1]), -other[1]))
    tries = (fits(matrix, replace(target, python=other), request) for other in closest)
    return next(filter(None, tries), None)


def _label(found: Selection, asked: Target) -> str:
    device = "GPU" if found.stack.metal else "CPU only"
    if not asked.is_mac and found.stack.metal:
        device = "twin"
    python = found.target.python
    moved = f", Python {dotted(python)}" if python and asked.python not in (None, python) else ""
    return f"TensorFlow {found.stack.tensorflow}, {device}{moved}"
