"""The one JSON object that every command prints, and that reports are saved as."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tfmacenv.findings import Finding, by_importance
from tfmacenv.redact import redact

# Given a text and the key that it is under, returns what to show in its place.
Scrubber = Callable[[str, str], str]


def envelope(
    command: str | None,
    ok: bool,
    result: Mapping[str, Any],
    findings: Iterable[Finding],
    scrub: Scrubber | None = None,
) -> str:
    """Write the object as JSON, without credentials."""

    def plain(value: Any, key: str = "") -> Any:
        if isinstance(value, Mapping):
            return {redact(str(name)): plain(item, name) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [plain(item, key) for item in value]
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if value is None or isinstance(value, int):
            return value
        return redact(scrub(str(value), key) if scrub else str(value))

    listed = [finding.to_json() for finding in by_importance(findings)]
    document = {"schema": 1, "command": command, "ok": ok}
    return json.dumps(document | plain({"result": result, "findings": listed}), indent=2)
