"""The steps that create and sync share: build inside a transaction, then validate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from tfmacenv.environments.environment import Environment
from tfmacenv.environments.record import Record, read_record, write_record
from tfmacenv.environments.scripts import requote_launchers
from tfmacenv.environments.transaction import VenvTransaction
from tfmacenv.errors import InstallError
from tfmacenv.findings import Check, Finding, Fix, Progress
from tfmacenv.host.interpreter import Interpreter
from tfmacenv.installers.engine import Package
from tfmacenv.installers.log import InstallLog
from tfmacenv.installers.sources import conceal_origins
from tfmacenv.installers.venv import damage, make_venv
from tfmacenv.matrix.model import Matrix
from tfmacenv.matrix.pair import DISTRIBUTIONS, PLUGIN, Pair

if TYPE_CHECKING:
    from tfmacenv.actions import ValidationOptions
    from tfmacenv.verify.validate import Validation

# Reported only after `damage` has found none.
FILES_OK = Check("files", "pass", "Every file in each package's RECORD is present.")


@dataclass(frozen=True)
class Finished:
    """How a venv fared after its install."""

    checks: tuple[Check, ...]  # those that are not the validation's
    findings: tuple[Finding, ...] = ()
    validation: Validation | None = None

    @property
    def ok(self) -> bool:
        return (
            self.validation.ok if self.validation else all(c.status != "fail" for c in self.checks)
        )

    def to_json(self) -> dict[str, Any]:
        validation = self.validation.to_json() if self.validation else {"checks": []}
        return {
            **validation,
            "checks": [*(c.to_json() for c in self.checks), *validation["checks"]],
        }


def build_venv(
    slot: VenvTransaction,
    base: Interpreter,
    install: Callable[[Interpreter], Sequence[Package]],
    record: Record,
    log: InstallLog,
    progress: Progress,
) -> Interpreter:
    """Inside `slot.held`. `install` fills the new venv, and returns what it put there."""
    with slot.replacing():
        progress(f"Creating {slot.shown} with Python {base.release} ({base.path})")
        python = make_venv(slot.path, base, log)
        packages = install(python)
        requote_launchers(slot.path)
        environment = Environment(python.site_packages, slot.path)
        if problems := damage(environment, ((p.name, p.version) for p in packages)):
            raise InstallError(
                "The installer reported success, but the packages are not whole.",
                id="install-incomplete",
                evidence=problems,
                advice=[
                    f"Its cache may be damaged: retry with UV_NO_CACHE=1. Full log: {log.path}"
                ],
            )
        conceal_origins(environment)
        facts = replace(
            record, python=base.release, arch=base.arch, installed=environment.versions()
        )
        write_record(slot.path, facts)
    return python


def finish(
    slot: VenvTransaction,
    python: Interpreter,
    matrix: Matrix,
    options: ValidationOptions | None,
    progress: Progress,
) -> Finished:
    """Link-check, then validate and guard. `options` is None for --no-verify."""
    from tfmacenv.linkcheck.check import check_links

    links, link_findings = check_links(python.site_packages, python.arch)
    if options is None:
        warnings = [*_failed_before(slot), *_unguarded(slot, python, matrix)]
        return Finished(
            (FILES_OK, links, *not_validated("--no-verify was given.")),
            (*link_findings, *warnings),
        )

    from tfmacenv.verify.validate import validate

    validation = validate(python, matrix, options, progress)
    imported = any((c.id, c.status) == ("import", "pass") for c in validation.checks)
    if links.status == "fail" and imported:
        # The link check is only our model of dyld.
        summary = "Our model of dyld expected the plugin to fail, but the real import worked."
        links, link_findings = replace(links, status="warn", summary=summary), []
    if record := read_record(slot.path):
        write_record(slot.path, replace(record, validated=validation.ok))
    return Finished((FILES_OK, links), (*link_findings, *validation.findings), validation)


def not_validated(reason: str) -> tuple[Check, ...]:
    return tuple(Check(id, "skipped", reason) for id in ("import", "gpu-visible"))


def _failed_before(slot: VenvTransaction) -> list[Finding]:
    record = read_record(slot.path)
    if record is None or record.validated is not False:
        return []
    fix = Fix.of("tfmacenv", "verify", slot.shown, "--fix", label="Run it again")
    summary = f"{slot.shown} failed its last validation."
    return [Finding("validation-failed", "warning", summary, fix=(fix,))]


def _unguarded(slot: VenvTransaction, python: Interpreter, matrix: Matrix) -> list[Finding]:
    versions = Environment(python.site_packages).versions()
    tensorflow = next((versions[name] for name in DISTRIBUTIONS if name in versions), None)
    if not tensorflow or PLUGIN not in versions:
        return []
    from tfmacenv.verify.guards import installed_guards

    issues = matrix.issues_for(
        Pair("", Version(tensorflow), Version(versions[PLUGIN])), python.arch
    )
    return [
        Finding(
            issue.finding,
            "warning",
            f"This venv is unguarded, because it was not validated. {issue.summary}",
            fix=(Fix.of("tfmacenv", "verify", slot.shown, "--fix", label="Test and guard it"),),
        )
        for issue in issues
        if issue.guarded and not installed_guards(python.site_packages)
    ]
