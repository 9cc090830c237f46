"""Defines a test case, and compares its outputs with the expected values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Dict

import numpy as np

Outputs = Dict[str, Any]

# A share of the largest expected value. Half-precision rounding is about a tenth of this.
TOLERANCE = 0.01
# For cases where rounding errors add up: over time steps, over training steps, or in float16.
LOOSE = 0.05


@dataclass
class Case:
    """One computation. Without `expected` or `judge`, its CPU result is the reference."""

    run: Callable[..., Outputs]
    inputs: tuple[Any, ...] = ()  # passed to `run` as tensors
    expected: Outputs | None = None
    tolerance: float = TOLERANCE
    # For outputs with no single correct value: calls `run`, and returns what is wrong.
    judge: Callable[[Callable[[], Outputs]], list[str]] | None = None
    # "eager" or "graph", for a call that chooses its own device and mode.
    mode: str = ""


def normal(*shape: int, seed: int = 0, scale: float = 1.0) -> Any:
    """Return fixed random values. NumPy makes them, because the GPU's generator is under test."""
    return (np.random.RandomState([seed, *shape]).standard_normal(shape) * scale).astype("float32")


def compare_outputs(got: Outputs, expected: Outputs, tolerance: float) -> list[str]:
    """Return a description of each output that differs from its expected value."""
    found = []
    for name, value in expected.items():
        right, actual = np.asarray(value), np.asarray(got[name])
        if actual.shape != right.shape:
            found.append(f"{name} has shape {actual.shape}, not {right.shape}")
        elif right.dtype.kind != "f":
            if (actual != right).any():
                found.append(f"{name} is wrong in {(actual != right).sum()} of {right.size} places")
        elif not np.isfinite(actual).all():
            found.append(f"{name} contains NaN or infinity")
        else:
            error, size = np.abs(actual - right.astype("float64")).max(), np.abs(right).max()
            if error > tolerance * size + 1e-6:
                found.append(f"{name} is off by {error:.3g} in values up to {size:.3g}")
    return found
