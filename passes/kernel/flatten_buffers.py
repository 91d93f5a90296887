"""Makes every loop count 0, 1, 2... and every access one simplified offset into a flat buffer.

The later passes read strides and bounds off those offsets.
"""

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.layouts import laid_out_shape, lay_out
from tilewright.dialects.loop.ops import LAYOUT
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import erase_unused_arithmetic, nested
from tilewright.passes.kernel.buffers import base_buffer, element_bytes, flat_type, reshaped, shape_of
from tilewright.passes.kernel.normalize import normalize_loops
from tilewright.passes.manager import run_upstream
from tilewright.passes.registry import register
from tilewright.runtime.abi import ALIGNMENT
from tilewright.symbolic import Shape

# For all of a kernel's buffers together. What doesn't fit goes on the heap.
_STACK_BYTES = 128 << 10
# A longer row is never kept in registers.
_LONGEST_PADDED_ROW = 128


@register("flatten-buffers")
def flatten_buffers(module: Module) -> None:
    """Normalise loops, flatten accesses, and put small temporary buffers on the stack."""
    for kernel in lowered_kernels(module):
        _Flattener(kernel).run()
        erase_unused_arithmetic(kernel)
    run_upstream(module.mlir.operation, "cse")


def _whole_vectors(length: int) -> int:
    """The last vector of a row has a power of two of lanes. If it ran into the next row, it would need a
    masked store, and the buffer could not stay in registers."""
    whole, rest = divmod(length, 16)
    return 16 * whole + (rest and 1 << (rest - 1).bit_length())


@dataclass(frozen=True)
class _Buffer:
    flat: ir.Value
    shape: Shape
    layout: Shape | None = None


class _Flattener:
    def __init__(self, kernel: ir.Operation):
        self._kernel, self._reader = kernel, IndexReader()
        self._buffers: dict[ir.Value, _Buffer] = {}
        self._stack_left = _STACK_BYTES

    def run(self) -> None:
        normalize_loops(self._kernel)
        reader, all_ops = self._reader, nested(self._kernel)
        # Everything is read before anything changes, so that the reader never meets an op that is gone.
        for op in all_ops:
            for value in op.operands:
                if isinstance(value.type, ir.IndexType):
                    reader(value)
        for op in [op for op in all_ops if not reader.sees_into(op)][1:]:
            with ir.InsertionPoint(op), op.location:
                self._rewrite(op)

    def _rewrite(self, op: ir.Operation) -> None:
        if op.name == "memref.reinterpret_cast":
            shape = shape_of(op.result, self._reader)
            flat = reshaped(op.operands[0], (sym.product(shape),), self._reader.emit)
            self._buffers[op.result] = _Buffer(flat, shape)
        elif op.name == "memref.alloc":
            self._buffers[op.result] = self._allocate(op)
        elif op.name == "memref.load":
            op.result.replace_all_uses_with(memref.load(*self._access(op, *op.operands)))
        elif op.name == "memref.store":
            value, *place = op.operands
            memref.store(value, *self._access(op, *place))
            op.erase()
        else:
            for position, operand in enumerate(op.operands):
                if operand in self._buffers:
                    op.operands[position] = self._buffers[operand].flat
                elif isinstance(operand.type, ir.IndexType):
                    op.operands[position] = self._reader.emit(self._reader(operand))

    def _allocate(self, old: ir.Operation) -> _Buffer:
        """On the stack a buffer has its largest shape, so its offsets are constants once loops unroll."""
        shape, element = shape_of(old.result, self._reader), old.result.type.element_type
        layout = DIMS.decode(old.attributes[LAYOUT]) if LAYOUT in old.attributes else None
        if layout is not None:
            shape = laid_out_shape(layout, shape)
        largest = [max(sym.interval(size)[1], 1) for size in shape]
        if layout is None and largest and largest[-1] < _LONGEST_PADDED_ROW:
            largest[-1] = _whole_vectors(int(largest[-1]))
        if (needed := math.prod(largest) * element_bytes(element)) <= self._stack_left:
            self._stack_left -= int(needed)
            shape = tuple(map(int, largest))
            flat = memref.alloca(flat_type(element, sym.product(shape)), [], [], alignment=ALIGNMENT)
        else:
            size = sym.product(sym.maximum(size, 0) for size in shape)
            flat = memref.alloc(
                flat_type(element, size), [] if isinstance(size, int) else [self._reader.emit(size)], []
            )
        return _Buffer(flat, shape, layout)

    def _access(self, op: ir.Operation, old: ir.Value, *values: ir.Value) -> tuple[ir.Value, list[ir.Value]]:
        buffer, indices = self._buffers[base_buffer(op, old)], tuple(map(self._reader, values))
        if buffer.layout is not None:
            indices = lay_out(buffer.layout, indices)
        return buffer.flat, [self._reader.emit(flat_index(indices, buffer.shape))]
