"""What repair says when an environment cannot be mended in place."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from packaging.utils import canonicalize_name

from tfmacenv.actions import DEFAULT_ENGINE, DEFAULT_VENV, Create, Repair, SpecAction
from tfmacenv.doctor.context import DoctorContext
from tfmacenv.environments.context import THIRD_PARTY_PLUGIN
from tfmacenv.environments.faults import broken_python, half_built
from tfmacenv.environments.mendable import under_rosetta
from tfmacenv.environments.packages import InstalledPackages
from tfmacenv.errors import InputError, NoFitError, TfmacenvError, UsageError
from tfmacenv.files import free_name
from tfmacenv.findings import Fix, Reporter, Shell
from tfmacenv.fit.offers import Offers
from tfmacenv.fit.outcome import Fit
from tfmacenv.fit.search import PackageSearch
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import read_settings
from tfmacenv.project.load import load_spec
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import NoCompatibleStack
from tfmacenv.resolver.nearest import choices, fits_nearest
from tfmacenv.resolver.resolve import resolve
from tfmacenv.resolver.select import select
from tfmacenv.resolver.suggest import spec_for_fixes
from tfmacenv.target import Target, dotted


def require_mendable(context: DoctorContext, action: Repair, dry_run: bool) -> None:
    """Raise unless packages may be changed there, or with `dry_run` a change be planned."""
    environment, target = context.environment, context.target
    path, own = environment.path, environment.interpreter
    if environment.unfinished:
        raise TfmacenvError.of(half_built(context))
    if environment.python and not (environment.venv_settings or environment.is_conda):
        summary = f"{path} is not a venv or a conda prefix, and other programs may rely on it."
        raise InputError(summary, id="system-python", advice=["It was left alone."])
    if under_rosetta(context):
        summary = f"{path} has an Intel Python, which runs under Rosetta and cannot use the GPU."
        raise NoFitError(summary, id="rosetta-python")
    if environment.system == "Windows":
        raise InputError(f"{path} is for Windows.", id="not-macos")
    if environment.python and not own and not context.elsewhere:
        raise NoFitError.of(replace(broken_python(context), fix=()))
    if target.python is None:
        raise UsageError(f"Nothing in {path} says which Python it is for. Give --python.")
    if not dry_run and not (own and own.minor == target.python):
        raise InputError(
            f"{path} has no Python {dotted(target.python)} that runs here.",
            id="no-environment",
            fix=[Fix(Shell(f"{action.command} --dry-run"), "See the plan")],
        )


def no_stack(context: DoctorContext, wants_gpu: bool) -> NoFitError:
    """The error for an environment whose Python or macOS has no stack."""
    spec = Spec(tensorflow="2") if wants_gpu else Spec("cpu", "2")
    try:
        select(context.matrix, context.target, spec)
        id, why = "no-stack", "No stack in the matrix fits it."
    except NoCompatibleStack as refusal:
        id, why = refusal.id, refusal.summary
    return NoFitError(f"{context.environment.path} cannot be mended in place. {why}", id=id)


def new_venv(context: DoctorContext, action: Repair, ui: Reporter) -> list[Fix]:
    """The command that builds a venv beside the environment, with the user's packages."""
    environment, matrix = context.environment, context.matrix
    if environment.system == "Windows":
        return []
    spec = _carrying(context)
    target = replace(context.target, arch=context.target.hardware, python=None)
    for each in (spec, spec.with_stack(), spec.with_stack("cpu")):
        if found := fits_nearest(matrix, target, each):
            beside = Create(free_name(DEFAULT_VENV), name_path=True, spec=each, has_flags=True)
            beside = replace(beside.on_python(found.target.python), engine=action.engine)
            fix = Fix(beside, "A new venv with your packages")
            return [_resolved(fix, context, target, ui)]
    return []


def _carrying(context: DoctorContext) -> Spec:
    """The request of one of our venvs or of the project, and what was installed by hand."""
    packages, spec = InstalledPackages(context.environment, context.target), context.spec
    record = context.environment.record
    listed: set[str] = {canonicalize_name(line.name) for line in spec.parsed.requirements}
    listed |= {*(record.installed if record else ()), *packages.of_tensorflow, THIRD_PARTY_PLUGIN}
    # A folder that has gone cannot be installed again.
    listed |= {name for path, name in packages.by_path.items() if not path.exists()}
    listed |= {dist.name for dist in context.environment.tensorflows}
    lines = [packages.line(name) for name in packages.top_level if name not in listed]
    flags = replace(spec, requirements=(*spec.requirements, *lines)).flags()
    return spec_for_fixes(context.matrix, flags)


def _resolved(fix: Fix, context: DoctorContext, target: Target, ui: Reporter) -> Fix:
    """The fix, changed so that it resolves. It stays as it is if that cannot be found out."""
    assert isinstance(fix.action, Create)
    if not fix.action.spec.has_packages:
        return fix
    ui.progress("Resolving your packages for a new venv")
    matrix, log = context.matrix, InstallLog("repair")
    search = PackageSearch(
        matrix, open_engine(DEFAULT_ENGINE, read_settings(), log, ui.progress)[0], ui.progress
    )
    found: list[Fit] = []

    def resolve_offer(offer: SpecAction) -> None:
        spec = load_spec(offer.spec.flags())
        plan = resolve(matrix, target, replace(offer, spec=spec))
        found.append(search.find(plan, choices(matrix, target, plan.spec)))

    with suppress(TfmacenvError):
        changed = Offers(search, fix.action, target, resolve_offer).nearest(fix)
        if changed and isinstance(changed.action, Create):
            python = found[-1].plan.target.python if found else None
            return replace(changed, action=changed.action.on_python(python))
    return fix
