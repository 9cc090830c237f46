"""`sync`: how a venv differs from a lock, and making it the same."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_version

from tfmacenv.environments.environment import find_environment
from tfmacenv.environments.record import Record, read_record
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InputError, InstallerFailed, InstallError
from tfmacenv.findings import Finding, Fix, Progress
from tfmacenv.host.interpreter import Interpreter, inspect
from tfmacenv.installers.engine import Artifact, Package
from tfmacenv.installers.engines import open_engine
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.pip_config import local_path, read_settings
from tfmacenv.installers.venv import damage
from tfmacenv.lockfile.model import Lock, label, lock_command, naming
from tfmacenv.lockfile.wheelhouse import Wheelhouse
from tfmacenv.operations.build import build_venv
from tfmacenv.redact import redact, without_login
from tfmacenv.target import Target
from tfmacenv.variables import expand

_SEEDED = "pip"  # every venv has it, whether or not the lock does


@dataclass(frozen=True)
class Drift:
    """What is at a path, against what the lock wants there."""

    python: Interpreter | None = None  # the venv's, if it runs and is one that the lock covers
    record: Record | None = None
    add: Sequence[str] = ()
    change: Sequence[str] = ()
    remove: Sequence[str] = ()
    problems: Sequence[str] = ()

    def lines(self) -> list[str]:
        return [
            *self.problems,
            *(f"{item} is not in the lock" for item in self.remove),
            *self.change,
            *(f"{item} is missing" for item in self.add),
        ]

    def to_json(self) -> dict[str, Any]:
        return {key: list(getattr(self, key)) for key in ("add", "change", "remove", "problems")}


def examine(slot: VenvTransaction, lock: Lock, targets: Sequence[Target]) -> tuple[Target, Drift]:
    """Against the target of the venv's own Python, or else the first. Changes nothing."""
    environment = None if slot.vacant else find_environment(slot.path)
    if environment is None:
        state = "is not a finished venv" if slot.path.exists() else "does not exist"
        return targets[0], Drift(problems=[f"{slot.shown} {state}"])
    python, record = inspect(slot.path / "bin/python"), read_record(slot.path)
    own = [t for t in targets if python and (python.minor, python.arch) == (t.python, t.arch)]
    target, problems = (own or targets)[0], []
    if python is None:
        problems.append("its Python no longer runs: the one that it was built on may be gone")
    elif not own:
        problems.append(f"it has Python {python.release} ({python.arch}), not {label(target)}")

    locked = {package.name: package for package in lock.packages[target]}
    installed = [(dist.name, dist.version) for dist in environment.distributions()]
    versions, origins = dict(installed), record.inputs.get("origins") if record else None
    change = {
        name: f"{name} is {version}, not {locked[name].version}"
        for name, version in installed
        if name in locked and not _same(version, locked[name].version)
    }
    for name in sorted(locked.keys() & versions.keys() - change.keys()):
        if not _same_origin(locked[name], origins):
            change[name] = f"{name} was not installed from the lock's files"
    problems += damage(environment, ((name, "") for name in locked if name in versions))
    unlocked = [(name, version) for name, version in installed if name not in (*locked, _SEEDED)]
    return target, Drift(
        python if own else None,
        record,
        [f"{name} {p.version}".strip() for name, p in locked.items() if name not in versions],
        list(change.values()),
        [f"{name} {version}".strip() for name, version in (*unlocked, *environment.eggs())],
        problems,
    )


def _same(installed: str, locked: str) -> bool:
    return not locked or canonicalize_version(installed) == canonicalize_version(locked)


def _origin(package: Package) -> list[str]:
    """What tells apart two builds of one version."""
    return [digest[:12] for digest in package.hashes] or [redact(package.line())]


def _same_origin(package: Package, recorded: object) -> bool:
    if not isinstance(recorded, Mapping):  # sync did not build it: versions are all there is
        return not package.source
    known = recorded.get(package.name)
    marks = {without_login(str(mark)) for mark in known} if isinstance(known, list) else set()
    return any(without_login(mark) in marks for mark in _origin(package))


@dataclass(frozen=True)
class Job:
    slot: VenvTransaction
    lock: Lock
    target: Target
    base: Interpreter
    engine: str
    wheelhouse: Path | None
    validate: bool


