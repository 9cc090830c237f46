"""Commands to offer when the user's packages do not resolve."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tfmacenv.actions import Create
from tfmacenv.errors import TfmacenvError
from tfmacenv.findings import Fix
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.failure import InstallFailure
from tfmacenv.installers.solve import resolve_dependencies
from tfmacenv.matrix.model import Matrix
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.suggest import each_profile, offer, search


def suggest_after_conflict(
    failure: InstallFailure,
    matrix: Matrix,
    plan: Plan,
    action: Create,
    engine: Engine,
    python: Interpreter,
) -> Iterator[Fix]:
    """Offer a source build, the first other profile that resolves, and the stack alone."""
    action, spec = action.on_python(python.minor), action.spec
    if (name := failure.without_wheel) and failure.has_source:
        # This one is not tried first: it would run the package's build, which needs consent.
        with_build = replace(spec, build=(*spec.build, name))
        yield Fix(replace(action, spec=with_build), f"Try building {name} from source")
    tried = {plan.stack}
    profiles = [] if failure.kind == "package-not-found" else each_profile(matrix, spec)
    for found in search(matrix, plan.target, profiles, "newest"):
        if found.stack in tried:
            continue
        tried.add(found.stack)
        with suppress(TfmacenvError):
            own = python if found.target.python == python.minor else None
            resolve_dependencies(make_plan(matrix, found), engine, python=own)
            device = "" if found.stack.metal else ", CPU only,"
            label = f"TensorFlow {found.stack.tensorflow}{device} resolves"
            yield offer(found, action, found.target, label)
            return
    # No flag takes away the packages that a project file lists.
    if not (spec.project and (spec.project.requirements or spec.project.requirements_files)):
        alone = replace(spec, requirements=(), requirements_files=())
        yield Fix(replace(action, spec=alone), "Without your packages")
