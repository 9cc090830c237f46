"""The code and the data use the ids of matrices/ids.toml, and no others.

An id that is put together at run time is checked when a test reads it from a command's JSON.
"""

import ast
from pathlib import Path

import tfmacenv
from tests.support.ids import CHECKS, FINDINGS, REGISTRY
from tfmacenv.diagnose.signatures import load_signatures
from tfmacenv.matrix.load import load_matrix
from tfmacenv.verify.catalogue import OPERATION_IDS
from tfmacenv.verify.validate import CHECK_IDS

NODES = [
    node
    for path in Path(tfmacenv.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]
# The position of the id among each function's arguments.
MAKES_A_FINDING = {
    "Finding": 0,
    "Problem": 0,
    "fault": 0,
    "NoCompatibleStack": 0,
    "Reason": 0,
    "finding_for": 1,
}
MAKES_A_CHECK = {"Check": 0, "skipped": 0, "judged": 0}


def literals(nodes):
    walked = (part for node in nodes for part in ast.walk(node))
    return {n.value for n in walked if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def given_to(functions):
    for node in NODES:
        called = getattr(node, "func", None)
        if (name := getattr(called, "id", None) or getattr(called, "attr", None)) in functions:
            given = node.args[functions[name] :][:1]
            yield from literals(arg for arg in given if isinstance(arg, ast.Constant))


def data_ids():
    matrix = load_matrix()
    broken = {stack.broken for stack in matrix.stacks if stack.broken}
    return {*load_signatures().causes, *broken, *(issue.finding for issue in matrix.issues)}


def test_every_finding_is_registered():
    named = (n.value for n in NODES if isinstance(n, ast.keyword) and n.arg == "id")
    keywords = literals(value for value in named if not isinstance(value, ast.Call))
    used = {*given_to(MAKES_A_FINDING), *keywords, *data_ids()}
    assert len(used) > 100
    assert used - FINDINGS - CHECKS == set()


def test_every_check_is_registered():
    assert {*given_to(MAKES_A_CHECK), *CHECK_IDS} - CHECKS == set()
    assert tuple(REGISTRY["operations"]) == OPERATION_IDS


def test_every_registered_id_is_still_used():
    composed = {"new-wheels", "yanked-wheels", "removed-wheels", *CHECK_IDS}
    constants = literals(node for node in NODES if isinstance(node, ast.Constant))
    assert (FINDINGS | CHECKS) - constants - data_ids() - composed == set()


def test_no_id_is_registered_twice():
    for kind in ("findings", "checks"):
        ids = [id for group in REGISTRY[kind].values() for id in group]
        assert len(ids) == len(set(ids))
