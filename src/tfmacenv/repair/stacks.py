"""The stacks that an environment can be brought to on its own Python, the nearest first."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from tfmacenv.environments.environment import owns_tensorflow
from tfmacenv.environments.packages import InstalledPackages
from tfmacenv.matrix.judge import find_row, judge_installed
from tfmacenv.matrix.model import Matrix, Stack, VersionQuery
from tfmacenv.matrix.pair import PLUGIN, Pair, parse_version
from tfmacenv.project.spec import Spec
from tfmacenv.resolver.choose import best_first, mac_arch
from tfmacenv.resolver.plan import Plan
from tfmacenv.resolver.requirements import requirements_for
from tfmacenv.resolver.resolve import make_plan
from tfmacenv.resolver.select import Selection, fits

_CPU = "cpu"
_OLDEST_MACOS = (12, 0)  # that wheels are chosen for, if the Mac's own is not known


@dataclass(frozen=True)
class StackChoice:
    matrix: Matrix
    packages: InstalledPackages
    spec: Spec  # what the plans are to have besides the stack
    require_gpu: bool = False
    distrust: bool = (
        False  # the installed pair is whole and does not link, whatever the matrix says
    )

    @cached_property
    def plugin(self) -> Version | None:
        """The plugin that is installed, or else that of the stack which the venv was built for."""
        record = self.packages.environment.record
        installed = parse_version(self.packages.versions.get(PLUGIN, ""))
        return installed or (record.plugin if record else None)

    @property
    def wants_gpu(self) -> bool:
        return bool(self.plugin) or (self.require_gpu and self.packages.target.is_mac)

    def plans(self) -> list[Plan]:
        """The installed pair if it is sound, the one that the venv was built with, and the rest."""
        record, own = self.packages.environment.record, self._installed()
        found = [self._as_it_is(pair) for pair in own]
        if record and record.pair:
            found.append(self._fitting(record.pair.tensorflow, record.plugin))
        # Another plugin is a smaller change than another TensorFlow.
        found += [self._fitting(pair.tensorflow, None) for pair in own]
        rows = best_first(self.matrix.usable(mac_arch(self.packages.target), not self.wants_gpu))
        if start := next(iter(own), record and record.pair):
            rows.sort(key=lambda row: abs(row.tensorflow.minor - start.tensorflow.minor))
        else:
            found.append(self._fitting(None, None))
        found += [self._fitting(row.tensorflow, row.metal) for row in rows]
        plans: dict[object, Plan] = {}
        for plan in filter(None, found):
            is_own = any(
                (p.tensorflow, p.metal) == (plan.pair.tensorflow, plan.pair.metal) for p in own
            )
            if not (is_own and self.distrust):
                plans.setdefault((plan.stack.tensorflow, plan.stack.metal), plan)
        return [*plans.values()]

    def _installed(self) -> list[Pair]:
        """A pair for each TensorFlow that is installed, the one most worth keeping first."""
        environment, record = self.packages.environment, self.packages.environment.record
        owners = [*filter(owns_tensorflow, environment.tensorflows)]
        dists = owners or [*filter(None, [environment.tensorflow_dist])] or environment.tensorflows
        versions = ((dist.name, parse_version(dist.version)) for dist in dists)
        pairs = [Pair(name, version, self.plugin) for name, version in versions if version]

        def worth(pair: Pair) -> tuple[bool, Version, bool]:
            was_built = record and record.pair and record.pair.tensorflow == pair.tensorflow
            return bool(was_built), pair.tensorflow, pair.distribution in self.packages.needed_by

        return sorted(pairs, key=worth, reverse=True)

    def _as_it_is(self, pair: Pair) -> Plan | None:
        """The plan that keeps an installed pair. None if that cannot work."""
        target, environment = self.packages.target, self.packages.environment
        has_plugin = PLUGIN in self.packages.versions
        if environment.tensorflow_dist is None or (self.wants_gpu and not has_plugin):
            return self._fitting(pair.tensorflow, self.plugin)
        if judge_installed(self.matrix, pair, target):
            return None
        assert target.python
        stack = find_row(self.matrix, pair, target) or Stack(
            pair.distribution,
            pair.tensorflow,
            pair.metal,
            mac_arch(target),
            (target.python,),
            target.macos or _OLDEST_MACOS,
            origin="uncurated",
        )
        user = requirements_for(self.spec, target)
        plan = self._plan(Selection(stack, target, self.spec, VersionQuery(), user))
        is_twin = plan.twin and pair.distribution == "tensorflow"  # the resolver keeps that name
        return plan if is_twin else replace(plan, pair=pair)

    def _fitting(self, tensorflow: Version | None, plugin: Version | None) -> Plan | None:
        profile, metal = (None, str(plugin) if plugin else None) if self.wants_gpu else (_CPU, None)
        spec = self.spec.with_stack(profile, str(tensorflow) if tensorflow else None, metal)
        found = fits(self.matrix, self.packages.target, spec)
        return self._plan(found) if found else None

    def _plan(self, selection: Selection) -> Plan:
        plan = make_plan(self.matrix, selection)
        if plan.twin and PLUGIN in self.packages.versions:  # it is not ours to take out
            return replace(plan, pair=replace(plan.pair, metal=self.plugin))
        return plan
