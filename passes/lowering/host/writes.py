"""The host code of `graph.write`: the checks of its bounds, and its copy."""

from contextlib import ExitStack

from mlir import ir
from mlir.dialects import arith, llvm, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.graph import in_place
from tilewright.dialects.indices import index_constant
from tilewright.dialects.types import scalar_type, type_of
from tilewright.dialects.value_types import value_type
from tilewright.passes.lowering.aliases import viewed
from tilewright.passes.lowering.host.frame import Frame, Predicate
from tilewright.tensor_type import itemsize
from tilewright.value_types import sizes_of


def is_written_by_kernel(op: ir.Operation) -> bool:
    return in_place.is_whole(op) and viewed(op.operands[1]) == op.operands[0]


def check_write(frame: Frame, op: ir.Operation) -> list[int] | None:
    """Check the bounds. Return the axes that the values fill only part of, or None if nothing is to copy."""
    buffer, values = type_of(op.operands[0]), type_of(op.operands[1])
    starts = sizes_of(value_type(op.operands[2]))
    if is_written_by_kernel(op):
        return None
    # After a kernel has failed its results mean nothing, and must not reach the caller's memory.
    frame.leave_if_failed()
    partial = [k for k in range(buffer.rank) if (starts[k], values.shape[k]) != (0, buffer.shape[k])]
    for axis in partial:
        _check_bounds(frame, axis, starts[axis], values.shape[axis], buffer.shape[axis])
    return partial


def emit_write(frame: Frame, op: ir.Operation, target: ir.Value, source: ir.Value) -> None:
    """Copy each run of the values that is contiguous in the buffer too."""
    if (partial := check_write(frame, op)) is None:
        return
    buffer, values = type_of(op.operands[0]), type_of(op.operands[1])
    starts = sizes_of(value_type(op.operands[2]))
    width, last = itemsize(buffer.dtype), max(partial, default=0)
    length = frame.size(sym.product(values.shape[last:]) * width)
    steps = [
        [frame.size(sym.product(each.shape[axis + 1 :]) * width) for each in (buffer, values)]
        for axis in range(buffer.rank)
    ]
    for axis in partial:
        target = _moved(target, frame.size(starts[axis]), steps[axis][0])
    with ExitStack() as loops:
        for count, (outer, inner) in zip([frame.index(n) for n in values.shape[:last]], steps, strict=False):
            loop = scf.ForOp(index_constant(0), count, index_constant(1))
            loops.enter_context(ir.InsertionPoint(scf.YieldOp([], ip=ir.InsertionPoint(loop.body))))
            counter = arith.index_cast(pointers.word(), loop.induction_variable)
            target, source = _moved(target, counter, outer), _moved(source, counter, inner)
        llvm.intr_memcpy(target, source, length, False)


def _check_bounds(frame: Frame, axis: int, *sizes: sym.Dim) -> None:
    """Unsigned, and with no sum that could wrap around."""
    start, size, extent = map(frame.size, sizes)
    outside = arith.ori(
        arith.cmpi(Predicate.ugt, size, extent), arith.cmpi(Predicate.ugt, start, arith.subi(extent, size))
    )
    text = f"this write ends at {{0}} along axis {axis}, but the buffer's size there is {{1}}"
    frame.fail_if(outside, text, arith.addi(start, size), extent)


def _moved(address: ir.Value, count: ir.Value, step: ir.Value) -> ir.Value:
    return pointers.offset(scalar_type("int8"), address, arith.muli(count, step))
