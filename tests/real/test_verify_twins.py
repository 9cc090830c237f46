"""verify on each profile's CPU twin."""

import pytest

from tests.support.cli import invoke
from tfmacenv.verify.catalogue import OPERATIONS


@pytest.mark.parametrize(
    "flags", ["legacy --python 3.8", "keras2", "stable", "cpu"], ids=lambda f: f.split()[0]
)
def test_each_profiles_twin_passes(make_twin, flags):
    done = invoke("verify", make_twin("--profile", *flags.split()), "--json", "--leak-seconds", 6)
    assert (done.code, done.ids, done.checks["gpu-visible"]) == (0, [], "skipped")
    assert {done.checks[operation.id] for operation in OPERATIONS} == {"pass"}
    assert done.checks["leak-training"] == "pass"
