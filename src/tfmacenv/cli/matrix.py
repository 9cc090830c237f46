from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.cli.base import LazyGroup, examples, reporting
from tfmacenv.cli.flags import FILE, machine_options, matrix_option
from tfmacenv.cli.output import CommandResult, Output
from tfmacenv.host.machine import complete_target
from tfmacenv.matrix.evidence import MEANINGS
from tfmacenv.matrix.judge import CANNOT_INSTALL, CANNOT_LOAD
from tfmacenv.matrix.load import check_shipped, load_matrix
from tfmacenv.resolver.overview import Row, overview, profile_stacks
from tfmacenv.target import ARCHES, Arch, PartialTarget, Target, dotted, mac_kind

# Not Output.table: rich takes a millisecond a row, and a team's matrix may have thousands.
_COLUMNS = "{:<8} {:<6} {:<10} {:<6} {:<9} "
_TITLES = ("TF", "Metal", "Python", "macOS", "Evidence")
_REFUSALS = {CANNOT_LOAD: "cannot load", CANNOT_INSTALL: "cannot install"}


@click.group(
    "matrix",
    cls=LazyGroup,
    lazy=("audit", "evidence"),
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    epilog=examples(
        "tfmacenv matrix",
        "tfmacenv matrix --macos 14 --arch arm64 --python 3.11",
        "tfmacenv matrix check team.toml",
    ),
)
@machine_options
@matrix_option
@reporting
def command(out: Output, machine: PartialTarget, matrix_file: Path | None) -> CommandResult | None:
    """Show the combinations and their evidence."""
    if click.get_current_context().invoked_subcommand:
        return None
    matrix = load_matrix(matrix_file)
    wanted = complete_target(machine).hardware if machine.hardware else machine.arch
    rows: list[Row] = []
    profiles: dict[str, dict[Arch, object]] = {profile.name: {} for profile in matrix.profiles}
    for arch in [wanted] if wanted else ARCHES:
        target = Target("macos", arch, arch, machine.python, machine.macos)
        chosen = profile_stacks(matrix, target)
        for name, stack in chosen.items():
            profiles[name][arch] = stack and stack.packages
        own = overview(matrix, target, chosen)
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


@command.command(
    "check", epilog=examples("tfmacenv matrix check", "tfmacenv matrix check team.toml")
)
@click.argument("file", type=FILE, required=False)
@matrix_option
@reporting
def check(out: Output, file: Path | None, matrix_file: Path | None) -> CommandResult:
    """Validate a team's matrix file, or the built-in one. Offline."""
    parent = click.get_current_context().parent
    file = file or matrix_file or (parent.params["matrix_file"] if parent else None)
    matrix = load_matrix(file) if file else check_shipped()
    stacks = [stack for stack in matrix.stacks if not file or stack.origin == "team"]
    profiles = [p.name for p in matrix.profiles if not file or p not in load_matrix().profiles]
    counts = f"stacks: {len(stacks)}, profiles: {len(profiles)}"
    out.paragraph(f"{file or 'The shipped matrix'} is valid ({counts}).")
    return CommandResult(
        {"file": file, "stacks": [s.to_json() for s in stacks], "profiles": profiles}
    )
