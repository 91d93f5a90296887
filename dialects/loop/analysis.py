"""What a loop function's blocks range over and read."""

from dataclasses import dataclass
from functools import cached_property

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import input_types
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import SYMBOLS, block_name, is_lowered, reduction_extents
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations, producer, terminator
from tilewright.symbolic import Expr, Shape
from tilewright.tensor_type import TensorType


@dataclass(frozen=True)
class Read:
    """One load. `block` names the block that it reads, and is None for an input."""

    block: str | None
    type: TensorType
    indices: Shape
    # For each dimension, the position of the axis that walks all of it, or None where it has size 1.
    # Without this the load is no operand of a linalg op, and no schedule can see which part it reads.
    projection: tuple[int | None, ...] | None

    @cached_property
    def address(self) -> sym.Dim:
        return flat_index(self.indices, self.type.shape)


@dataclass(frozen=True)
class Block:
    name: str
    type: TensorType
    axes: tuple[Expr, ...]
    extents: Shape
    reads: tuple[Read, ...]
    is_output: bool
    op_count: int

    @property
    def is_reduction(self) -> bool:
        return len(self.axes) > self.type.rank


def flat_index(indices: Shape, shape: Shape) -> sym.Dim:
    offset: sym.Dim = 0
    for index, size in zip(indices, shape, strict=True):
        offset = offset * size + index
    return sym.recombine(offset)


def read_blocks(function: ir.Operation) -> list[Block]:
    """The function's blocks, producers first. They hold no MLIR handle."""
    return [read_block(op, IndexReader()) for op in operations(body(function)) if op.name == "loop.block"]


def read_block(op: ir.Operation, reader: IndexReader) -> Block:
    """`reads` is in the order of `nested(op, "loop.load")`."""
    extents = type_of(op.result).shape + reduction_extents(op)
    axes = tuple(sym.variable(extent) for extent in extents)
    for argument, axis in zip(body(op).arguments, axes, strict=False):
        reader.bind(argument, axis)
    reads = []
    for load in nested(op, "loop.load"):
        tensor, *operands = load.operands
        source, indices = producer(tensor), tuple(map(reader, operands))
        projection = _projection(indices, type_of(tensor).shape, axes, extents) if load.parent == op else None
        reads.append(Read(source and block_name(source), type_of(tensor), indices, projection))
    is_output = op.result in list(terminator(op.block).operands)
    return Block(block_name(op), type_of(op.result), axes, extents, tuple(reads), is_output, len(nested(op)))


def _projection(
    indices: Shape, shape: Shape, axes: tuple[Expr, ...], extents: Shape
) -> tuple[int | None, ...] | None:
    positions: list[int | None] = []
    for index, size in zip(indices, shape, strict=True):
        if (index, size) == (0, 1):
            positions.append(None)
        elif index in axes and extents[position := axes.index(index)] == size and position not in positions:
            positions.append(position)
        else:
            return None
    return tuple(positions)


def kernel_symbols(function: ir.Operation) -> list[str]:
    """The symbols that a kernel needs from its caller, in the order that it takes them."""
    if is_lowered(function):
        return [name.value for name in function.attributes[SYMBOLS]]
    sizes = [size for tensor in input_types(function) for size in tensor.shape]
    for op in nested(function, "loop.block"):
        sizes += type_of(op.result).shape + reduction_extents(op)
    named = {op.attributes["name"].value for op in nested(function, "loop.symbol")}
    return sorted(sym.symbol_names(*sizes) | named)
