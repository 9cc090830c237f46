"""Faults that follow from which packages an installer reports having installed or built."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from tfmacenv.diagnose.log import LogText, shorten
from tfmacenv.diagnose.missing_wheel import DiagnosisContext, misnamed
from tfmacenv.diagnose.remedies import adding, finding_for, usual_fixes
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.diagnose.unmet import UnmetRequirement
from tfmacenv.findings import Finding
from tfmacenv.matrix.inventory import load_inventory
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.pair import MAC_DISTRIBUTIONS, PLUGIN
from tfmacenv.target import dotted, parse_python, span

_NAME = r"([A-Za-z][\w.-]{0,80})"
_BUILDS = (
    ("failed building wheel", rf"Failed building wheel for {_NAME}"),
    ("could not build wheels", rf"Could not build wheels for {_NAME}"),
    (
        "failed to build|download and build",
        rf"(?:Failed to (?:download and )?build|pip failed to build packages?):? [`']?{_NAME}",
    ),
    (
        "building wheel|setup.py install",
        rf"(?:wheel|install) for {_NAME}[^\n]{{0,60}}(?:error|not run)",
    ),
    (
        "pep 517 builds",
        rf"problem with (?:poetry but with )?{_NAME} \([^)]{{1,40}}\) not supporting",
    ),
)
# These name no package: it is the last source archive before them.
_ANONYMOUS = (
    *("metadata-generation-failed", "did not run successfully", "Command errored out with exit"),
    *("egg_info failed with error code", "Backend subprocess exited", "Build backend raised error"),
    *("subprocess-exited-with-error", "legacy-install-failure", "Cannot import 'setuptools.build"),
    *("Build backend failed", "build backend returned an error"),
)
_SOURCE = (
    rf"(?:(?<![\w.-]){_NAME}-\d[\w.]{{0,30}}\.(?:tar\.gz|zip)|(?:Collecting|fetch wheel:) {_NAME})"
)
_HOLLOW = (
    *("No module named 'tensorflow'", "module 'tensorflow' has no attribute"),
    *("from 'tensorflow' (unknown location)", "Import tensorflow could not be resolved"),
)
_ASKED = r"Using version \^(2\.\d\d\.\d) for tensorflow$|\btensorflow(?:==|@\^?)(2\.\d\d(?:\.\d)?)"
_CUDA = ("the requirement nvidia-", "the requirement tensorrt", "candidates for nvidia-")
_UNSOLVED = ("UnsatisfiableError", "could not solve")
# What only one project's build prints.
_OWN_WORDS = {
    "h5py": ("Unable to load dependency HDF5", "hdf5.h file not found"),
    "tensorflow-gpu": ("tensorflow-gpu package has been removed",),
}

# What a long log is searched for, besides the signatures.
PHRASES = (
    *(phrase for cue, _ in _BUILDS for phrase in cue.split("|")),
    *_ANONYMOUS,
    *_CUDA,
    *(phrase for phrases in _OWN_WORDS.values() for phrase in phrases),
    *_HOLLOW,
    *_UNSOLVED,
)


def failed_builds(log: LogText, scene: DiagnosisContext, any_package: bool) -> Iterator[Finding]:
    knowledge = load_signatures()
    failed = {
        canonicalize_name(match[1].rstrip(".")): shorten(match[0])
        for cue, pattern in reversed(_BUILDS)
        for match in log.matches(cue, pattern)
    }
    if not failed and (place := log.find(_ANONYMOUS)):
        sources = log.matches(".tar.gz|.zip|collecting|fetch wheel", _SOURCE)
        for match in ([match for match in sources if match[1]] or sources)[-1:]:
            failed[canonicalize_name(match[1] or match[2])] = log.quote(place)
    for name, phrases in _OWN_WORDS.items():
        if place := log.find(phrases):
            failed = {canonicalize_name(name): log.quote(place)}
    for name, line in failed.items():
        if name in knowledge.wrong_names:
            yield misnamed(UnmetRequirement(name, SpecifierSet(), line), scene)
        elif any_package or _is_for_tensorflow(name, log):
            if scene.likeliest.fault == "pip":
                summary = f"This pip is too old to recognise the wheels of {name}, so it built it."
                yield finding_for("pip-too-old", scene.usual_target, summary, line)
            summary = f"{name} has no wheel here, and building it from source failed."
            yield finding_for("source-build-failed", scene.usual_target, summary, line)


def _is_for_tensorflow(name: str, log: LogText) -> bool:
    """A usual dependency, one traced to TensorFlow, or one of an install of TensorFlow alone."""
    if name in load_signatures().dependencies or name.startswith("tensorflow"):
        return True
    project = re.escape(name).replace(r"\-", "[-_.]")
    traced = rf"(?i)\b{project}\b[^\n]{{0,80}}(?:\(from|included because)[^\n]{{0,200}}tensorflow"
    alone = r"(?:install|add)(?:\s(?:-U|--[\w-]{1,30}|['\"]?tensorflow\S{0,40})){1,8}$"
    commands = log.matches("tensorflow", alone)
    return bool(log.matches("tensorflow", traced)) or any("tensorflow" in c[0] for c in commands)


def conda_python(log: LogText, scene: DiagnosisContext) -> Iterator[Finding]:
    """conda words a Python that is too new or too old as a conflict."""
    needs = (
        r"\b(tensorflow(?:-[a-z]{1,12})?)(?:[-=\s][^\n]{0,60}?)? (?:requires|->) "
        r"python(?:\[version=')? "
        r"(>=3\.\d{1,2},<3\.\d[\d.a,<>=|]{0,200}(?<=\d))"
    )
    own = r"(?:Your python: python=|\bpython[=\s] (?==?3\.\d+\.?\*?[\s,]))=?(3\.\d{1,2})"
    ranges = log.matches("|".join(_UNSOLVED), needs)
    stated = [parse_python(match[1]) for match in log.matches("python", own)] if ranges else []
    python = stated[0] if stated else scene.given.python
    bounds = (re.findall(r">=3\.(\d\d?),<3\.(\d\d?)", match[2]) for match in ranges)
    built = [(3, n) for pairs in bounds for low, high in pairs for n in range(int(low), int(high))]
    if built and python and python not in built:
        yield finding_for(
            "python-too-new" if python > min(built) else "python-too-old",
            scene.usual_target,
            f"conda's {ranges[-1][1]} is for Python {span(built)}, and this is {dotted(python)}.",
            shorten(ranges[-1][0]),
            fix=usual_fixes(scene.usual_target),
        )


def cuda_extra(log: LogText, scene: DiagnosisContext) -> Iterator[Finding]:
    if scene.likeliest.os == "macos" and log.mentions("[and-cuda]"):
        found = log.find([*_CUDA, "nvidia-*has no wheels", "distribution nvidia-"])
        if found:
            why = (
                "tensorflow[and-cuda] is for NVIDIA GPUs. On a Mac the GPU needs tensorflow-metal."
            )
            yield misnamed(
                UnmetRequirement("tensorflow", SpecifierSet(), log.quote(found)), scene, why
            )


def lone_stub(log: LogText, scene: DiagnosisContext) -> Iterator[Finding]:
    """The import fails although TensorFlow was installed, and what was installed is a stub."""
    place = log.find(_HOLLOW)
    process, versions = scene.likeliest, scene.clues.versions
    if not place or (process.os, process.arch) != ("macos", "arm64"):
        return
    if not versions and scene.clues.installer not in ("pip", "conda"):
        # A locking installer may have printed nothing but what it was asked for.
        asked = log.matches("tensorflow", _ASKED)
        versions = {"tensorflow": Version(asked[-1][1] or asked[-1][2])} if asked else {}
    for name, other in (MAC_DISTRIBUTIONS, MAC_DISTRIBUTIONS[::-1]):
        if name not in versions or other in versions:
            continue
        wheels = load_inventory().release(name, versions[name])
        if any(wheel.stub and "macosx" in wheel.platform for wheel in wheels):
            finding = finding_for(
                "installer-metadata-mismatch",
                scene.usual_target,
                f"On Apple silicon {name} {versions[name]} is an empty stub, and the installer "
                f"left out {other}, which holds the code.",
                log.quote(place),
            )
            fix = adding(scene.clues.installer, other, versions[name], "Add it")
            yield replace(finding, fix=(fix, *finding.fix), advice=())


def unloadable_pair(scene: DiagnosisContext) -> Iterator[Finding]:
    """The install succeeded, and the first import will not."""
    versions = scene.clues.versions
    name = next((name for name in MAC_DISTRIBUTIONS if name in versions), None)
    plugin = load_matrix().plugin(versions[PLUGIN]) if name and PLUGIN in versions else None
    if name and plugin and not plugin.links.contains(versions[name], prereleases=True):
        yield finding_for(
            "plugin-abi-mismatch",
            scene.usual_target,
            f"{PLUGIN} {plugin.version} cannot load into TensorFlow {versions[name]}.",
            f"It loads with TensorFlow {plugin.links}.",
        )
