"""What is installed, against the matrix: TensorFlow, the pair, bounds, guards, known issues."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.version import Version

from tfmacenv.doctor.context import DoctorContext
from tfmacenv.doctor.installation import requirements
from tfmacenv.findings import Check, CheckResult, Finding, Fix, Severity, judged, skipped
from tfmacenv.host.keras_settings import read_keras_settings
from tfmacenv.matrix.evidence import evidence_for
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.model import Stack
from tfmacenv.matrix.pair import DISTRIBUTIONS, MAC_DISTRIBUTIONS, PLUGIN, Pair
from tfmacenv.resolver.plan import KnownIssue
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.select import fits
from tfmacenv.target import dotted
from tfmacenv.verify.guards import installed_guards
from tfmacenv.verify.settings import judge_settings, keras_findings, shadowed_packages

MISMATCH = "plugin-abi-mismatch"
_THIRD_PARTY_PLUGIN = "tensorflow-metal-plugin"
_NO_TENSORFLOW = "TensorFlow is not installed."
# Packages whose next major version stops TensorFlow importing, and the cause's id.
_BREAKING = {"numpy": "numpy-abi", "protobuf": "protobuf-too-new", "keras": "keras3-incompatible"}


def check_tensorflow(context: DoctorContext) -> CheckResult:
    installed = context.installed
    if installed.tensorflow_dist:
        name, version = installed.tensorflow_dist.name, installed.tensorflow_dist.version
        stubs = [
            d
            for d in installed.tensorflows
            if d != installed.tensorflow_dist and not installed.owns(d)
        ]
        beside = "".join(f", beside the stub {d.name} {d.version}" for d in stubs)
        return Check("tensorflow", "pass", f"{name} {version}{beside}."), []
    if not installed.tensorflows:
        severity: Severity = "error" if installed.metal else "warning"
        summary = "This environment has " + (
            "the plugin, but no TensorFlow." if installed.metal else "no TensorFlow."
        )
        finding = Finding("no-tensorflow", severity, summary, fix=context.rebuild("no-tensorflow"))
        return judged("tensorflow", [finding], "", _NO_TENSORFLOW)
    stub = installed.tensorflows[0]
    finding = Finding(
        "installer-metadata-mismatch",
        "error",
        f"{stub.name} {stub.version} is only a stub, and the distribution that holds its code is "
        "not installed, so there is no `tensorflow` to import.",
        ("Poetry and universal locks leave it out, when they read another platform's metadata.",),
        (
            *(
                context.pip("install", f"{name}=={stub.version}", label="Add it")
                for name in _payloads(context, stub.name)[:1]
            ),
            *context.rebuild("installer-metadata-mismatch"),
        ),
    )
    return Check("tensorflow", "fail", f"Only the stub {stub.name} {stub.version}."), [finding]


def _payloads(context: DoctorContext, stub: str) -> list[str]:
    # On a Mac the stub's own word is no guide: tensorflow-macos 2.15.1 requires itself.
    if context.target.is_mac:
        return [name for name in MAC_DISTRIBUTIONS if name != stub]
    return ["tensorflow-intel" if context.installed.system == "Windows" else "tensorflow-cpu-aws"]


def check_pair(context: DoctorContext, links: Check) -> CheckResult:
    """The versions against the matrix. Where the link check ran, the binaries outrank them."""
    installed, target = context.installed, context.target
    if not installed.tensorflow_dist or not installed.tensorflow:
        return skipped("pair", _NO_TENSORFLOW)
    if _THIRD_PARTY_PLUGIN in installed.versions and not installed.metal:
        summary = (
            f"{_THIRD_PARTY_PLUGIN} is not Apple's plugin, and the matrix knows nothing of it."
        )
        fix = (context.verify("Test it"),)
        finding = Finding("third-party-plugin", "warning", summary, fix=fix)
        return judged("pair", [finding], "", "The plugin is a third party's.")
    if not installed.metal:
        cost = ", so the Mac's GPU is not used" if target.is_mac else ""
        return skipped("pair", f"{PLUGIN} is not installed{cost}.")
    stack = Stack(
        installed.tensorflow_dist.name,
        installed.tensorflow,
        installed.metal,
        target.arch,
        (),
        (0, 0),
    )
    rows = [
        row
        for row in context.matrix.rows(stack, stack.arch)
        if row.distribution == stack.distribution
        and row.broken != "no-wheel-for-python-on-arch"  # somehow it has been installed
    ]
    row = next((row for row in rows if target.python in row.pythons), rows[0] if rows else None)
    problem = link_problem(context.matrix, stack, stack.arch)
    if links.status == "fail" and links.data["missing_libraries"] + links.data["missing_symbols"]:
        if problem:
            return Check("pair", "fail", f"{stack} cannot load."), []
        return Check("pair", "warn", f"{stack} is the claim, and the binaries differ."), []
    findings = list(_too_old(context, stack, row))
    if problem and links.status == "pass":
        summary = f"The binaries link, so they are not the {stack} that the metadata names."
        findings.append(
            Finding("metadata-differs", "warning", summary, fix=fixes_for_pair(context))
        )
    elif problem:
        summary = f"{PLUGIN} {stack.metal} cannot load with TensorFlow {stack.tensorflow}."
        evidence = (f"The plugin fails because {problem}.",)
        findings.append(Finding(MISMATCH, "error", summary, evidence, fixes_for_pair(context)))
    elif row and row.broken:
        summary = f"{stack} is known not to work."
        findings.append(Finding(row.broken, "error", summary, (row.note,), fixes_for_pair(context)))
    elif not row:
        summary = f"{stack} has no row in the matrix, so little is known of it."
        fix = (context.verify("Test it"),)
        findings.append(Finding("uncurated-pair", "warning", summary, fix=fix))
    known = evidence_for(row, context.matrix, target.python) if row else []
    good = f"{stack} is in the matrix" + (f" ({', '.join(known)})." if known else ".")
    return judged("pair", findings, good, f"{stack}.", evidence=known)


def _too_old(context: DoctorContext, stack: Stack, row: Stack | None) -> Iterator[Finding]:
    plugin = context.matrix.plugin(stack.metal) if stack.metal else None
    floor = max((row or stack).macos, plugin.macos.get(stack.arch, (0, 0)) if plugin else (0, 0))
    if context.target.macos and context.target.macos < floor:
        yield Finding(
            "plugin-needs-newer-macos",
            "error",
            f"{stack} needs macOS {dotted(floor)} or later, whatever its wheels' tags say, and "
            f"this is {dotted(context.target.macos)}.",
            fix=context.rebuild("macos-too-old"),
        )


def fixes_for_pair(context: DoctorContext) -> tuple[Fix, ...]:
    """The plugin that goes with this TensorFlow, if there is one, and then a new venv."""
    installed = context.installed
    found = installed.tensorflow and fits(
        context.matrix, context.target, Request(tensorflow=str(installed.tensorflow))
    )
    if (
        found
        and installed.tensorflow_dist
        and found.stack.distribution == installed.tensorflow_dist.name
    ):
        fix = replace(context.reinstall(f"{PLUGIN}=={found.stack.metal}"), label="The right plugin")
        return (fix, *context.rebuild(MISMATCH))
    name = _THIRD_PARTY_PLUGIN if _THIRD_PARTY_PLUGIN in installed.versions else PLUGIN
    return (*context.rebuild(MISMATCH), context.pip("uninstall", name, label="Keep it, on the CPU"))


def check_bounds(context: DoctorContext) -> CheckResult:
    """The matrix's bounds and companion rules, and what TensorFlow itself requires."""
    installed, version = context.installed, context.installed.tensorflow
    if not installed.tensorflow_dist or not version:
        return skipped("bounds", _NO_TENSORFLOW)
    scope = Pair("", version, installed.metal), context.target.arch
    declared = {needed.name: needed for needed in _declared(context)}
    findings = []
    for bound in context.matrix.bounds_for(*scope):
        limit = Requirement(str(bound.requirement))
        if (have := installed.versions.get(limit.name)) and not _allows(limit, have):
            if own := declared.pop(limit.name, None):
                limit.specifier &= own.specifier
            findings.append(_broken(context, limit, bound.why, "error"))
    for needed in declared.values():
        if (have := installed.versions.get(needed.name)) and not _allows(needed, have):
            fatal = needed.name in _BREAKING and _past_major(needed, have)
            why = f"{installed.tensorflow_dist.name} {version} requires it."
            findings.append(_broken(context, needed, why, "error" if fatal else "warning"))
    findings += _companions(context, version)
    names = {dist.name for dist in installed.distributions}
    # conda's packages do not all go by their names on an index.
    if not installed.is_conda and (absent := sorted(set(declared) - names)):
        findings.append(
            Finding(
                "missing-dependency",
                "warning",
                f"TensorFlow requires packages that are not here: {', '.join(absent)}.",
                fix=context.rebuild("missing-dependency"),
            )
        )
    good = "The other packages are versions that this TensorFlow works with."
    return judged("bounds", findings, good, "Some packages are missing or at the wrong version.")


