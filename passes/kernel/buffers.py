"""Memrefs whose sizes stay known as expressions."""

from collections.abc import Callable

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.walk import defining_op, producer
from tilewright.symbolic import Dim, Shape


def flat_type(element: ir.Type, size: Dim | None) -> ir.Type:
    return ir.MemRefType.get([_static(size)], element)


def element_bytes(element: ir.Type) -> int:
    return max(int(element.width) // 8, 1)


def reshaped(buffer: ir.Value, shape: Shape, emit: Callable[[Dim], ir.Value]) -> ir.Value:
    """A dense view of the start of a buffer."""
    strides = [sym.product(shape[axis + 1 :]) for axis in range(len(shape))]
    sizes, steps = ([emit(n) for n in row if not isinstance(n, int)] for row in (shape, strides))
    result = ir.MemRefType.get(list(map(_static, shape)), buffer.type.element_type)
    attributes = {
        "static_offsets": ir.DenseI64ArrayAttr.get([0]),
        "static_sizes": ir.DenseI64ArrayAttr.get(list(map(_static, shape))),
        "static_strides": ir.DenseI64ArrayAttr.get(list(map(_static, strides))),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 0, len(sizes), len(steps)]),
    }
    return ir.Operation.create(
        "memref.reinterpret_cast", [result], [buffer, *sizes, *steps], attributes
    ).result


def origin_of(view: ir.Value) -> ir.Operation:
    """What made the buffer that this is a part of."""
    op = defining_op(view)
    return origin_of(op.operands[0]) if op.name in ("memref.subview", "memref.cast") else op


def base_buffer(user: ir.Operation, buffer: ir.Value) -> ir.Value:
    while (source := producer(buffer)) is not None and source.name == "memref.cast":
        buffer = source.operands[0]
    if source is None or source.name not in ("memref.reinterpret_cast", "memref.alloc"):
        raise error_at(
            user.location, "this buffer is neither a kernel's own nor a view of one of its arguments"
        )
    return buffer


def shape_of(buffer: ir.Value, reader: IndexReader) -> Shape:
    """The shape of an allocation, or of what `reshaped` made."""
    op = producer(buffer)
    dynamic = iter([] if op is None else [v for v in op.operands if isinstance(v.type, ir.IndexType)])
    return tuple(reader(next(dynamic)) if ir.ShapedType.is_dynamic_size(n) else n for n in buffer.type.shape)


def _static(size: Dim | None) -> int:
    return size if isinstance(size, int) else int(ir.ShapedType.get_dynamic_size())
