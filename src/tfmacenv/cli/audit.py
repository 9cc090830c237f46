from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.cli.base import examples, option, reporting
from tfmacenv.cli.flags import FILE, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.findings import any_failed
from tfmacenv.matrix.load import load_matrix
from tfmacenv.matrix.model import parse_version_prefix
from tfmacenv.target import Arch, parse_arch


@click.command(
    "audit",
    epilog=examples(
        "tfmacenv matrix audit",
        "tfmacenv matrix audit --links --tensorflow 2.18",
        "tfmacenv matrix audit --links --write matrices/generated/links.toml",
    ),
)
@click.option("--links", is_flag=True, help="Also link the real wheels (16 GB at first).")
@option("--tensorflow", parse_version_prefix, "VERSION", "Only this TensorFlow.")
@option("--arch", parse_arch, "ARCH", "Only arm64 or x86_64.")
@click.option("--write", type=FILE, metavar="FILE", help="With --links, write the evidence there.")
@matrix_option
@reporting
def command(
    out: Output,
    links: bool,
    tensorflow: str | None,
    arch: Arch | None,
    write: Path | None,
    matrix_file: Path | None,
) -> CommandResult:
    """Test the matrix against the live index: new and yanked wheels, pins and links."""
    from tfmacenv.audit.run import audit

    if write and (not links or tensorflow or arch):
        raise click.UsageError("--write needs --links, and every row: no --tensorflow or --arch.")
    matrix = load_matrix(matrix_file)
    result = audit(matrix, out.progress, links=links, tensorflow=tensorflow, arch=arch, write=write)
    out.checks(result.checks)
    kept = f"{write} was not written, because some rows could not be checked."
    closing = f"Wrote {write}." if result.written else kept
    data = {"checks": [check.to_json() for check in result.checks], "written": result.written}
    failed = any_failed(result.checks)
    return CommandResult(data, result.findings, int(failed), [closing] if write else [])
