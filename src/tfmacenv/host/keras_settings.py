"""The user's Keras settings, read as Keras reads them when it is imported."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

from tfmacenv.files import TEXT_LIMIT

_DEFAULTS = {
    "backend": "tensorflow",
    "floatx": "float32",
    "epsilon": 1e-7,
    "image_data_format": "channels_last",
}
_CHOICES = {
    "floatx": ("float16", "float32", "float64"),
    "image_data_format": ("channels_last", "channels_first"),
}


class KerasSettings(NamedTuple):
    path: Path  # of keras.json
    document: object  # its parsed content, or {} if Keras would ignore it
    backend_variable: str  # KERAS_BACKEND, which overrides the file
    legacy: bool  # TF_USE_LEGACY_KERAS: tf.keras is the tf-keras package

    def value(self, key: str) -> object:
        values = self.document if isinstance(self.document, dict) else {}
        return values.get(key, _DEFAULTS[key])

    @property
    def backend(self) -> str:
        return self.backend_variable or str(self.value("backend"))

    @property
    def are_defaults(self) -> bool:
        values = {key: self.value(key) for key in _DEFAULTS} | {"backend": self.backend}
        return values == _DEFAULTS and not self.error

    @property
    def error(self) -> str | None:
        """The mistake in the file that makes every Keras version raise, if there is one."""
        if not isinstance(self.document, dict):
            return "it must hold one JSON object"
        for key, choices in _CHOICES.items():
            if self.value(key) not in choices:
                return f"its {key} must be {' or '.join(choices)}"
        return None if isinstance(self.value("epsilon"), float) else "its epsilon must be a float"


def read_keras_settings() -> KerasSettings:
    home = os.path.expanduser("~")
    default = os.path.join(home if os.access(home, os.W_OK) else "/tmp", ".keras")
    path = Path(os.path.expanduser(os.environ.get("KERAS_HOME", default)), "keras.json")
    try:
        # Not read_text: Keras ignores a file with a BOM or in UTF-16, so we must too.
        with path.open(encoding="utf-8") as file:
            document = json.loads(file.read(TEXT_LIMIT))
    except (OSError, ValueError, RecursionError):
        document = {}
    legacy = os.environ.get("TF_USE_LEGACY_KERAS") in ("true", "True", "1")
    return KerasSettings(path, document, os.environ.get("KERAS_BACKEND", ""), legacy)
