"""Cases made of TensorFlow's ops. Each function's name is its check's id."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .case import LOOSE, Case, Outputs, normal


def matmul() -> Case:
    # Kernels choose their code by shape, so use odd sizes and one larger than any tile.
    a, b, c, d = normal(37, 53), normal(53, 29), normal(260, 520), normal(520, 300)

    def run(a: Any, b: Any, c: Any, d: Any) -> Outputs:
        return {
            "matmul": tf.matmul(a, b),
            "large matmul": tf.matmul(c, d),
            "matmul(transpose_a)": tf.matmul(a, a, transpose_a=True),
            "matmul(transpose_b)": tf.matmul(b, b, transpose_b=True),
        }

    expected = {"matmul": a @ b, "large matmul": c @ d}
    expected.update({"matmul(transpose_a)": a.T @ a, "matmul(transpose_b)": b @ b.T})
    return Case(run, (a, b, c, d), expected)


def dense_relu() -> Case:
    x, w, b = normal(32, 64), normal(64, 48), normal(48)
    name = "relu(bias_add(matmul))"
    return Case(
        lambda x, w, b: {name: tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w), b))},
        (x, w, b),
        {name: np.maximum(x @ w + b, 0)},
    )


def dense_activations() -> Case:
    names = ("relu6", "leaky_relu", "elu", "selu", "gelu", "swish", "tanh", "sigmoid", "softplus")

    def run(x: Any, w: Any, b: Any) -> Outputs:
        # One matmul per activation: a graph pass fuses an op only if it has one consumer.
        return {
            name: getattr(tf.nn, name)(tf.nn.bias_add(tf.matmul(x, w * (1 + i / 16)), b))
            for i, name in enumerate(names)
        }

    return Case(run, (normal(16, 24), normal(24, 20, scale=0.2), normal(20)))


def arithmetic() -> Case:
    binary = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "squared_difference")

    def run(x: Any, y: Any, row: Any) -> Outputs:
        return {
            **{name: getattr(tf.math, name)(x, y) for name in binary},
            **{name: getattr(tf.math, name)(x) for name in ("abs", "negative", "square", "exp")},
            **{name: getattr(tf.math, name)(y) for name in ("log", "sqrt", "rsqrt")},
            "relu": tf.nn.relu(x),
            "add_n": tf.add_n([x, y, x]),
            "broadcast add": x + row,
            "where": tf.where(x > y, x, y),
        }

    return Case(run, (normal(257, 259), np.abs(normal(257, 259, seed=1)) + 0.5, normal(259)))


def reductions() -> Case:
    def run(x: Any) -> Outputs:
        return {
            "reduce_sum": tf.reduce_sum(x, 0),
            "reduce_mean": tf.reduce_mean(x, 1),
            "reduce_max": tf.reduce_max(x, 1),
            "reduce_min": tf.reduce_min(x, 0),
            "argmax": tf.argmax(x, 1),
        }

    return Case(run, (_distinct(33, 65),))


def reshaping() -> Case:
    def run(x: Any) -> Outputs:
        return {
            "transpose": tf.transpose(x, [2, 0, 1]),
            "concat": tf.concat([x, x[:, 1:4]], 1),
            "pad": tf.pad(x, [[0, 0], [1, 2], [2, 1]]),
            "tile": tf.tile(x, [2, 1, 2]),
        }

    return Case(run, (normal(5, 7, 9),))


def convolution() -> Case:
    def run(x: Any, kernel: Any, bias: Any) -> Outputs:
        biased = tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias)
        return {
            "conv2d": tf.nn.conv2d(x, kernel, 2, "VALID"),
            "relu(bias_add(conv2d))": tf.nn.relu(biased),
            "depthwise_conv2d": tf.nn.depthwise_conv2d(x, kernel, [1, 1, 1, 1], "SAME"),
        }

    return Case(run, (normal(2, 17, 19, 3), normal(3, 3, 3, 8), normal(8)))


def conv2d_large() -> Case:
    return Case(
        lambda x, kernel: {"conv2d of 1536 x 1536": tf.nn.conv2d(x, kernel, 1, "SAME")},
        (np.tile(normal(1, 96, 96, 1), (1, 16, 16, 1)), normal(3, 3, 1, 1)),
    )


def conv1d_wide() -> Case:
    # Values far from zero, and different at the two ends, so that a misplaced output shows.
    x = np.array([[[1], [2]]], "float32")
    kernel = np.linspace(1, 2, 65537, dtype="float32").reshape(1, 1, -1)
    name = "conv1d with 65,537 filters"
    return Case(
        lambda x, k: {name: tf.nn.conv1d(x, k, 1, "VALID")}, (x, kernel), {name: x * kernel}
    )


def pooling() -> Case:
    def run(x: Any) -> Outputs:
        return {
            "max_pool2d": tf.nn.max_pool2d(x, 2, 2, "VALID"),
            "avg_pool2d": tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        }

    return Case(run, (normal(2, 17, 19, 4),))


def softmax() -> Case:
    def run(logits: Any, labels: Any) -> Outputs:
        return {
            "softmax": tf.nn.softmax(logits),
            "log_softmax": tf.nn.log_softmax(logits),
            "cross entropy": tf.nn.softmax_cross_entropy_with_logits(labels, logits),
        }

    return Case(run, (normal(10, 10, scale=3), np.eye(10, dtype="float32")))


def attention() -> Case:
    def run(query: Any, key: Any, value: Any) -> Outputs:
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * 0.25)
        return {"attention": tf.matmul(weights, value)}

    return Case(run, tuple(normal(2, 4, 12, 16, seed=seed) for seed in range(3)))


def sort() -> Case:
    x = _distinct(20)
    return Case(
        lambda x: {"sort": tf.sort(x), "argsort": tf.argsort(x)},
        (x,),
        {"sort": np.sort(x), "argsort": np.argsort(x)},
    )


def top_k() -> Case:
    x, names = _distinct(3, 40), ("top_k values", "top_k indices")
    expected = dict(zip(names, (-np.sort(-x)[:, :20], np.argsort(-x)[:, :20])))
    return Case(lambda x: dict(zip(names, tf.math.top_k(x, k=20))), (x,), expected)


def gradients() -> Case:
    def run(*inputs: Any) -> Outputs:
        x, w, b, image, kernel = inputs
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w), b))
            pooled = tf.nn.max_pool2d(image, 2, 2, "VALID")
            features = tf.tanh(tf.nn.conv2d(pooled, kernel, 1, "SAME"))
            loss = tf.reduce_sum(tf.square(hidden)) + tf.reduce_sum(tf.sigmoid(features))
        names = ("input", "weight", "bias", "image", "kernel")
        return {f"{name} gradient": g for name, g in zip(names, tape.gradient(loss, inputs))}

    dense = normal(16, 12), normal(12, 8), normal(8)
    return Case(run, (*dense, _distinct(2, 8, 8, 2), normal(3, 3, 2, 4, scale=0.1)))


def float16() -> Case:
    x, w = normal(16, 32).astype("float16"), normal(32, 24).astype("float16")
    expected = np.maximum(x.astype("float32") @ w.astype("float32"), 0)
    return Case(
        lambda x, w: {"float16 dense": tf.cast(tf.nn.relu(tf.matmul(x, w)), "float32")},
        (x, w),
        {"float16 dense": expected},
        LOOSE,
    )


def random() -> Case:
    def run(ones: Any) -> Outputs:
        return {
            "random.uniform": tf.random.uniform([4096]),
            "random.uniform([])": tf.random.uniform([]),
            "random.normal": tf.random.normal([4096]),
            "dropout": tf.nn.dropout(ones, 0.5),
        }

    def judge(call: Callable[[], Outputs]) -> list[str]:
        first, *later = call(), call(), call()
        wrong = [
            f"{name} gives the same values on every call"
            for name in first
            if all(np.array_equal(first[name], again[name]) for again in later)
        ]
        moments = {"random.uniform": (0.5, 0.289), "random.normal": (0, 1), "dropout": (1, 1)}
        for name, (mean, spread) in moments.items():
            got = first[name].mean(), first[name].std()
            if not np.allclose(got, (mean, spread), rtol=0, atol=0.15 * spread):  # over 9 sigma
                wrong.append(f"{name} has mean {got[0]:.2f} and deviation {got[1]:.2f}")
        return wrong

    return Case(run, (np.ones(4096, "float32"),), judge=judge)


def random_integers() -> Case:
    def judge(call: Callable[[], Outputs]) -> list[str]:
        drawn = set(call()["drawn"].tolist())
        return [] if drawn == set(range(10)) else ["stateless_uniform does not draw 0 to 9"]

    return Case(
        lambda seed: {"drawn": tf.random.stateless_uniform([1000], seed, 0, 10, tf.int32)},
        (np.array([1, 2], "int32"),),
        judge=judge,
    )


def _distinct(*shape: int) -> Any:
    """Return evenly spaced values, shuffled, so that rounding cannot change their order."""
    values = np.linspace(-2, 3, int(np.prod(shape)), dtype="float32")
    return np.random.RandomState(0).permutation(values).reshape(shape)
