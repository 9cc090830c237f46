"""Turning a plan into one for an environment that exists, and that is to change little."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from tfmacenv.environments.packages import InstalledPackages
from tfmacenv.matrix.model import Companion
from tfmacenv.matrix.pair import DISTRIBUTIONS, PAIR_NAMES, parse_version
from tfmacenv.project.user_requirements import read_requirements
from tfmacenv.resolver.plan import Installed, Plan

# The order in which installed packages give way.
_DEPENDENCY, _CHOSEN, _CONDA = range(3)


@dataclass(frozen=True)
class Keeper:
    """Its `prepare` is for a PackageSearch. Every installed package stays, except `optional`."""

    packages: InstalledPackages
    optional: Collection[str] = ()  # these go unless something needs them
    # These get all that they need, and their companion rules. The rest keep what they have.
    needy: Collection[str] = ()
    damaged: Collection[str] = ()
    changed: Collection[str | Path] = ()  # URLs, by name, and folders that are to be read again
    preferred: Mapping[str, str] = field(default_factory=dict)  # for what moves or is new
    limits: Sequence[Requirement] = ()
    ignored: Collection[str] = ()  # what these need does not count

    def prepare(self, plan: Plan) -> tuple[Plan, Mapping[str, str]]:
        """The plan with the installed packages, and the versions to prefer."""
        pair, record = self.packages.environment.pair, self.packages.environment.record
        same_stack = pair is not None and pair.tensorflow == plan.pair.tensorflow
        recorded = (
            {name: str(version) for name, version in record.installed.items()} if record else {}
        )
        was_built = record and record.pair and record.pair.tensorflow == plan.pair.tensorflow
        pins = {**plan.pins, **recorded} if was_built else {**recorded, **plan.pins}
        plan = self._leaving_faults(plan) if same_stack else plan
        plan = replace(plan, constraints=(*plan.constraints, *self.limits))
        if plan.target.python != self.packages.target.python:
            own = [name for name in self.packages.top_level if name not in self.optional]
            return self._with_lines(plan, own), {**self._versions, **plan.pins, **self.preferred}
        return self._in_place(plan), {**pins, **self.preferred}

    @cached_property
    def _versions(self) -> dict[str, str]:
        """Those that a resolver can read."""
        versions = self.packages.versions.items()
        return {name: str(found) for name, text in versions if (found := parse_version(text))}

    def _in_place(self, plan: Plan) -> Plan:
        packages = self.packages
        named = [self._as_installed(line) for line in plan.requirements]
        local = []
        replaced = {name for name in DISTRIBUTIONS if name in self.optional}
        for project in plan.local:
            path = Path(os.path.realpath(project.path))
            name = packages.by_path.get(path)
            if name and not {name, path} & {*self.changed, *self.damaged}:
                named.append(Requirement(f"{name}[{','.join(project.extras)}]"))
            else:
                local.append(project)
                replaced.update(filter(None, [name]))
        # A damaged package from a URL has to come from there again.
        again = [name for name in self.damaged if name in packages.origins]
        asked = {line.name for line in named}
        others = self._versions.keys() - {*self.optional, *PAIR_NAMES, *asked, *replaced}
        incidental = (others & packages.needed_by.keys()) - {*self.damaged}
        installed = (
            self._installed(name, plan)._replace(incidental=name in incidental)
            for name in self._versions
            if name not in replaced
        )
        named += [Requirement(name) for name in sorted(others)]
        plan = replace(plan, requirements=(*named,), local=(*local,), installed=(*installed,))
        return self._with_lines(plan, [name for name in again if name in others])

    def _as_installed(self, line: Requirement) -> Requirement:
        """The line without its URL, if that is what the package was installed from."""
        if not (line.url and line.name in self.packages.origins):
            return line
        if line.name in self.changed or line.name in self.damaged:
            return line
        return Requirement(f"{line.name}[{','.join(line.extras)}]")

    def _with_lines(self, plan: Plan, names: Sequence[str]) -> Plan:
        """The plan with these packages too, each from where it came."""
        direct = {line.name for line in plan.requirements if line.url}
        lines = [self.packages.line(name) for name in names if name not in direct]
        more = read_requirements(lines, (), source=str(self.packages.environment.path))
        known = {os.path.realpath(project.path) for project in plan.local}
        local = (project for project in more.local if str(project.path) not in known)
        requirements = (*plan.requirements, *more.requirements)
        return replace(plan, requirements=requirements, local=(*plan.local, *local))

    def _installed(self, name: str, plan: Plan) -> Installed:
        packages, dist = self.packages, self.packages.by_name[name]
        origin = packages.origins.get(name)
        if name in packages.conda:
            rank: int | None = _CONDA
        elif origin or dist.is_egg:
            rank = None
        else:
            rank = _DEPENDENCY if name in packages.needed_by else _CHOSEN
        lines = (self._need(name, line, plan) for line in dist.requirements)
        requires = tuple(str(line) for line in lines if line and name not in self.ignored)
        source = origin.url if origin else None
        return Installed(name, self._versions[name], requires, rank, source, name in self.damaged)

    def _need(self, owner: str, line: Requirement, plan: Plan) -> Requirement | None:
        """What an installed package is held to need. None if it does without that now."""
        line, pair = copy(line), self.packages.environment.pair
        if line.url and line.name in self._versions:
            line.url = None
        if pair and line.name in DISTRIBUTIONS and owner not in PAIR_NAMES:
            # Whichever name it asks for, the one that stays serves it.
            stays = "tensorflow" in self._versions and "tensorflow" not in self.optional
            line.name = "tensorflow" if plan.twin and stays else plan.pair.distribution
            is_met = line.specifier.contains(pair.tensorflow, prereleases=True)
        else:
            is_met = self.packages.is_met(line)
        if owner in self.packages.conda and line.name not in self._versions:
            return None  # conda has met it under another name
        return line if owner in self.needy or is_met or "extra" in str(line.marker) else None

    def _leaving_faults(self, plan: Plan) -> Plan:
        """The plan without those of our rules that packages which are not needy break today."""
        packages = self.packages
        exempt = packages.versions.keys() - set(self.needy)

        def holds(limit: Requirement) -> bool:
            return limit.name not in packages.versions or packages.is_met(limit)

        def as_met(rule: Companion) -> Companion:
            adds = tuple(name for name in rule.adds if name in packages.versions)
            return rule._replace(adds=adds, holds=tuple(filter(holds, rule.holds)))

        rules = (as_met(rule) if rule.package in exempt else rule for rule in plan.companions)
        limits = (
            limit
            for limit in plan.constraints
            if limit.name not in exempt or limit in plan.user_constraints or holds(limit)
        )
        return replace(plan, companions=tuple(rules), constraints=tuple(limits))
