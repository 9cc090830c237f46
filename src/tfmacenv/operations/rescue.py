"""Commands that work when the user's extras do not resolve. Each is tried before it is offered."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfmacenv.errors import InstallerFailed, TfmacenvError
from tfmacenv.findings import Fix
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Engine
from tfmacenv.installers.solve import solve
from tfmacenv.matrix.model import Matrix
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import fits
from tfmacenv.target import dotted


def rescues(
    failure: InstallerFailed,
    matrix: Matrix,
    plan: Plan,
    request: Request,
    local: Sequence[str],
    engine: Engine,
    python: Interpreter,
) -> Iterator[Fix]:
    flag = ("--python", dotted(python.minor))
    # Trying this one would run the package's build, which only the user may ask for.
    if unbuilt := re.search(r"([\w.-]+)\S* ha(?:s|ve) no usable wheels", failure.output):
        argv = replace(request, build=(*request.build, unbuilt[1])).argv(*flag)
        yield Fix.of(*argv, label=f"Try building {unbuilt[1]} from source")
    tried = {plan.stack}
    for profile in () if "not found in" in failure.output else matrix.profiles:
        other = replace(request, profile=profile.name, tensorflow=None, metal=None)
        target = (
            plan.target if fits(matrix, plan.target, other) else replace(plan.target, python=None)
        )
        try:
            candidate = resolve(matrix, target, other)
            if candidate.stack in tried:
                continue
            tried.add(candidate.stack)
            solve(candidate, engine, local=local, python=python if target.python else None)
        except TfmacenvError:
            continue
        device = "" if candidate.stack.metal else ", CPU only,"
        label = f"TensorFlow {candidate.tensorflow}{device} resolves"
        yield Fix.of(*other.argv("--python", candidate.target.to_json()["python"]), label=label)
        return
    yield Fix.of(*request.without_extras().argv(*flag), label="Without your extras")
