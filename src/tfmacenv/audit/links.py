"""Compares the matrix with the link results, and writes them as `links` evidence."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from tfmacenv.audit.linker import MissingByPlugin, Release
from tfmacenv.findings import Check, CheckResult, Finding, Fix, Shell, status_of
from tfmacenv.matrix.evidence import linking_plugins
from tfmacenv.matrix.judge import link_problem
from tfmacenv.matrix.model import Matrix, Stack
from tfmacenv.matrix.pair import PLUGIN, Pair
from tfmacenv.target import ARCHES

_WRITE = Shell("tfmacenv matrix audit --links --write matrices/generated/links.toml")
_HEADER = "# Written by `tfmacenv matrix audit --links --write`"
_Results = Mapping[Release, MissingByPlugin]


def judge_links(matrix: Matrix, rows: list[Stack], results: _Results) -> CheckResult:
    """Compare the link results with the matrix. Each of `rows` must have a result."""
    findings = []
    if wrong := tuple(_disagreements(matrix, results)):
        summary = "The matrix and the real binaries disagree on which pairs link."
        advice = ("Correct the plugin's `links` range, or mark the row as broken.",)
        findings.append(Finding("links-disagree", "error", summary, wrong, advice=advice))
    checked = {(*release, metal) for release, by_plugin in results.items() for metal in by_plugin}
    lacking = [r for r in rows if (r.arch, r.distribution, r.tensorflow, r.metal) not in checked]
    if unchecked := tuple(dict.fromkeys(f"{row} on {row.arch}" for row in lacking if row.metal)):
        summary = "Some rows could not be checked, because the index lacks their wheels."
        findings.append(Finding("links-unchecked", "error", summary, unchecked))
    if unrecorded := tuple(_unrecorded(results)):
        summary = "The shipped `links` evidence does not have these results."
        fix = Fix(_WRITE, "In a checkout")
        findings.append(Finding("links-unrecorded", "warning", summary, unrecorded, (fix,)))
    pairs = sum(map(len, results.values()))
    linked = sum(len(_linked_versions(by_plugin)) for by_plugin in results.values())
    summary = f"Of {pairs} pairs, {linked} link. The matrix is wrong about {len(wrong) or 'none'}."
    releases = [
        {
            "distribution": release.distribution,
            "version": str(release.version),
            "arch": release.arch,
            "links": _linked_versions(by_plugin),
            "missing": {str(metal): names for metal, names in by_plugin.items() if names},
        }
        for release, by_plugin in results.items()
    ]
    return Check("links", status_of(findings), summary, {"releases": releases}), findings


def _disagreements(matrix: Matrix, results: _Results) -> Iterator[str]:
    for (arch, distribution, version), by_plugin in results.items():
        for metal, missing in by_plugin.items():
            pair = Pair(distribution, version, metal)
            problem = link_problem(matrix, pair, arch)
            # If the matrix does not know the plugin, only a team's row can claim that it links.
            claimed = matrix.plugin(metal) or any(not row.broken for row in matrix.rows(pair, arch))
            if missing and claimed and not problem:
                yield f"{pair} on {arch} does not link: {missing[0]}"
            elif problem and not missing:
                yield f"{pair} on {arch} links, but the matrix says {problem}"


def _unrecorded(results: _Results) -> Iterator[str]:
    for release, by_plugin in results.items():
        recorded = linking_plugins(Pair(release.distribution, release.version, None), release.arch)
        if recorded is None or list(map(str, recorded)) != _linked_versions(by_plugin):
            plugins = ", ".join(_linked_versions(by_plugin)) or "no plugin"
            yield f"{release} on {release.arch} links with {plugins}"


def _linked_versions(by_plugin: MissingByPlugin) -> list[str]:
    return [str(version) for version, missing in sorted(by_plugin.items()) if not missing]


def is_evidence(text: str) -> bool:
    """Whether `evidence_toml` wrote the text."""
    return text.startswith(_HEADER)


def evidence_toml(results: _Results) -> str:
    lines = [
        f"{_HEADER}: for each TensorFlow release, the",
        f"# {PLUGIN} releases whose imports resolve against its real wheel.",
        "schema = 1",
    ]
    for arch in ARCHES:
        lines += ["", f"[{arch}]"]
        lines += [
            f'"{release}" = {json.dumps(_linked_versions(by_plugin))}'
            for release, by_plugin in sorted(results.items())
            if release.arch == arch
        ]
    return "\n".join(lines) + "\n"
