"""Cases written as a user writes them, with no device scope: TensorFlow picks the GPU."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .case import LOOSE, Case, Outputs, normal
from .layers import fill_weights, plain_optimizer

keras = tf.keras
_X = normal(64, 16)
_Y = np.abs(_X[:, :4])
_RATE, _EPOCHS = 0.1, 8


def compile_without_xla(model: Any, **settings: Any) -> None:
    if "jit_compile" in inspect.signature(model.compile).parameters:
        settings["jit_compile"] = False
    model.compile(**settings)


def small_model() -> tuple[Any, list[Any]]:
    """Return a model of two Dense layers with a ReLU between them, and its weights."""
    inputs = keras.Input((16,))
    hidden = keras.layers.Dense(32, activation="relu", kernel_initializer="zeros")(inputs)
    model = keras.Model(inputs, keras.layers.Dense(4, kernel_initializer="zeros")(hidden))
    return model, fill_weights(model)


def _forward(w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return np.maximum(_X @ w1 + b1, 0) @ w2 + b2


def predict() -> Case:
    model, weights = small_model()
    compile_without_xla(model, optimizer=plain_optimizer("SGD", _RATE))
    return Case(
        lambda: {"model.predict": model.predict(_X, verbose=0)},
        expected={"model.predict": _forward(*weights)},
        mode="graph",
    )


def fit() -> Case:
    model, (w1, b1, w2, b2) = small_model()
    compile_without_xla(model, optimizer=plain_optimizer("SGD", _RATE), loss="mse")

    def run() -> Outputs:
        history = model.fit(_X, _Y, batch_size=len(_X), epochs=_EPOCHS, shuffle=False, verbose=0)
        return {
            "the loss": history.history["loss"],
            "the trained model": _forward(*model.get_weights()),
        }

    losses = []
    for _ in range(_EPOCHS):
        hidden = np.maximum(_X @ w1 + b1, 0)
        error = hidden @ w2 + b2 - _Y
        losses.append((error**2).mean())
        outer = _RATE * 2 * error / error.size
        inner = (outer @ w2.T) * (hidden > 0)
        w1, b1 = w1 - _X.T @ inner, b1 - inner.sum(0)
        w2, b2 = w2 - hidden.T @ outer, b2 - outer.sum(0)
    expected = {"the loss": losses, "the trained model": _forward(w1, b1, w2, b2)}
    return Case(run, expected=expected, tolerance=LOOSE, mode="graph")


def save_reload() -> Case:
    model, weights = small_model()

    def run() -> Outputs:
        model.save("model.keras")  # HDF5 before Keras 2.13
        return {"the reloaded model": keras.models.load_model("model.keras", compile=False)(_X)}

    return Case(run, expected={"the reloaded model": _forward(*weights)}, mode="eager")


def default_optimizer() -> Case:
    model, weights = small_model()
    model.compile(optimizer=keras.optimizers.Adam(0.01), loss="mse")

    def run() -> Outputs:
        for _ in range(5):
            model.train_on_batch(_X, _Y)
        return {"after": _forward(*model.get_weights())}

    def judge(call: Callable[[], Outputs]) -> list[str]:
        before, after = (((y - _Y) ** 2).mean() for y in (_forward(*weights), call()["after"]))
        return [] if after < 0.9 * before else [f"the loss goes from {before:.3g} to {after:.3g}"]

    return Case(run, judge=judge, mode="graph")


def xla() -> Case:
    function = tf.function(lambda x: tf.tanh(x) * 2, jit_compile=True, autograph=False)
    return Case(
        lambda: {"jit_compile=True": function(tf.constant(_X))},
        expected={"jit_compile=True": np.tanh(_X) * 2},
        mode="graph",
    )
