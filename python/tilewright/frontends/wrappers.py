"""Converters that are made from a graph op, or from another converter."""

import functools
from collections.abc import Callable
from typing import Any

from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.broadcasting import aligned
from tilewright.frontends.values import Value, apply
from tilewright.tensor_type import accumulator


def direct(op: GraphOp) -> Callable[..., Value]:
    """The converter of a node that is just this op."""
    return lambda node, *operands: apply(op, *operands)


def widened(function: Callable[..., Value]) -> Callable[..., Value]:
    """A converter that computes in float32 where its first input is half precision, and rounds once."""

    @functools.wraps(function)
    def convert(node: object, x: Value, *rest: Value) -> Value:
        wide = [each.astype(accumulator(each.dtype)) for each in (x, *rest)]
        return function(node, *wide).astype(x.dtype)

    return convert


def broadcasting(converter: Callable[..., Any]) -> Callable[..., Any]:
    """A converter whose inputs broadcast with each other, also where a symbol turns out to be 1."""

    @functools.wraps(converter)
    def convert(node: object, *operands: Value) -> Any:
        return converter(node, *aligned(*operands))

    return convert
