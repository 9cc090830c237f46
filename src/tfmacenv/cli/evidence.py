from __future__ import annotations

from pathlib import Path

import click
import tomli_w

from tfmacenv.cli.base import examples, reporting
from tfmacenv.cli.flags import FILE
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.matrix.contribute import report_from_record


@click.command("evidence", epilog=examples("tfmacenv matrix evidence record.json >> team.toml"))
@click.argument("record", type=FILE)
@click.option("--source", metavar="TEXT", help="Where the record can be read: a link, say.")
@reporting
def command(out: Output, record: Path, source: str | None) -> CommandResult:
    """Turn a `verify --report` record into matrix evidence."""
    report = report_from_record(record, source)
    out.line(f"\n[[report]]\n{tomli_w.dumps(report).rstrip()}")
    return CommandResult({"report": report})
