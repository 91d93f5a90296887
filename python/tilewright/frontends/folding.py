"""Shape arithmetic: graph ops on small integer and bool tensors whose elements are `Dim`s.

A bool is 0 or 1. Every rule is exact for all values of the symbols, or gives None.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise, indexing, movement, reduction
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.dialects.graph.slices import is_beyond_any_size
from tilewright.dialects.weights import Array
from tilewright.symbolic import Dim, Shape


def less(a: Dim, b: Dim) -> Dim:
    if sym.prove_less(a, b):
        return 1
    return 0 if sym.prove_nonnegative(a - b) else sym.minimum(sym.maximum(b - a, 0), 1)


def differs(a: Dim, b: Dim) -> Dim:
    return less(a, b) + less(b, a)


def _truncated_quotient(a: Dim, b: Dim) -> Dim | None:
    if b == 0:
        return None
    if sym.prove_nonnegative(b):
        return sym.maximum(a, 0) // b - sym.maximum(-a, 0) // b
    return _truncated_quotient(-a, -b) if sym.prove_nonnegative(-b) else None


def _truncated_remainder(a: Dim, b: Dim) -> Dim | None:
    quotient = _truncated_quotient(a, b)
    return None if quotient is None else a - quotient * b


def _minimum(a: Dim, b: Dim) -> Dim:
    # Exporters write "no limit" as the largest integer.
    low, high = (b, a) if isinstance(a, int) else (a, b)
    if not isinstance(low, int) and is_beyond_any_size(high) and sym.prove_nonnegative(high):
        return low
    return sym.minimum(a, b)


def _each(rule: Callable[..., Dim | None]) -> Callable[..., Any]:
    return lambda *operands: np.frompyfunc(rule, len(operands), 1)(*operands)


def _along(rule: Callable[[Dim, Dim], Dim]) -> Callable[..., Any]:
    def reduce(x: Array, axes: tuple[int, ...]) -> Array | None:
        if x.size == 0:
            return None
        for axis in axes:
            x = np.frompyfunc(rule, 2, 1).reduce(x, axis=axis, keepdims=True)
        return x

    return reduce


def _slice(x: Array, starts: Shape, sizes: tuple[int, ...], steps: tuple[int, ...]) -> Array | None:
    for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
        if not isinstance(start, int):
            return None
        x = x.take(start + step * np.arange(size), axis)
    return x


def _take(x: Array, indices: Array, axis: int) -> Any:
    if not all(isinstance(index, int) for index in indices.flat):
        return None
    extent = x.shape[axis]
    for index in indices.flat:
        expect(-extent <= index < extent, f"the index {index} is out of range for an axis of size {extent}")
    return x.take(indices.astype(np.int64), axis)


# Each takes the operands as object arrays, and the op's attributes. The op's shape rule has passed them.
RULES: dict[GraphOp, Callable[..., Any]] = {
    elementwise.add: _each(operator.add),
    elementwise.subtract: _each(operator.sub),
    elementwise.multiply: _each(operator.mul),
    elementwise.divide: _each(_truncated_quotient),
    elementwise.floor_divide: _each(lambda a, b: None if b == 0 else sym.floordiv(a, b)),
    elementwise.fmod: _each(_truncated_remainder),
    elementwise.remainder: _each(lambda a, b: None if b == 0 else sym.mod(a, b)),
    elementwise.minimum: _each(_minimum),
    elementwise.maximum: _each(sym.maximum),
    elementwise.negative: _each(operator.neg),
    elementwise.absolute: _each(lambda a: sym.maximum(a, -a)),
    elementwise.relu: _each(lambda a: sym.maximum(a, 0)),
    elementwise.equal: _each(lambda a, b: 1 - differs(a, b)),
    elementwise.less: _each(less),
    elementwise.less_equal: _each(lambda a, b: 1 - less(b, a)),
    elementwise.logical_and: _each(operator.mul),
    elementwise.logical_or: _each(sym.maximum),
    elementwise.logical_xor: _each(differs),
    elementwise.logical_not: _each(lambda a: 1 - a),
    elementwise.where: _each(lambda condition, a, b: b + condition * (a - b)),
    elementwise.cast: lambda x, dtype: _each(differs)(x, 0) if dtype == "bool" else x,
    movement.reshape: lambda x, shape: x.reshape(shape),
    movement.transpose: lambda x, axes: x.transpose(axes),
    movement.broadcast_to: lambda x, shape: np.broadcast_to(x, shape),
    movement.strided_slice: _slice,
    movement.concat: lambda a, b, axis: np.concatenate([a, b], axis),
    movement.iota: lambda length: list(range(length)),
    indexing.take: _take,
    reduction.reduce_sum: _along(operator.add),
    reduction.reduce_prod: _along(operator.mul),
    reduction.reduce_min: _along(_minimum),
    reduction.reduce_max: _along(sym.maximum),
}