def rebuild(job: Job, log: InstallLog, progress: Progress) -> tuple[Interpreter, list[Finding]]:
    """Inside `slot.held`. Always a new venv, so that a failure can bring back the old one."""
    lock, target = job.lock, job.target
    packages = locked = lock.packages[target]
    if job.wheelhouse:
        progress(f"Checking the wheels in {job.wheelhouse}")
        packages = _from_wheelhouse(job, job.wheelhouse)
    for package in packages:
        expand(package.line())  # a variable that is not set is refused before the venv is moved
    paths = {p.name: local_path(p.source) for p in locked if p.source and p.is_local}
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"{lock.path} installs {name} from {path}, which is gone.")
    job.slot.check_replaceable([*paths.values(), *filter(None, [job.wheelhouse])])
    engine, findings = open_engine(job.engine, read_settings(), log, progress)
    build = lock.inputs.get("build", ())

    def install(python: Interpreter) -> Sequence[Package]:
        progress(f"Installing {len(packages)} packages from {lock.path}")
        engine.install(
            python, target, packages, build=build, hashes=True, wheelhouse=job.wheelhouse
        )
        return packages

    described = target.to_json()
    inputs = {
        "stack": [f"{name}=={version}" for name, version in lock.stack(target).items()],
        "platform": described["platform"],
        "python": described["python"],
        "origins": {package.name: _origin(package) for package in locked},
    }
    why = {"lock": os.path.abspath(lock.path), "target": described, "validate": job.validate}
    record = Record("sync", inputs, why)
    try:
        return build_venv(job.slot, job.base, install, record, log, progress), findings
    except InstallerFailed as failure:
        raise _with_relock_advice(failure, lock) from failure


def _with_relock_advice(failure: InstallerFailed, lock: Lock) -> InstallError:
    """The failure, diagnosed. A wrong hash may mean that a URL's variable has a new value."""
    from tfmacenv.operations.failure import diagnosed

    cause, *notes = diagnosed(failure).findings
    package = re.search(r"(?<![\w.-])([\w.-]+)\s+@\s+\S*\$\{", failure.output.lower())
    if cause.id == "hash-mismatch" and package:
        command = lock_command(lock.path, "--upgrade-package", package[1]).command
        advice = f"If you changed a variable in its URL to get another file, run `{command}`."
        cause = replace(cause, advice=(advice, *cause.advice))
    return InstallError.of([cause, *notes], failure.result)


def awaits_validation(record: Record | None) -> bool:
    """Whether validation failed, or was cut short. One that was declined is not awaited."""
    if record is None or record.validated:
        return False
    return record.validated is False or bool(record.why.get("validate"))


def _from_wheelhouse(job: Job, folder: Path) -> tuple[Package, ...]:
    """Checked here, since an installer may take a file that it has seen before from its cache."""
    wheelhouse = Wheelhouse(folder)
    refill = Fix.of("tfmacenv", "bundle", folder, *naming("--lock", job.lock.path), label="Fetch")
    packages, missing, wrong = [], [], []
    for package in job.lock.packages[job.target]:
        if not package.hashes or package.is_local:
            packages.append(package)
            continue
        good, bad = wheelhouse.find(package, job.target)
        # Beside a good file, another build of the release is someone else's and does no harm.
        names = {file.filename for file in (*package.wheels, package.sdist) if file}
        wrong += [path.name for path in bad if not good or path.name in names]
        missing += [] if good or bad else [f"{package.name} {package.version}"]
        packages.append(_from_file(good[0], package) if package.source and good else package)
    if wrong:
        summary = f"{folder} has files whose hashes are not the lock's, so nothing was installed."
        raise InstallError(summary, id="hash-mismatch", evidence=wrong, fix=[refill])
    if missing:
        summary = f"{folder} lacks packages that {label(job.target)} needs."
        raise InstallError(summary, id="wheelhouse-incomplete", evidence=missing, fix=[refill])
    return tuple(packages)


def _from_file(path: Path, package: Package) -> Package:
    """A package from a URL, to be installed from a checked copy of its one file."""
    file = Artifact(path.absolute().as_uri(), package.hashes[0])
    return replace(package, source=file.url, wheels=(), sdist=None).archived(file)
