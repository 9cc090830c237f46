"""uv's explanations, in the shapes that it prints for real packages."""

import pytest

from tfmacenv.installers.uv_failure import parse_uv_failure

CASES = {
    "Because a==2.19.0 depends on tensorflow>=2.19,<2.20 and a==2.20.0 has no usable wheels, "
    "we can conclude that a>=2.19.0,<=2.20.0 depends on tensorflow>=2.19,<2.20.\n And because "
    "you require tensorflow==2.18.1 and a>=2.19, we can conclude that": [
        "a 2.19.0 needs tensorflow>=2.19,<2.20"
    ],
    "Because a[tf]>=0.4.0 depends on tensorflow-macos{sys_platform == 'darwin'}<2.15.1 and you "
    "require a[tf]>=0.4, we can conclude that your requirements are unsatisfiable.": [
        "a>=0.4.0 needs tensorflow-macos<2.15.1"
    ],
    "Because a==1 depends on one of:\n  b>=3.20.3,<4.21.0\n  b>4.21.0,<4.21.1\n  b>4.21.5,<6\nand "
    "you require b==3.19.6, we can conclude that": ["a 1 needs b>=3.20.3,<6"],
    "Because a==1 depends on c<2 and b>=1.18.0 depends on c>=2.0.0, we can conclude that": [
        "a 1 needs c<2",
        "b>=1.18.0 needs c>=2.0.0",
    ],
    "Because all versions of a depend on b and c==1, we can conclude that": [
        "a needs b",
        "a needs c==1",
    ],
    "Because a==1 depends on b>=2 and b==1, we can conclude that": ["a 1 needs b>=2"],
}


@pytest.mark.parametrize("proof", CASES)
def test_the_facts_are_read_and_the_conclusions_are_not(proof):
    failure = parse_uv_failure(f"error: No solution found\n  cause: {proof}")
    assert (failure.unsolvable, [*map(str, failure.needs)]) == (True, CASES[proof])
