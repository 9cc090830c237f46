from pathlib import Path

from tfmacenv.verify.catalogue import OPERATIONS
from tfmacenv.verify.guards import load_guards
from tfmacenv.verify.validate import CHECK_IDS

PAGE = (Path(__file__).parents[3] / "docs/validation.md").read_text("utf-8")


def test_every_check_and_guard_is_listed():
    assert [id for id in CHECK_IDS if f"`{id}`" not in PAGE] == []
    assert "\n".join(f"| `{op.id}` | {op.title} |" for op in OPERATIONS) in PAGE
    for guard in load_guards():
        ((option, value),) = guard.options.items()
        assert f"| `{guard.id}` | `{option}: {value}` |" in PAGE
