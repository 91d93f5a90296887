"""Merges products of one operand with several constant matrices, such as Q, K and V, into one product."""

from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.elementwise import add
from tilewright.dialects.graph.movement import broadcast_to, reshape, strided_slice
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations, producer, users
from tilewright.passes.graph.constant_values import constant_values
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.tensor_type import FLOATS

# On a CPU it saves forks. With more rows that is less than what the wider result costs in the cache.
_MOST_ROWS = 32


@dataclass(frozen=True)
class _Layer:
    """A product, and the sum with a constant bias that takes its place, if there is one."""

    product: ir.Operation
    matrix: ir.Value
    bias: ir.Value | None
    result: ir.Value


@register("merge-products")
def merge_products(module: Module, target: Target) -> None:
    """Join the constant matrices, and the biases, of products that share their left operand."""
    for function in functions(module).values():
        known = constant_values(function)
        groups: dict[ir.Value, list[_Layer]] = {}
        for op in operations(body(function)):
            if ops.declaration(op) is matmul and (layer := _as_layer(op, known)):
                groups.setdefault(op.operands[0], []).append(layer)
        for layers in [layers for layers in groups.values() if _gains(layers, target)]:
            _merge(layers)
    eliminate_dead_code(module)


def _as_layer(op: ir.Operation, known: set[ir.Value]) -> _Layer | None:
    (x, matrix), result = op.operands, type_of(op.result)
    if x in known or matrix not in known or type_of(matrix).rank != 2 or result.dtype not in FLOATS:
        return None
    if type_of(matrix).size == 0 or type_of(x).shape[-1] != type_of(matrix).shape[0]:
        return None
    if len(found := users(op.result)) == 1 and ops.declaration(found[0]) is add:
        for bias in filter(known.__contains__, found[0].operands):
            row = type_of(bias)
            if row.shape[-1:] == (row.size,) == result.shape[-1:] and type_of(found[0].result) == result:
                return _Layer(op, matrix, bias, found[0].result)
    return _Layer(op, matrix, None, op.result)


def _gains(layers: list[_Layer], target: Target) -> bool:
    rows = sym.product(type_of(layers[0].result).shape[:-1])
    if target.gpu is None and not sym.prove_nonnegative(_MOST_ROWS - rows):
        return False
    # An elementwise op that ran in a product's kernel may now need one of its own.
    epilogues = sum(any(map(ops.is_elementwise, users(layer.result))) for layer in layers)
    return len(layers) > 1 + epilogues


def _merge(layers: list[_Layer]) -> None:
    first = layers[0].product
    matrices, tensor = [layer.matrix for layer in layers], type_of(first.result)
    widths = [type_of(matrix).static_shape[1] for matrix in matrices]
    biases = [layer.bias for layer in layers if layer.bias is not None]
    for value in *matrices, *biases:
        _compute_before(value, first)
    with ir.InsertionPoint(first), ir.Location.fused([layer.product.location for layer in layers]):
        merged = matmul(first.operands[0], ops.concatenate(matrices, axis=1))
        if biases:
            nothing = constants.scalar(-0.0, tensor.dtype)  # Adding it changes no number, not even -0.0.
            rows = [
                broadcast_to(nothing, shape=[n]) if layer.bias is None else reshape(layer.bias, shape=[n])
                for layer, n in zip(layers, widths, strict=True)
            ]
            merged = add(merged, ops.concatenate(rows, axis=0))
        for k, layer in enumerate(layers):
            starts, sizes = [0] * (tensor.rank - 1) + [sum(widths[:k])], type_of(layer.result).shape
            part = strided_slice(merged, starts=starts, sizes=sizes, steps=[1] * tensor.rank)
            layer.result.replace_all_uses_with(part)


def _compute_before(value: ir.Value, place: ir.Operation) -> None:
    if (op := producer(value)) is not None and place.is_before_in_block(op):
        for operand in op.operands:
            _compute_before(operand, place)
        op.move_before(place)
