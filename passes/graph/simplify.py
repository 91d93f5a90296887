"""Algebraic rules that never change a result, beyond the rounding of a cube."""

import math

from mlir import ir

from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.graph.elementwise import add, cast, divide, multiply, power, subtract, where
from tilewright.dialects.graph.movement import (
    broadcast_to,
    concat,
    pad,
    reshape,
    reshape_groups,
    strided_slice,
    transpose,
)
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.passes.graph.rewrite import Rules, Sweep, rewrite
from tilewright.passes.registry import register


@register("simplify")
def simplify(module: Module) -> None:
    """Remove ops that do nothing, and merge chains of reshapes and transposes."""
    rewrite(module, RULES)


def _same_type_is_identity(op: ir.Operation, _: Sweep) -> ir.Value | None:
    # The driver only takes a replacement of the op's own type.
    return op.operands[0]


def _whole_slice(op: ir.Operation, _: Sweep) -> ir.Value | None:
    return op.operands[0] if all(step == 1 for step in ops.attributes(op)["steps"]) else None


def _no_padding(op: ir.Operation, _: Sweep) -> ir.Value | None:
    return op.operands[0] if all(amount == 0 for amount in ops.attributes(op)["before"]) else None


def _concat_with_empty(op: ir.Operation, _: Sweep) -> ir.Value | None:
    a, b = op.operands
    return a if type_of(b).size == 0 else b if type_of(a).size == 0 else None


def _broadcast_of_nothing(op: ir.Operation, _: Sweep) -> ir.Value | None:
    x, shape = op.operands[0], type_of(op.result).shape
    source = type_of(x).shape
    return reshape(x, shape=shape) if (1,) * (len(shape) - len(source)) + source == shape else None


def _reshape_of_reshape(op: ir.Operation, _: Sweep) -> ir.Value | None:
    inner = ops.produced_by(op.operands[0], reshape)
    return inner and ops.rebuild(op, inner.operands[0])


def _transpose_of_transpose(op: ir.Operation, _: Sweep) -> ir.Value | None:
    if (inner := ops.produced_by(op.operands[0], transpose)) is None:
        return None
    first = ops.attributes(inner)["axes"]
    return transpose(inner.operands[0], axes=[first[axis] for axis in ops.attributes(op)["axes"]])


def _transpose_of_unit_axes(op: ir.Operation, _: Sweep) -> ir.Value | None:
    x = op.operands[0]
    moved = [axis for axis in ops.attributes(op)["axes"] if type_of(x).shape[axis] != 1]
    return reshape(x, shape=type_of(op.result).shape) if moved == sorted(moved) else None


def _transpose_between_reshapes(op: ir.Operation, _: Sweep) -> ir.Value | None:
    """Merging axes, transposing and splitting them again is one transpose."""
    middle = ops.produced_by(op.operands[0], transpose)
    inner = middle and ops.produced_by(middle.operands[0], reshape)
    if middle is None or inner is None:
        return None
    x, merged = inner.operands[0], type_of(inner.result).shape
    sources: dict[int, range] = {}
    for source, target in reshape_groups(type_of(x).shape, merged):
        carriers = [axis for axis in target if merged[axis] != 1] or list(target)[:1]
        if len(carriers) != 1:
            return None
        sources[carriers[0]] = source
    axes = [source for axis in ops.attributes(middle)["axes"] for source in sources.get(axis, ())]
    fits = tuple(type_of(x).shape[axis] for axis in axes) == type_of(op.result).shape
    return transpose(x, axes=axes) if fits else None


def _neutral_operand(op: ir.Operation, _: Sweep) -> ir.Value | None:
    declared, (a, b) = ops.declaration(op), op.operands
    if _is_neutral(b, declared):
        return a
    return b if declared in (add, multiply) and _is_neutral(a, declared) else None


def _is_neutral(value: ir.Value, declared: GraphOp | None) -> bool:
    number = constants.scalar_value(value)
    if declared not in (add, subtract):
        return number == 1
    # Adding 0.0 would turn -0.0 into 0.0, which a later division can tell apart.
    return number == 0 and (isinstance(number, int) or (math.copysign(1, number) < 0) == (declared is add))


def _same_either_way(op: ir.Operation, _: Sweep) -> ir.Value | None:
    return op.operands[1] if op.operands[1] == op.operands[2] else None


def _small_power(op: ir.Operation, _: Sweep) -> ir.Value | None:
    x, exponent = op.operands[0], constants.scalar_value(op.operands[1])
    if exponent not in (2, 3):
        return None
    return multiply(x, x) if exponent == 2 else multiply(multiply(x, x), x)


RULES: Rules = [
    ([reshape, broadcast_to, cast], _same_type_is_identity),
    ([strided_slice], _whole_slice),
    ([pad], _no_padding),
    ([concat], _concat_with_empty),
    ([broadcast_to], _broadcast_of_nothing),
    ([reshape], _reshape_of_reshape),
    ([reshape], _transpose_between_reshapes),
    ([transpose], _transpose_of_transpose),
    ([transpose], _transpose_of_unit_axes),
    ([add, subtract, multiply, divide, power], _neutral_operand),
    ([where], _same_either_way),
    ([power], _small_power),
]
