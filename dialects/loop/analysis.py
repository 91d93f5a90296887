"""What a loop function's blocks range over and read."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import STRINGS
from tilewright.dialects.functions import input_names, input_types
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import SYMBOLS, axis_extents, block_name, is_explicit, is_lowered
from tilewright.dialects.loop.reducers import split_reduction
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations, producer, terminator
from tilewright.symbolic import Dim, Expr, Shape
from tilewright.tensor_type import TensorType

Window: TypeAlias = tuple[Dim | None, ...]


class AxisKind(Enum):
    SPATIAL = auto()  # Iterations are independent.
    REDUCTION = auto()  # They add to one value, in any order.
    ORDERED = auto()  # Each may depend on those before it.


@dataclass(frozen=True)
class Read:
    """One load, from a block or else from the input at `argument`."""

    block: str | None
    argument: int | None
    type: TensorType
    indices: Shape
    # The linalg operand that the load goes through. For each dimension it has a rising affine function
    # of the axes that is at or just after the index, or None if any of the dimension may be read.
    # Tiling slices the operand by it, which is how a schedule knows the part that a loop needs.
    window: Window | None = None
    # For each dimension, the axis that walks all of it, or None where it has size 1. Most reads are such.
    projection: tuple[int | None, ...] | None = None

    @cached_property
    def address(self) -> Dim:
        return flat_index(self.indices, self.type.shape)


@dataclass(frozen=True)
class Block:
    name: str
    type: TensorType
    axes: tuple[Expr, ...]
    axis_names: tuple[str, ...]
    extents: Shape
    kinds: tuple[AxisKind, ...]
    reads: tuple[Read, ...] = ()
    is_output: bool = False
    is_explicit: bool = False
    # The op that adds a term to a reduction's running value, if one op does.
    combiner: str | None = None
    op_count: int = 0
    has_inner_loops: bool = False

    @property
    def is_empty(self) -> bool:
        """Such a block gets no linalg op: upstream aborts on tiling one."""
        return 0 in self.extents

    @property
    def is_padded(self) -> bool:
        return not self.is_explicit and self.extents[: self.type.rank] != self.type.shape

    @property
    def is_reduction(self) -> bool:
        return not self.is_explicit and len(self.axes) > self.type.rank


def flat_index(indices: Shape, shape: Shape) -> Dim:
    offset: Dim = 0
    for index, size in zip(indices, shape, strict=True):
        offset = offset * size + index
    return sym.recombine(offset)


def tensor_name(value: ir.Value) -> str:
    op = producer(value)
    return input_names(value.owner.owner.operation)[value.arg_number] if op is None else block_name(op)


def read_blocks(function: ir.Operation) -> list[Block]:
    """The function's blocks, producers first. They hold no MLIR handle."""
    return [read_block(op, IndexReader()) for op in operations(body(function)) if op.name == "loop.block"]


def read_block(op: ir.Operation, reader: IndexReader) -> Block:
    """`reads` is in the order of `nested(op, "loop.load")`."""
    extents, result = axis_extents(op), type_of(op.result)
    named = "axes" in op.attributes
    names = STRINGS.decode(op.attributes["axes"]) if named else tuple(f"ax{k}" for k in range(len(extents)))
    axes = tuple(map(sym.variable, extents, names))
    for argument, axis in zip(body(op).arguments, axes, strict=False):
        reader.bind(argument, axis)
    reads = [_read(load, reader) for load in nested(op, "loop.load")]
    combiner = None
    if is_explicit(op):
        kinds = _dependences(op, axes, reader)
    else:
        parts = split_reduction(op) if len(axes) > result.rank else None
        along = AxisKind.ORDERED if parts is None else AxisKind.REDUCTION
        kinds = (AxisKind.SPATIAL,) * result.rank + (along,) * (len(axes) - result.rank)
        reads, combiner = _with_windows(reads, axes, extents), parts.combiner if parts else None
    return Block(
        name=block_name(op),
        type=result,
        axes=axes,
        axis_names=names,
        extents=extents,
        kinds=kinds,
        reads=tuple(reads),
        is_output=op.result in list(terminator(op.block).operands),
        is_explicit=is_explicit(op),
        combiner=combiner,
        op_count=len(nested(op)),
        has_inner_loops=bool(nested(op, "scf.for")),
    )


