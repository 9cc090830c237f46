"""Checks the user's Keras settings and PYTHONPATH, which change how an environment behaves."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tfmacenv.environments.environment import Environment
from tfmacenv.files import free_name
from tfmacenv.findings import CheckResult, Finding, Fix, Severity, Shell, judged
from tfmacenv.host.keras_settings import KerasSettings, read_keras_settings
from tfmacenv.matrix.pair import PLUGIN, Pair, parse_version
from tfmacenv.redact import shortened
from tfmacenv.verify.context import VerifyContext
from tfmacenv.verify.failure import ProbeFailed
from tfmacenv.verify.session import user_python_path

CHECK = "settings"
_KERAS_ID, _PATH_ID = "keras-settings", "pythonpath-conflict"
_UNSET_PATH = Fix(Shell("export PYTHONPATH="), "In this shell")


def check_settings(context: VerifyContext) -> CheckResult:
    """Import Keras with the user's own settings. The other checks run on its defaults."""
    settings = read_keras_settings()
    environment = context.environment
    predicted = list(keras_findings(settings, environment.versions()))
    failure = None
    if not settings.are_defaults:
        context.progress("Importing Keras with your settings")
        with tempfile.TemporaryDirectory(prefix="tfmacenv-keras-") as home:
            # A copy, since Keras writes to its home folder.
            Path(home, "keras.json").write_text(json.dumps(settings.document))
            own = {"KERAS_HOME": home, "KERAS_BACKEND": settings.backend_variable}
            failure = _import_failure(context, own)
    if failure:
        summary = f"Keras does not start with the settings in {settings.path}."
        cause = next(iter(predicted), Finding(_KERAS_ID, "error", summary))
        findings = [replace(cause, severity="error", evidence=(failure.summary,))]
    else:  # the import worked, so any predicted error is wrong
        findings = [finding for finding in predicted if finding.severity != "error"]
    check, findings = judge_settings([*findings, *shadowed_packages(environment)])
    return replace(check, routine=check.status == "pass"), findings


def judge_settings(findings: list[Finding]) -> CheckResult:
    about = ("PYTHONPATH" if finding.id == _PATH_ID else "Keras settings" for finding in findings)
    summary = f"See below about your {' and '.join(dict.fromkeys(about))}."
    good = "Your Keras settings and PYTHONPATH work with this environment."
    return judged(CHECK, findings, good, summary)


def python_path_errors(context: VerifyContext) -> list[Finding]:
    """Return an error if a failed import succeeds without the user's PYTHONPATH."""
    if not user_python_path() or _import_failure(context, {"PYTHONPATH": ""}):
        return []
    summary = "Your PYTHONPATH stops TensorFlow from importing. It imports without it."
    evidence = (f"PYTHONPATH={os.environ['PYTHONPATH']}",)
    return [Finding(_PATH_ID, "error", summary, evidence, (_UNSET_PATH,))]


def _import_failure(context: VerifyContext, variables: Mapping[str, str]) -> ProbeFailed | None:
    try:
        with context.session.sibling(variables) as other:
            other.start()
    except ProbeFailed as failure:
        return failure
    return None


def keras_findings(settings: KerasSettings, versions: Mapping[str, str]) -> Iterator[Finding]:
    """Predict the problems that the settings cause with these packages. Runs nothing."""
    if settings.error:
        summary = f"Keras cannot start with {settings.path}: {settings.error}."
        aside = free_name(settings.path, ".old")
        fix = Fix.of("mv", settings.path, aside, label="Go back to the defaults")
        yield Finding(_KERAS_ID, "error", summary, fix=(fix,))
    pair, keras = Pair.of(versions), parse_version(versions.get("keras", ""))
    uses_tf_keras = settings.legacy and pair and pair.tensorflow.release >= (2, 15)
    if uses_tf_keras and "tf-keras" not in versions:
        summary = "TF_USE_LEGACY_KERAS is set and tf-keras is not installed, so tf.keras fails."
        fix = Fix(Shell("export TF_USE_LEGACY_KERAS=0"), "In this shell")
        advice = ("To keep the setting, add tf-keras to the environment's packages.",)
        yield Finding(_KERAS_ID, "error", summary, fix=(fix,), advice=advice)
    if settings.backend != "tensorflow" and keras and keras.major >= 3:
        yield _other_backend(settings, versions)
    if settings.value("floatx") == "float64" and PLUGIN in versions:
        summary = f"{settings.path} sets floatx to float64, which Apple's GPU cannot compute."
        advice = ('Keras models will run on the CPU or fail. Set "floatx": "float32" there.',)
        yield Finding(_KERAS_ID, "warning", summary, advice=advice)


def _other_backend(settings: KerasSettings, versions: Mapping[str, str]) -> Finding:
    source = "KERAS_BACKEND" if settings.backend_variable else settings.path
    severity: Severity = "error"
    if settings.legacy:
        severity, effect = "warning", "so `import keras` does not use TensorFlow. tf.keras does"
    elif settings.backend == "keras":  # a wrong name that is also an installed package
        effect = "which is not a backend, so tf.keras fails"
    elif settings.backend == "numpy" and "jax" not in versions:
        effect = "which needs jax, so tf.keras fails"
    elif settings.backend in versions:
        severity, effect = "warning", "so Keras and tf.keras do not use TensorFlow or its GPU"
    else:
        effect = "which is not installed, so tf.keras fails"
    summary = f"{source} sets Keras's backend to {shortened(settings.backend, 40)!r}, {effect}."
    advice = 'For a permanent fix, set "backend": "tensorflow" in that file.'
    if settings.backend_variable:
        advice = "For a permanent fix, change KERAS_BACKEND in your shell's start-up file."
    fix = Fix(Shell("export KERAS_BACKEND=tensorflow"), "In this shell")
    return Finding(_KERAS_ID, severity, summary, fix=(fix,), advice=(advice,))


def shadowed_packages(environment: Environment) -> list[Finding]:
    """Return a warning if PYTHONPATH hides the environment's TensorFlow, Keras or NumPy."""
    own = os.path.realpath(environment.site_packages)
    found = tuple(
        path
        for folder in user_python_path()
        if os.path.realpath(folder) != own
        for name in ("tensorflow", "keras", "numpy")
        for path in (f"{folder}/{name}/__init__.py", f"{folder}/{name}.py")
        if os.path.exists(path)
    )
    summary = "Your PYTHONPATH has packages that are imported instead of this environment's."
    return [Finding(_PATH_ID, "warning", summary, found, (_UNSET_PATH,))] if found else []
