"""Asks for memory ahead of the loops that a schedule annotated with "prefetch", a number of iterations."""

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, nested, producer
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

_LINE_BYTES = 64
# An iteration that moves less is left to the hardware, and one that moves more is not a stream.
_STREAM_BYTES = range(16, 513)


@register("prefetch-loads")
def prefetch_loads(module: Module) -> None:
    """Prefetch the streams that annotated loops read. An address past a buffer's end does no harm."""
    for kernel in lowered_kernels(module):
        for loop in nested(kernel, "scf.for"):
            if isinstance(distance := loop.attributes.get(f"user.{PREFETCH}"), ir.IntegerAttr):
                reader = IndexReader()
                with ir.InsertionPoint.at_block_begin(body(loop)), loop.location:
                    for (buffer, start), stride in _streams(loop, reader).items():
                        for line in range(0, stride, _LINE_BYTES // element_bytes(buffer.type.element_type)):
                            ahead = reader.emit(start + distance.value * stride + line)
                            memref.prefetch(
                                buffer, [ahead], is_write=False, locality_hint=3, is_data_cache=True
                            )


def _streams(loop: ir.Operation, reader: IndexReader) -> dict[tuple[ir.Value, Dim], int]:
    """Where each stream is at the start of an iteration, and the elements that it moves by."""
    counter, found = reader(body(loop).arguments[0]), {}
    if not isinstance(counter, sym.Expr):
        return {}
    inner = [reader(body(each).arguments[0]) for each in nested(loop, "scf.for")[1:]]
    for load in nested(loop, "memref.load"):
        buffer, offset = load.operands
        start = sym.substitute(reader(offset), {each: 0 for each in inner if isinstance(each, sym.Expr)})
        split = sym.linear_split(start, counter)
        source = producer(buffer)
        is_outside = source is None or (loop not in ancestors(source) and source.name != "memref.alloca")
        is_known = all(leaf.kind != "unknown" for leaf in sym.leaves(start))
        stride = split[0] if split and is_outside and is_known else None
        if isinstance(stride, int) and stride * element_bytes(buffer.type.element_type) in _STREAM_BYTES:
            found[buffer, start] = stride
    return found