def _read(load: ir.Operation, reader: IndexReader) -> Read:
    tensor, *operands = load.operands
    source, indices = producer(tensor), tuple(sym.recombine(reader(index)) for index in operands)
    if source is None:
        return Read(None, tensor.arg_number, type_of(tensor), indices)
    return Read(block_name(source), None, type_of(tensor), indices)


def _dependences(op: ir.Operation, axes: tuple[Expr, ...], reader: IndexReader) -> tuple[AxisKind, ...]:
    """Iterations of an axis never meet if one dimension of the result is always indexed by just that axis."""
    accesses = [
        list(each.operands)[each.name == "loop.write" :] for each in nested(op, "loop.read", "loop.write")
    ]
    columns = [set(map(reader, column)) for column in zip(*accesses, strict=True)]
    return tuple(AxisKind.SPATIAL if {axis} in columns else AxisKind.ORDERED for axis in axes)


def _with_windows(reads: list[Read], axes: tuple[Expr, ...], extents: Shape) -> list[Read]:
    """Reads of a block that differ only by constants, as in a stencil, share one window."""
    parts = [
        tuple(map(_rising_part, read.indices, read.type.shape, [axes] * read.type.rank)) for read in reads
    ]
    # A read that needs all of a dimension covers those that agree with it in the others.
    parts = [
        max(
            (wide for r, wide in zip(reads, parts, strict=True) if _covers(r, wide, read, own)),
            key=lambda wide: wide.count(None),
            default=own,
        )
        for read, own in zip(reads, parts, strict=True)
    ]
    result = []
    for read, own in zip(reads, parts, strict=True):
        together = [r for r, part in zip(reads, parts, strict=True) if (r.block, part) == (read.block, own)]
        window = []
        for dim, (rising, size) in enumerate(zip(own, read.type.shape, strict=True)):
            indices = [each.indices[dim] for each in (together if read.block else [read])]
            edge = None if rising is None else sym.maximum(*indices)
            if edge in axes and extents[axes.index(edge)] != size:
                # linalg takes a bare axis to walk all of a dimension.
                edge = edge + 1 if edge is not None and sym.prove_less(edge + 1, size) else None
            window.append(edge)
        projection = _projection(read, tuple(window), axes)
        is_operand = (read.block is not None or projection is not None) and read.type.size != 0
        result.append(replace(read, window=tuple(window), projection=projection) if is_operand else read)
    return result


def _covers(read: Read, part: Window, other: Read, other_part: Window) -> bool:
    is_shared = read.block is not None and read.block == other.block
    return is_shared and all(a is None or a == b for a, b in zip(part, other_part, strict=True))


def _rising_part(index: Dim, size: Dim, axes: tuple[Expr, ...]) -> Dim | None:
    """The index less its constant, if it is in bounds everywhere and a positive combination of axes."""
    terms = [(sym.product(atom.expr for atom in monomial), c) for monomial, c in sym.terms(index)]
    if not all(c > 0 and (term == 1 or term in axes) for term, c in terms) or not sym.prove_less(index, size):
        return None
    return sum(c * term for term, c in terms if term != 1) or None


def _projection(read: Read, window: Window, axes: tuple[Expr, ...]) -> tuple[int | None, ...] | None:
    positions: list[int | None] = []
    for index, edge, size in zip(read.indices, window, read.type.shape, strict=True):
        if (index, size) == (0, 1):
            positions.append(None)
        elif index == edge and index in axes and axes.index(index) not in positions:
            positions.append(axes.index(index))
        else:
            return None
    return tuple(positions)


def kernel_symbols(function: ir.Operation) -> list[str]:
    """The symbols that a kernel needs from its caller, in the order that it takes them."""
    if is_lowered(function):
        return list(STRINGS.decode(function.attributes[SYMBOLS]))
    sizes = [size for tensor in input_types(function) for size in tensor.shape]
    for op in nested(function, "loop.block"):
        sizes += type_of(op.result).shape + axis_extents(op)
    named = {op.attributes["name"].value for op in nested(function, "loop.symbol")}
    return sorted(sym.symbol_names(*sizes) | named)
