"""From a log to findings, the likeliest cause first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from tfmacenv.diagnose import anomalies, values
from tfmacenv.diagnose import facts as clues
from tfmacenv.diagnose import installed_packages as installed
from tfmacenv.diagnose import unmet as demands
from tfmacenv.diagnose.availability import Catalog, shipped_catalog
from tfmacenv.diagnose.candidates import is_from_elsewhere
from tfmacenv.diagnose.log import LogText
from tfmacenv.diagnose.missing_wheel import DiagnosisContext, explain_unmet
from tfmacenv.diagnose.reading import excerpt, split
from tfmacenv.diagnose.remedies import finding_for, in_own_words
from tfmacenv.diagnose.signatures import Signature, load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding, by_importance
from tfmacenv.matrix.model import Matrix
from tfmacenv.target import PartialTarget, Target

_TENSORFLOW = ("tensorflow", "keras", "tensorboard", "libmetal_plugin", "import tf", ">>> tf.")
_INSTALLER = (
    *("pip install", "pip3 install", "pip download", "/simple", "pip._vendor", "pip/_vendor"),
    *("from versions:", "uv pip", "uv sync", "uv add", "uv lock", "no solution found", ".whl"),
    *("poetry add", "poetry install", "poetry lock", "poetry update", "resolving dependencies"),
    *("pipenv install", "pipenv lock", "pdm add", "pdm install", "pdm lock", "repodata"),
    *("conda install", "conda create", "condahttperror", "condasslerror", "solving environment"),
    *("resolutionimpossible", "version solving failed", "conflicting dependencies", "libmamba"),
    *(
        "unable to find a resolution",
        "unsatisfiable",
        "resolved dependencies",
        "failed to fetch: http",
    ),
    *("failed to download `", "all attempts to connect to", "collecting tensorflow", "pip-compile"),
    *("pip-sync", "pixi ", "hatch ", "rye ", "mamba ", "conda env", "installing dependencies"),
    *("installing tensorflow", "install_tensorflow", "pdm sync", "pipenv sync", "uv run"),
)
_METAL = (
    *("metal device", "name: metal", "metal_plugin", "tensorflow-metal", "tensorflow_metal"),
    *("platform metal", "pluggable_device", "plugin optimizer for device_type gpu", "on metal"),
)
_OTHER_FRAMEWORKS = ("torch", "aten::", "import jax", "jax/", "jax-metal", "mlx.", "llama")
_NVIDIA = ("cuda_", "libcuda", "libcudnn", "cudnn version", "nvidia", "compute capability")


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    scene: DiagnosisContext
    demands: list[UnmetRequirement]


def explain_output(text: str, target: Target | None, matrix: Matrix) -> list[Finding]:
    """The known causes of a failure of our own, of an installer or of an import, on `target`."""
    given = PartialTarget.of(target) if target else PartialTarget()
    found = diagnose(read_log(split(text)), given, ours=True).findings
    return [finding for finding in found if finding.severity != "info"]


def read_log(chunks: Iterable[str]) -> LogText:
    readers = (clues, demands, installed, anomalies, values)
    phrases = [phrase for reader in readers for phrase in reader.PHRASES]
    return LogText(excerpt(chunks, [*load_signatures().phrases(), *phrases, *_METAL]))


def diagnose(
    log: LogText,
    given: PartialTarget,
    *,
    host: PartialTarget | None = None,
    catalogs: Callable[[str], Catalog] = shipped_catalog,
    ours: bool = False,
) -> Diagnosis:
    """`host` is this Mac, and fills in for flags.

    With `ours` the log is known to be of a TensorFlow job, whichever package it names.
    """
    found = clues.read_facts(log)
    if host and not is_from_elsewhere(found, host):
        given = replace(host, python=given.python, arch=given.arch)
    unmet = demands.read_unmet(log)
    scene = DiagnosisContext(found, given, catalogs)
    holds = _conditions(log, scene, ours)
    related = [d for d in unmet if not d.wheel or ours or _related(d.name, log)]
    findings: dict[str, Finding] = {}
    for finding in _findings(log, scene, related, holds, ours):
        findings.setdefault(finding.id, finding)
    unexplained = not unmet and all(f.severity == "info" for f in findings.values())
    if unexplained and "installer" in holds and not log.mentions("Successfully installed"):
        for demand in demands.guess_unmet(log):
            for finding in explain_unmet(demand, scene):
                findings.setdefault(finding.id, finding)
    return Diagnosis(by_importance(findings.values()), scene, unmet)


def _related(name: str, log: LogText) -> bool:
    dependency = name in load_signatures().dependencies
    return name.startswith("tensorflow") or (dependency and log.mentions("tensorflow"))


def _conditions(log: LogText, scene: DiagnosisContext, ours: bool) -> set[str]:
    """Which of the signatures' `needs` hold."""
    process, given = scene.likeliest, scene.given
    hardware = given.hardware if given.os == "macos" else None
    hardware = hardware or (scene.clues.hardware.value if scene.clues.hardware else None)
    named = log.mentions(*_TENSORFLOW)
    foreign = not named and log.mentions(*_OTHER_FRAMEWORKS)
    on_metal = log.mentions(*_METAL) and not foreign
    known_mac = bool(given.os or scene.clues.os)
    mac = on_metal or (process.os == "macos" and not log.mentions(*_NVIDIA))
    names = (*load_signatures().dependencies, "grpc", "google/protobuf")
    folders = [f"site-packages/{name.replace('-', '_')}" for name in names]
    conditions = {
        # A paste that shows no package at all is taken to be about ours.
        "tensorflow": ours
        or named
        or on_metal
        or (not foreign and (log.mentions(*folders) or not log.mentions("site-packages/"))),
        "installer": log.mentions(*_INSTALLER) or (ours and not log.mentions("Traceback")),
        "mac": mac,
        "rosetta": process.rosetta,
        "ours": ours,
        "apple-silicon": hardware == "arm64" or (mac and hardware is None),
        "metal": on_metal or (mac and known_mac and not foreign and log.mentions("gpu")),
    }
    return {name for name, holds in conditions.items() if holds}


