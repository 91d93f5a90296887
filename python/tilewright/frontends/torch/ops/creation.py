"""Ops that make tensors from numbers and sizes."""

import math
from functools import partial
from typing import Any

from tilewright.dialects.graph import elementwise, random, sorting
from tilewright.frontends.arrays import broadcast_to, diagonals, positions
from tilewright.frontends.searching import nonzero
from tilewright.frontends.torch.idle_dropout import IDLE_DROPOUT
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value, widened
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.training_marks import dropout_when_trained
from tilewright.frontends.values import Value, apply
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def _filled(node: Node, _: Any, number: Number) -> Value:
    return broadcast_to(as_value(number, node.dtype), node.shape)


def _range(node: Node, start: Number, _: Number, step: Number = 1) -> Value:
    # As on PyTorch's CPU, the elements are computed in the widest type and rounded once.
    wide = "float64" if node.dtype in FLOATS else "int64"
    steps = positions(*node.shape).astype(wide)
    steps = steps if step == 1 else steps * as_value(step, wide)
    return steps if start == 0 else steps + as_value(start, wide)


def _uniform(node: Node, *_: Any, generator: None = None) -> Value:
    draws = apply(random.random_uniform, node.next_seed(), shape=node.shape)
    if node.dtype not in ("float16", "bfloat16"):
        return draws
    steps = 2**11 if node.dtype == "float16" else 2**8  # Rounding must not reach 1.
    return apply(elementwise.floor, draws * steps) / steps


def _normal(node: Node, *_: Any) -> Value:
    """By the Box-Muller transform."""
    a, b = (apply(random.random_uniform, node.next_seed(), shape=node.shape) for _ in range(2))
    radius = apply(elementwise.sqrt, -2 * apply(elementwise.log, 1 - a))
    return radius * apply(elementwise.cos, b * math.tau)


def _uniform_between(node: Node, _: Value, low: float, high: float, generator: None) -> Value:
    return _uniform(node) * (high - low) + low


def _integers(node: Node, low: Dim, high: Dim, *_: Any) -> Value:
    """From 48 random bits."""
    a, b = (
        apply(random.random_uniform, node.next_seed(), shape=node.shape).astype("float64") for _ in range(2)
    )
    return ((a + b * 2**-24) * (high - low)).astype("int64") + low


def _triangle(is_upper: bool, node: Node, rows: Dim, columns: Dim, offset: int) -> Value:
    diagonal = diagonals(rows, columns)
    return nonzero(diagonal >= offset if is_upper else diagonal <= offset)


def _bernoulli(node: Node, x: Value, p: Number | None = None, generator: None = None) -> Value:
    draws = apply(random.random_uniform, node.next_seed(), shape=x.shape)
    return draws < as_value(x if p is None else p, "float32")


def dropout(node: Node, x: Value, p: float, train: bool | None) -> list[Value]:
    if train is False or p == 0:
        return [x, broadcast_to(as_value(True, "bool"), x.shape)]
    kept, wide = _bernoulli(node, x, 1 - p), widened(x)
    return [wide * kept.astype(wide.dtype) * (0 if p == 1 else 1 / (1 - p)), kept]


def _idle_dropout(node: Node, x: Value, p: float, by_channel: bool) -> Value:
    return dropout_when_trained(x, p, range(2, x.rank) if by_channel else ())


CONVERTERS: dict[str, Converter] = {
    "full": _filled,
    "full_like": _filled,
    "fill.Scalar|Tensor": _filled,
    "scalar_tensor": lambda node, number: as_value(number, node.dtype),
    **dict.fromkeys(
        ["empty.memory_format", "empty_like", "empty_permuted", "empty_strided"],
        lambda node, *_: _filled(node, None, 0),
    ),
    "arange.start_step": _range,
    "tril_indices": partial(_triangle, False),
    "triu_indices": partial(_triangle, True),
    "rand": _uniform,
    "rand_like": _uniform,
    "randn": _normal,
    "randn_like": _normal,
    "uniform": _uniform_between,
    "normal_functional": lambda node, _, mean, deviation, generator: _normal(node) * deviation + mean,
    "randint": lambda node, high, _: _integers(node, 0, high),
    "randint.low": _integers,
    "randperm": lambda node, n: apply(
        sorting.argsort, apply(random.random_uniform, node.next_seed(), shape=[n]), axis=0
    ),
    "bernoulli.default|p": _bernoulli,
    "native_dropout": dropout,
    IDLE_DROPOUT: _idle_dropout,
}
