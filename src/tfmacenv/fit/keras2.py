"""Preferring Keras 2 for packages that are built on Keras and are older than Keras 3.

Such a package usually imports beside Keras 3, and fails only when it is used.
"""

from __future__ import annotations

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from tfmacenv.errors import InstallError
from tfmacenv.files import TEXT_LIMIT
from tfmacenv.findings import Finding
from tfmacenv.fit.outcome import Fit, moved
from tfmacenv.fit.search import Choices, PackageSearch
from tfmacenv.installers.engine import Package, scratch
from tfmacenv.matrix.packages import catalogue_names
from tfmacenv.parallel import in_parallel
from tfmacenv.resolver.requirements import pinned_version, requirements_for
from tfmacenv.units import MB, join_names

if TYPE_CHECKING:  # slow to import
    from tfmacenv.installers.releases import Releases

# TensorFlow 2.16 made Keras 3 its Keras.
FIRST_WITH_KERAS_3 = (2, 16)
KERAS_3_DATE = datetime(2024, 3, 8, tzinfo=timezone.utc)
_LARGEST_WHEEL = 5 * MB
_SHARE = 0.2  # of a package's modules; one with fewer only has an optional part for Keras
_KERAS = re.compile(rb"\b(import|from) +(tensorflow\.(python\.)?)?keras\b|\bkeras\.\w+[.(]")
_KNOWS_KERAS_3 = re.compile(rb"\b(import|from) +(tf_keras|keras_core)\b|\bkeras\.ops\b")


def prefer_keras_2(search: PackageSearch, fit: Fit, others: Choices) -> Fit:
    """Move to the nearest of the others that has Keras 2 if a package needs it, or else warn."""
    plan = fit.plan
    pinned = pinned_version(requirements_for(plan.spec, plan.target).tensorflow)
    if plan.stack.tensorflow.release < FIRST_WITH_KERAS_3 or pinned:
        return fit  # whoever pinned TensorFlow beside the package has seen the two together
    asked = {line.name for line in plan.requirements} - {*plan.pins, *catalogue_names()}
    asked -= fit.solution.kept
    own = [p for p in fit.solution.packages if p.name in asked and not p.source]
    verdicts = in_parallel(lambda package: _is_for_keras_2(package, search.engine.releases), own)
    names = [f"{package.name} {package.version}" for package, old in zip(own, verdicts) if old]
    if not names:
        return fit
    reason = f"{join_names(names)} {'is' if len(names) == 1 else 'are'} older than Keras 3."
    older = (each for each in others() if each.stack.tensorflow.release < FIRST_WITH_KERAS_3)
    # Only the last TensorFlow with Keras 2 is worth a move on a guess.
    plans = search.plans(plan, older)
    found = search.first_fit(
        [p for p in plans if p.stack.minor == plans[0].stack.minor], plan.floors
    )
    if found and not found.solution.unbuilt:
        return moved(found, plan, reason)
    advice = ("If it fails when you use it, try --profile keras2.",)
    warning = Finding("companion-mismatch", "warning", reason, advice=advice)
    return Fit(replace(plan, findings=(*plan.findings, warning)), fit.solution)


def _is_for_keras_2(package: Package, releases: Releases) -> bool:
    with suppress(InstallError, zipfile.BadZipFile):
        release = releases.find(package.name, package.version)
        if not (release and release.uploaded and release.uploaded < KERAS_3_DATE):
            return False
        pure = (file for file in release.files if file.filename.endswith("-none-any.whl"))
        wheel = next((file for file in pure if (file.size or 0) < _LARGEST_WHEEL), None)
        if wheel is None or "keras" in package.name:
            return "keras" in package.name
        with scratch() as folder:
            releases.index.download(wheel.url, folder / "wheel", wheel.digests.get("sha256"))
            with zipfile.ZipFile(folder / "wheel") as archive:
                return _is_built_on_keras(archive)
    return False


def _is_built_on_keras(wheel: zipfile.ZipFile) -> bool:
    modules = [
        wheel.read(entry)
        for entry in wheel.infolist()
        if entry.filename.endswith(".py") and "test" not in entry.filename
        if 0 < entry.file_size < TEXT_LIMIT
    ]
    using = sum(1 for text in modules if _KERAS.search(text))
    return using > _SHARE * len(modules) and not any(map(_KNOWS_KERAS_3.search, modules))
