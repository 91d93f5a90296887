"""Stores weights in fewer bits, on request. This is the one pass that trades accuracy for speed."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.backend.evaluate import evaluate_constants
from tilewright.dialects.graph import constants, ops
from tilewright.dialects.graph.contraction import matmul, matmul_packed, pack
from tilewright.dialects.graph.elementwise import multiply
from tilewright.dialects.graph.indexing import take
from tilewright.dialects.graph.movement import reshape, transpose
from tilewright.dialects.graph.quantized import matmul_quantized, take_quantized
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, operations, replace
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.passes.graph.constant_values import constant_values
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.expand_dense import expand_dense
from tilewright.passes.graph.quantize import GROUP_SIZES, LARGEST, Quantized, quantize
from tilewright.passes.registry import register
from tilewright.targets import Target
from tilewright.targets.tiles import lanes, tile_columns
from tilewright.tensor_type import HALVES

_BITS = {"int8": 8, "int4": 4}
FORMATS = (*HALVES, *_BITS)
# A smaller matrix stays in cache, so fewer bits would only lose accuracy.
_MIN_NUMBERS = 4096
# Tables with shorter rows hold positions and angles, which 4 bits would ruin, and take little room.
_MIN_INT4_ROW = 256
# Each vector of a panel has its own sum, and so many hide the latency of a multiply-add.
_PANEL_VECTORS = 4


@dataclass(frozen=True)
class _Use:
    """An op that reads a constant matrix. `is_by_rows` if a row of that gives one column of the result."""

    op: ir.Operation
    operand: int
    matrix: ir.Value
    is_by_rows: bool


def with_compression(pipeline: Sequence[str], form: str) -> tuple[str, ...]:
    """The pass goes in while products are still plain, before they are packed or sent to a library."""
    place = pipeline.index("select-implementations")
    return (*pipeline[:place], f"compress-weights{{{_checked(form)}}}", *pipeline[place:])


def _checked(name: object) -> str:
    if not isinstance(name, str) or name not in FORMATS:
        raise Error(f"weights can be stored as {', '.join(FORMATS[:-1])} or {FORMATS[-1]}, not as {name!r}")
    return name


@register("compress-weights")
def compress_weights(module: Module, target: Target, option: str) -> None:
    """Store the matrices of products and embeddings as the option says: float16, bfloat16, int8 or int4."""
    expand_dense(module, target)
    compressor = _Compressor(module, target, _checked(option))
    for function in functions(module).values():
        uses = _find_uses(function, module)
        for use, array in zip(uses, evaluate_constants(module, [use.matrix for use in uses]), strict=True):
            matrix = array.reshape(array.shape[-2:])
            with ir.InsertionPoint(use.op), use.op.location:
                compressor.compress(use, matrix if use.is_by_rows else matrix.T)
    eliminate_dead_code(module)


def _find_uses(function: ir.Operation, module: Module) -> list[_Use]:
    known, uses = constant_values(function, lambda op: constants.is_missing(op, module.weights)), []
    for op in operations(body(function)):
        declared, fixed = ops.declaration(op), [operand in known for operand in op.operands]
        if declared is None or op.result in known:
            continue
        if declared is matmul and any(fixed):
            uses += _as_use(op, fixed.index(True))
        elif declared is take and fixed[0] and ops.attributes(op)["axis"] == 0:
            uses += _as_use(op, 0) if type_of(op.operands[0]).rank == 2 else []
    return uses


def _as_use(op: ir.Operation, operand: int) -> list[_Use]:
    matrix, is_by_rows = op.operands[operand], operand == 0
    tensor = type_of(matrix)
    numbers = sym.product(tensor.shape[-2:])
    if (
        tensor.dtype not in ("float32", *HALVES)
        or numbers != tensor.size
        or sym.prove_less(numbers, _MIN_NUMBERS)
    ):
        return []
    if tensor.rank == 2 and (view := ops.produced_by(matrix, transpose)) is not None:
        matrix, is_by_rows = view.operands[0], is_by_rows != (ops.attributes(view)["axes"] == (1, 0))
    return [_Use(op, operand, matrix, is_by_rows)]


class _Compressor:
    """A matrix is given as an array with a row for each column of a product, or for each index of a table."""

    def __init__(self, module: Module, target: Target, form: str):
        self._store, self._target, self._form = module.weights, target, form
        # A model's first and last layers often share their matrix.
        self._quantized: dict[tuple[ir.Value, bool, int], Quantized] = {}

    def compress(self, use: _Use, matrix: Array) -> None:
        if not self._suits(matrix):
            return
        result, other = type_of(use.op.result), use.op.operands[1 - use.operand]
        if ops.declaration(use.op) is take:
            value = self._take(use, matrix, other)
        elif use.operand == 1:
            value = self._product(use, matrix, other)
        else:
            value = ops.swapped(self._product(use, matrix, ops.swapped(other)))
        replace(use.op, reshape(ops.converted(value, result.dtype), shape=result.shape))

    def _suits(self, matrix: Array) -> bool:
        """Whether the format saves bytes, and has the range. A mask's infinities are outside any."""
        if self._form in _BITS:
            saves, least, most = matrix.shape[1] >= GROUP_SIZES[_BITS[self._form]], 1 / LARGEST, LARGEST
        else:
            # The usual number is a few times smaller than the largest, and should not be subnormal.
            import ml_dtypes  # Slow to import, and every compile loads this file.

            limits = ml_dtypes.finfo(self._form)  # type: ignore[no-untyped-call]
            saves, least, most = matrix.dtype == "float32", 4 * float(limits.tiny), float(limits.max)
        return saves and least <= max(float(matrix.max()), -float(matrix.min())) <= most

    def _take(self, use: _Use, table: Array, indices: ir.Value) -> ir.Value:
        if self._form in HALVES:
            return take(constants.constant(table.astype(self._form), self._store), indices, axis=0)
        columns, depth = table.shape
        bits = _BITS[self._form] if depth >= _MIN_INT4_ROW else 8
        codes, scales, factors = self._codes(use, table, bits)
        rows = take_quantized(codes, scales, indices, bits=bits, depth=depth, columns=columns)
        return multiply(rows, factors)

    def _product(self, use: _Use, matrix: Array, a: ir.Value) -> ir.Value:
        (*batch, depth), columns = type_of(a).shape, len(matrix)
        a = ops.converted(reshape(a, shape=(rows := sym.product(batch), depth)), "float32")
        if self._form in HALVES:
            narrow = constants.constant(matrix.astype(self._form, order="C"), self._store)
            width = tile_columns(self._target, "float32", columns, single_row=rows == 1)
            y = matmul_packed(a, pack(ops.swapped(narrow), width=width), columns=columns)
        else:
            bits = _BITS[self._form]
            codes, scales, factors = self._codes(use, matrix, bits)
            y = matmul_quantized(multiply(a, factors), codes, scales, bits=bits, columns=columns)
        return reshape(y, shape=(*batch, columns))

    def _codes(self, use: _Use, matrix: Array, bits: int) -> list[ir.Value]:
        if (key := (use.matrix, use.is_by_rows, bits)) not in self._quantized:
            vectors = -(-len(matrix) // (vector := lanes(self._target, "float32")))
            panels = -(-vectors // _PANEL_VECTORS)
            self._quantized[key] = quantize(matrix, bits, vector * -(-vectors // panels))
        return [constants.constant(array, self._store) for array in self._quantized[key]]
