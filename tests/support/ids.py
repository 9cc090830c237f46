"""The registry of ids, as sets."""

from tfmacenv.files import read_toml, shipped

REGISTRY = read_toml(shipped("ids.toml"), "registry")
FINDINGS = {id for group in REGISTRY["findings"].values() for id in group}
CHECKS = {id for group in REGISTRY["checks"].values() for id in group} | {*REGISTRY["operations"]}
