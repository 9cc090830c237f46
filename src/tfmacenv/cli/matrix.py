from __future__ import annotations

from pathlib import Path

import click

from tfmacenv.cli.base import LazyGroup, examples, reporting
from tfmacenv.cli.flags import FILE, MachineFlags, machine_options, matrix_option
from tfmacenv.cli.output import Output, Report
from tfmacenv.matrix.evidence import MEANINGS, evidence_for
from tfmacenv.matrix.load import check_shipped, load_matrix
from tfmacenv.matrix.model import Matrix, Stack
from tfmacenv.resolver.choose import best_first
from tfmacenv.resolver.request import Request
from tfmacenv.resolver.select import fits
from tfmacenv.target import ARCHES, Target, dotted, mac_kind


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
def command(out: Output, machine: MachineFlags, matrix_file: Path | None) -> Report | None:
    """Show the combinations and their evidence."""
    if click.get_current_context().invoked_subcommand:
        return None
    matrix = load_matrix(matrix_file)
    arch = machine.target().hardware if machine.hardware else machine.arch
    targets = [
        Target("macos", a, a, machine.python, machine.macos) for a in ARCHES if arch in (None, a)
    ]
    rows, profiles = [], {profile.name: {} for profile in matrix.profiles}  # type: ignore[var-annotated]
    for target in targets:
        chosen = {name: fits(matrix, target, Request(name)) for name in profiles}
        for name, found in chosen.items():
            profiles[name][target.arch] = found and found.stack.packages
        stacks = [s for s in best_first(list(matrix.stacks)) if _runs_on(s, target)]
        labels = {
            s: [n for n, found in chosen.items() if found and found.stack == s] for s in stacks
        }
        _show(out, matrix, target, labels)
        rows += [
            {
                **stack.to_json(),
                "profiles": labels[stack],
                "evidence": evidence_for(stack, matrix, target.python),
                "known_issues": [
                    i.id for i in matrix.issues_for(stack.tensorflow, stack.metal, stack.arch)
                ],
                "reports": [report.to_json() for report in matrix.reports_for(stack)],
            }
            for stack in stacks
        ]
    out.table([(level, meaning) for level, meaning in MEANINGS.items()])
    out.paragraph(
        "* tensorflow-macos. Only verify on your own Mac says that its GPU computes correctly."
    )
    return Report({"stacks": rows, "profiles": profiles})


def _runs_on(stack: Stack, target: Target) -> bool:
    return (
        stack.arch == target.arch
        and (target.python is None or target.python in stack.pythons)
        and (target.macos is None or target.macos >= stack.macos)
    )


def _show(out: Output, matrix: Matrix, target: Target, labels: dict[Stack, list[str]]) -> None:
    """Without -v, of the stacks that have no plugin only those that a profile names."""
    shown = [
        s for s, names in labels.items() if s.metal or names or out.verbose or s.origin == "team"
    ]
    thin = " (evidence is thin: reports stop at TensorFlow 2.8)" if target.arch == "x86_64" else ""
    out.line(mac_kind(target.arch) + thin, bold=True)
    table = [("TF", "Metal", "Python", "macOS", "Evidence", "Notes")]
    for stack in shown:
        issues = matrix.issues_for(stack.tensorflow, stack.metal, stack.arch)
        notes = [*(name.upper() for name in labels[stack]), *(i.id for i in issues if not i.minor)]
        ends = dict.fromkeys(map(dotted, (stack.pythons[0], stack.pythons[-1])))
        table.append(
            (
                f"{stack.tensorflow}{'*' if stack.distribution == 'tensorflow-macos' else ''}",
                str(stack.metal or "none"),
                "-".join(ends),
                dotted(stack.macos),
                " ".join(level[:3] for level in evidence_for(stack, matrix, target.python)),
                f"refused: {stack.broken}" if stack.broken else ", ".join(notes),
            )
        )
    out.table(table, header=True) if shown else out.line("Nothing in the matrix runs there.")
    if len(shown) < len(labels):
        out.line(f"-v adds {len(labels) - len(shown)} releases without the plugin.")
    out.line()


@command.command(
    "check", epilog=examples("tfmacenv matrix check", "tfmacenv matrix check team.toml")
)
@click.argument("file", type=FILE, required=False)
@reporting
def check(out: Output, file: Path | None) -> Report:
    """Validate a team's matrix file, or ours. Offline."""
    file = file or click.get_current_context().parent.params["matrix_file"]  # type: ignore[union-attr]
    matrix = load_matrix(file) if file else check_shipped()
    stacks = [stack for stack in matrix.stacks if not file or stack.origin == "team"]
    profiles = [p.name for p in matrix.profiles if not file or p not in load_matrix().profiles]
    out.line(
        f"{file or 'The shipped matrix'} is valid (stacks: {len(stacks)}, profiles: {len(profiles)})."
    )
    return Report(
        {"file": file, "stacks": [stack.to_json() for stack in stacks], "profiles": profiles}
    )
