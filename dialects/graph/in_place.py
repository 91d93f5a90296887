"""`graph.write`, the one op that changes memory of the caller's.

It gives its buffer with a block replaced, and the buffer as it was stays a value like any other. So passes
that follow values can't go wrong, and `explicit-memory` keeps a copy if the old contents are still needed.
An input of main, its write, the write of that and so on form one line, whose end the caller gets to see.
"""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import function_name
from tilewright.dialects.graph import structure
from tilewright.dialects.graph.declare import OPS, Kind, expect
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import signature_of, value_type
from tilewright.dialects.walk import body, is_unused, nested, producer
from tilewright.errors import Error
from tilewright.symbolic import Shape, format_shape
from tilewright.tensor_type import TensorType
from tilewright.value_types import ShapeType, ValueType, direct_symbols, is_direct, sizes_of

WRITE = "graph.write"


def write(buffer: ir.Value, values: ir.Value, starts: Shape) -> ir.Value:
    _expect_fit(value_type(buffer), value_type(values), ShapeType(starts))
    place = structure.build("shape", ShapeType(starts))
    return structure.build("write", type_of(buffer), buffer, values, place)


def is_whole(op: ir.Operation) -> bool:
    """Whether this write replaces all of its buffer."""
    return op.operands[0].type == op.operands[1].type and all(
        n == 0 for n in sizes_of(value_type(op.operands[2]))
    )


def writes_to(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses if (use.owner.name, use.operand_number) == (WRITE, 0)]


def written_inputs(main: ir.Operation) -> tuple[int, ...]:
    return tuple(position for position, value in enumerate(body(main).arguments) if writes_to(value))


def is_view_of_written(value: ir.Value) -> bool:
    """Whether it is part of a written input, such as a cache. A kernel should read that where it lies."""
    while (op := producer(value)) is not None and op.name in OPS and OPS[op.name].kind is Kind.STRIDED:
        value = op.operands[0]
    return op is not None and op.name == WRITE


def _expect_fit(buffer: ValueType, values: ValueType, starts: ValueType) -> None:
    """What sizes leave open is checked at run time."""
    problem = f"can't write {values} into {buffer}"
    if not (isinstance(buffer, TensorType) and isinstance(values, TensorType)):
        raise Error(f"{problem}: both must be tensors")
    if not isinstance(starts, ShapeType):
        raise Error(f"{problem}: the starts must be a shape, not a {starts}")
    expect(values.dtype == buffer.dtype, f'{problem}: convert the values with astype("{buffer.dtype}")')
    expect(values.rank == buffer.rank, f"{problem}: the values must have {buffer.rank} axes")
    expect(len(starts.shape) == buffer.rank, f"{problem}: it takes {buffer.rank} starts, one for each axis")
    for axis, (start, size, extent) in enumerate(zip(starts.shape, values.shape, buffer.shape, strict=True)):
        fits = not (sym.prove_less(start, 0) or sym.prove_less(extent, start + size))
        expect(fits, f"{problem} at {format_shape(starts.shape)}: it doesn't fit along axis {axis}")


def verify_write(op: ir.Operation) -> None:
    buffer, main = op.operands[0], op.parent
    _expect_fit(*map(value_type, op.operands))
    expect(op.result.type == buffer.type, f"{WRITE} gives a {value_type(buffer)} here")
    expect(
        main.name == "func.func" and function_name(main) == "main",
        "a write must stand directly in main: not in another function, a branch, a loop or a dataflow block",
    )
    source = producer(buffer)
    if source is not None and source.name == "graph.alloc" and is_unused(op):
        return  # This is how `explicit-memory` copies.
    expect(
        source is None or source.name == WRITE,
        "only an input of main can be written, or what an earlier write of it gave",
    )
    expect(len(writes_to(buffer)) == 1, "this was already written: write to what that write gave instead")
    if source is None:
        expect(
            is_direct(value_type(buffer), direct_symbols(signature_of(main).params)),
            "each symbol in the shape of a written input must be a plain dimension of a tensor input",
        )
        callers = nested(main.parent, "func.call", "graph.call", "graph.branch", "graph.closure")
        expect(
            not any("main" in structure.referenced_functions(each) for each in callers),
            "main writes to an input, so no function can call it",
        )
