from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.cli.base import option, subcommand, switch
from tfmacenv.cli.flags import FILE, machine_options, matrix_option, path_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.findings import any_failed
from tfmacenv.host.machine import complete_target
from tfmacenv.matrix.evidence import MEANINGS
from tfmacenv.matrix.judge import CANNOT_INSTALL, CANNOT_LOAD
from tfmacenv.matrix.load import check_shipped, load_matrix
from tfmacenv.matrix.model import parse_version_prefix
from tfmacenv.resolver.overview import Row, overview, profile_stacks
from tfmacenv.target import ARCHES, Arch, PartialTarget, Target, dotted, mac_kind, parse_arch

# Not Output.table: rich takes a millisecond a row, and a team's matrix may have thousands.
_COLUMNS = "{:<8} {:<6} {:<10} {:<6} {:<9} "
_TITLES = ("TF", "Metal", "Python", "macOS", "Evidence")
_REFUSALS = {CANNOT_LOAD: "cannot load", CANNOT_INSTALL: "cannot install"}


@subcommand(
    "tfmacenv matrix",
    "tfmacenv matrix --macos 14 --arch arm64 --python 3.11",
    "tfmacenv matrix check team.toml",
    cls=click.Group,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
)
@machine_options
@matrix_option
def command(out: Output, machine: PartialTarget, matrix: Path | None) -> CommandResult | None:
    """Show the combinations and their evidence."""
    if click.get_current_context().invoked_subcommand:
        return None
    loaded = load_matrix(matrix)
    wanted = complete_target(machine).hardware if machine.hardware else machine.arch
    rows: list[Row] = []
    profiles: dict[str, dict[Arch, object]] = {profile.name: {} for profile in loaded.profiles}
    for arch in [wanted] if wanted else ARCHES:
        target = Target("macos", arch, arch, machine.python, machine.macos)
        chosen = profile_stacks(loaded, target)
        for name, stack in chosen.items():
            profiles[name][arch] = stack and stack.packages
        own = overview(loaded, target, chosen)
        _show(out, arch, own)
        rows += own
    for level, meaning in MEANINGS.items():
        out.paragraph(f"{level}: {meaning}", f"{_letter(level)}  ")
    out.line("*  the distribution is tensorflow-macos")
    out.paragraph("Only `tfmacenv verify` on your own Mac says that its GPU computes correctly.")
    return CommandResult({"stacks": [row.to_json() for row in rows], "profiles": profiles})


def _show(out: Output, arch: Arch, rows: list[Row]) -> None:
    """Show one architecture's rows. Those without a plugin or a profile need -v."""
    shown = [
        r for r in rows if out.verbose or r.stack.metal or r.profiles or r.stack.origin == "team"
    ]
    thin = " (evidence is thin: reports stop at TensorFlow 2.8)" if arch == "x86_64" else ""
    out.line(mac_kind(arch) + thin, bold=True)
    if shown:
        out.line(_COLUMNS.format(*_TITLES) + "Profiles and issues", bold=True)
        for *cells, notes in (_cells(row, out.verbose) for row in shown):
            out.paragraph(notes, _COLUMNS.format(*cells))
    else:
        out.line("Nothing in the matrix runs there.")
    if len(shown) < len(rows):
        out.line(f"-v adds {len(rows) - len(shown)} releases without the plugin.")
    out.line()


def _cells(row: Row, verbose: bool) -> tuple[str, ...]:
    stack = row.stack
    notes = [*map(str.upper, row.profiles), *(i.id for i in row.issues if verbose or not i.minor)]
    notes += [f"needs --build {' '.join(stack.build)}"] if stack.build else []
    if stack.broken:
        reason = stack.note if verbose else _REFUSALS.get(stack.broken, "known to fail")
        notes = [f"refused: {reason}"]
    return (
        f"{stack.tensorflow}{'*' if stack.distribution == 'tensorflow-macos' else ''}",
        str(stack.metal or "none"),
        "-".join(dict.fromkeys(map(dotted, (stack.pythons[0], stack.pythons[-1])))),
        dotted(stack.macos),
        "".join(_letter(level) if level in row.evidence else "-" for level in MEANINGS),
        ", ".join(notes),
    )


def _letter(level: str) -> str:
    return "W" if level == "resolves" else level[0].upper()  # W for wheels: R is taken


@subcommand("tfmacenv matrix check", "tfmacenv matrix check team.toml")
@click.argument("file", type=FILE, required=False)
@matrix_option
def check(out: Output, file: Path | None, matrix: Path | None) -> CommandResult:
    """Validate a team's matrix file, or the built-in one. Offline."""
    parent = click.get_current_context().parent
    file = file or matrix or (parent.params["matrix"] if parent else None)
    loaded = load_matrix(file) if file else check_shipped()
    stacks = [stack for stack in loaded.stacks if not file or stack.origin == "team"]
    profiles = [p.name for p in loaded.profiles if not file or p not in load_matrix().profiles]
    counts = f"stacks: {len(stacks)}, profiles: {len(profiles)}"
    out.paragraph(f"{file or 'The shipped matrix'} is valid ({counts}).")
    return CommandResult(
        {"file": file, "stacks": [s.to_json() for s in stacks], "profiles": profiles}
    )


@subcommand(
    "tfmacenv matrix audit",
    "tfmacenv matrix audit --links --tensorflow 2.18",
    "tfmacenv matrix audit --links --write matrices/generated/links.toml",
)
@switch("--links", "Also link the real wheels (16 GB at first).")
@option("--tensorflow", parse_version_prefix, "VERSION", "Only this TensorFlow.")
@option("--arch", parse_arch, "ARCH", "Only arm64 or x86_64.")
@path_option("--write", "With --links, write the evidence there.")
@matrix_option
def audit(
    out: Output,
    links: bool,
    tensorflow: str | None,
    arch: Arch | None,
    write: Path | None,
    matrix: Path | None,
) -> CommandResult:
    """Test the matrix against the live index: new and yanked wheels, pins and links."""
    from tfmacenv.audit import run  # slow to import

    if write and (not links or tensorflow or arch):
        raise click.UsageError("--write needs --links, and every row: no --tensorflow or --arch.")
    result = run.audit(load_matrix(matrix), out.progress, links, tensorflow, arch, write)
    out.checks(result.checks)
    kept = f"{write} was not written, because some rows could not be checked."
    closing = f"Wrote {write}." if result.written else kept
    data = {"checks": [check.to_json() for check in result.checks], "written": result.written}
    failed = any_failed(result.checks)
    return CommandResult(data, result.findings, int(failed), [closing] if write else [])


@subcommand("tfmacenv matrix evidence record.json >> team.toml")
@click.argument("record", type=FILE)
@click.option("--source", metavar="TEXT", help="Where the record can be read: a link, say.")
def evidence(out: Output, record: Path, source: str | None) -> CommandResult:
    """Turn a `verify --report` record into matrix evidence."""
    import tomli_w

    from tfmacenv.matrix.contribute import report_from_record

    report = report_from_record(record, source)
    out.line(f"\n[[report]]\n{tomli_w.dumps(report).rstrip()}")
    return CommandResult({"report": report})


for each in (audit, check, evidence):
    command.add_command(each)