def _findings(
    log: LogText,
    scene: DiagnosisContext,
    unmet: list[UnmetRequirement],
    holds: set[str],
    ours: bool,
) -> Iterator[Finding]:
    """In order: a failure of a later stage shows that the earlier ones were overcome."""
    knowledge = load_signatures()
    matched = [(s, lines) for s in knowledge.signatures if (lines := s.match(log, holds))]

    def signed(choose: Callable[[Signature], bool]) -> list[Finding]:
        return [_signed(s, lines, log, scene) for s, lines in matched if choose(s)]

    def installing(signature: Signature) -> bool:
        return knowledge.causes[signature.cause].kind == "Install"

    yield from signed(lambda s: not installing(s) and not s.symptom)
    seen = [*anomalies.drifts(log)] if "metal" in holds else []
    if holds >= {"mac", "tensorflow"}:
        seen += values.impossible_values(log)
    for anomaly in seen:
        yield finding_for(anomaly.cause, scene.usual_target, anomaly.summary, anomaly.evidence)
    # With no index, "no such version" means nothing. A list of versions shows that one answered.
    unreachable = signed(lambda s: s.cause == "index-unreachable")
    if unreachable and not any(demand.offered for demand in unmet):
        yield unreachable[0]
        return
    yield from installed.cuda_extra(log, scene)
    missing = [finding for demand in unmet for finding in explain_unmet(demand, scene)]
    missing += installed.conda_python(log, scene)
    yield from missing
    yield from installed.failed_builds(log, scene, any_package=ours)
    yield from installed.lone_stub(log, scene)
    if not missing:  # uv and Poetry word a missing wheel as a conflict
        yield from signed(
            lambda s: installing(s) and not s.symptom and s.cause != "index-unreachable"
        )
    yield from installed.unloadable_pair(scene)
    yield from signed(lambda s: s.symptom)


def _signed(
    signature: Signature, lines: tuple[str, ...], log: LogText, scene: DiagnosisContext
) -> Finding:
    fix = in_own_words(signature.fix, scene.clues.installer)
    plain = finding_for(
        signature.cause, scene.usual_target, signature.describe(log), *lines, fix=fix
    )
    return replace(plain, severity=signature.severity, advice=signature.advice)
