"""Makes every loop count 0, 1, 2... and every access one simplified offset into a flat buffer.

The later passes read strides and bounds off those offsets.
"""

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS, INTS
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.layouts import laid_out_shape, lay_out
from tilewright.dialects.loop.ops import LAYOUT, ROW_ALIGNMENT, SCOPE, annotation
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import erase_unused_arithmetic, nested
from tilewright.passes.kernel.buffers import base_buffer, element_bytes, flat_type, reshaped, shape_of
from tilewright.passes.kernel.normalize import normalize_loops
from tilewright.passes.manager import run_upstream
from tilewright.passes.registry import register
from tilewright.runtime.abi import ALIGNMENT
from tilewright.symbolic import Shape
from tilewright.targets import Target
from tilewright.targets.tiles import power_of_two

# For all of a kernel's buffers together. What doesn't fit goes on the heap.
_STACK_BYTES = 128 << 10
# A longer row is never kept in registers.
_LONGEST_PADDED_ROW = 128


@register("flatten-buffers")
def flatten_buffers(module: Module, target: Target) -> None:
    """Normalise loops, flatten accesses, and put small temporary buffers on the stack."""
    for kernel in lowered_kernels(module):
        _Flattener(kernel, target).run()
        erase_unused_arithmetic(kernel)
    run_upstream(module.mlir.operation, "cse")


def _whole_vectors(length: int) -> int:
    """The last vector of a row has a power of two of lanes. If it ran into the next row, it would need a
    masked store, and the buffer could not stay in registers."""
    whole, rest = divmod(length, 16)
    return 16 * whole + (rest and power_of_two(rest))


def _aligned_row(length: int, alignment: ir.Attribute) -> int:
    factor, offset = INTS.decode(alignment)
    return int(length + (offset - length) % max(factor, 1))


@dataclass(frozen=True)
class _Buffer:
    flat: ir.Value
    shape: Shape
    layout: Shape | None = None


class _Flattener:
    def __init__(self, kernel: ir.Operation, target: Target):
        self._kernel, self._reader, self._is_gpu = kernel, IndexReader(), target.gpu is not None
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
        if (alignment := annotation(old, ROW_ALIGNMENT)) is not None and largest and largest[-1] < math.inf:
            largest[-1] = _aligned_row(int(largest[-1]), alignment)
        elif layout is None and largest and largest[-1] < _LONGEST_PADDED_ROW and not self._is_gpu:
            largest[-1] = _whole_vectors(int(largest[-1]))
        if self._is_gpu:  # Later passes choose between registers, shared memory and global memory.
            shape = tuple(size if n == math.inf else int(n) for size, n in zip(shape, largest, strict=True))
        if not self._is_gpu and (needed := math.prod(largest) * element_bytes(element)) <= self._stack_left:
            self._stack_left -= int(needed)
            shape = tuple(map(int, largest))
            flat = memref.alloca(flat_type(element, sym.product(shape)), [], [], alignment=ALIGNMENT)
        else:
            size = sym.product(sym.maximum(size, 0) for size in shape)
            flat = memref.alloc(
                flat_type(element, size), [] if isinstance(size, int) else [self._reader.emit(size)], []
            )
        if self._is_gpu and (scope := annotation(old, SCOPE)) is not None:
            flat.owner.attributes[f"user.{SCOPE}"] = scope
        return _Buffer(flat, shape, layout)

    def _access(self, op: ir.Operation, old: ir.Value, *values: ir.Value) -> tuple[ir.Value, list[ir.Value]]:
        buffer, indices = self._buffers[base_buffer(op, old)], tuple(map(self._reader, values))
        if buffer.layout is not None:
            indices = lay_out(buffer.layout, indices)
        return buffer.flat, [self._reader.emit(flat_index(indices, buffer.shape))]