def _declared(context: DoctorContext) -> Iterator[Requirement]:
    assert context.installed.tensorflow_dist
    markers = {
        **replace(context.target, python=context.target.python or (3, 12)).markers(),
        "extra": "",
    }
    if context.installed.system == "Windows":
        markers.update(platform_system="Windows", sys_platform="win32", os_name="nt")
    for needed in requirements(context.installed.tensorflow_dist):
        try:
            applies = not needed.marker or needed.marker.evaluate(markers)
        except (UndefinedComparison, UndefinedEnvironmentName, ValueError):
            continue
        if applies and needed.name not in DISTRIBUTIONS:
            needed.marker = None
            yield needed


def _allows(limit: Requirement, version: Version) -> bool:
    return limit.specifier.contains(version, prereleases=True)


def _past_major(limit: Requirement, have: Version) -> bool:
    """Whether the limit stops before the installed version's major even begins."""
    return (limit.specifier & f">={have.major}").is_unsatisfiable()


def _broken(context: DoctorContext, limit: Requirement, why: str, severity: Severity) -> Finding:
    have = context.installed.versions[limit.name]
    id = _BREAKING.get(limit.name) if _past_major(limit, have) else None
    return Finding(
        id or "dependency-conflict",
        severity,
        f"{limit.name} {have} is installed, and this environment needs {limit}.",
        (why,),
        (context.pip("install", limit, label="Change it"),),
    )


def _companions(context: DoctorContext, version: Version) -> Iterator[Finding]:
    versions, minor = context.installed.versions, f"{version.major}.{version.minor}"
    for rule in context.matrix.companions:
        have = versions.get(rule.package)
        if not have or not rule.scope.covers(
            Pair("", version, context.installed.metal), context.target.arch
        ):
            continue
        limit = rule.limit_for(minor)
        if not _allows(limit, have):
            yield replace(_broken(context, limit, rule.why, "warning"), id="companion-mismatch")
        for name in set(rule.adds) - set(versions):
            # Without its dependencies, which name a TensorFlow that may not be this one.
            fix = context.pip("install", "--no-deps", f"{name}=={minor}.*", label="Add it")
            summary = f"{rule.package} is installed without {name}."
            yield Finding("companion-mismatch", "warning", summary, (rule.why,), (fix,))


def check_settings(context: DoctorContext) -> CheckResult:
    environment = context.installed.environment
    if not context.installed.tensorflow_dist:
        return skipped("settings", _NO_TENSORFLOW)
    if context.elsewhere:
        return skipped("settings", "They are on the machine that the environment is for.")
    findings = keras_findings(read_keras_settings(), environment.versions())
    return judge_settings([*findings, *shadowed_packages(environment)])


def check_guards(context: DoctorContext) -> CheckResult:
    guards = installed_guards(context.installed.environment.site_packages)
    summary = f"Installed: {', '.join(guards)}." if guards else "None is installed."
    return Check("guards", "pass", summary, {"guards": guards}), []


def check_known_issues(context: DoctorContext, links: Check) -> CheckResult:
    installed = context.installed
    if not installed.tensorflow:
        return skipped("known-issues", _NO_TENSORFLOW)
    if not context.target.is_mac:
        return skipped("known-issues", "The matrix's known issues are about Macs.")
    metal = None if links.status == "fail" else installed.metal  # it will not get that far
    issues = context.matrix.issues_for(Pair("", installed.tensorflow, metal), context.target.arch)
    guarded = bool(installed_guards(installed.environment.site_packages))
    findings = []
    for issue in issues:
        if not issue.minor and not (issue.guarded and guarded):
            test = context.verify("Test for it")
            findings.append(
                Finding(
                    issue.finding,
                    "warning",
                    issue.summary,
                    (*context.matrix.sources(issue)[:2],),
                    (test,) if issue.guarded else (),
                    (issue.workaround,) if issue.workaround and not issue.guarded else (),
                )
            )
    line = f"{', '.join(issue.id for issue in issues)}." if issues else "None applies."
    listed = [KnownIssue(issue, (*context.matrix.sources(issue),)).to_json() for issue in issues]
    return judged("known-issues", findings, line, line, known_issues=listed)
