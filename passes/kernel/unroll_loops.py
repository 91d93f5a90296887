"""Unrolls the loops that a schedule marked."""

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import MAX_UNROLL, marked_loops
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, clone, operations
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.guards import fold_known_guards
from tilewright.passes.registry import register


@register("unroll-loops")
def unroll_loops(module: Module) -> None:
    """Unroll marked loops in full. One whose extent only has a bound gets a test before each copy."""
    for kernel in lowered_kernels(module):
        reader = IndexReader()
        ranges = [(loop, sym.interval(reader.trip_count(loop))) for loop in marked_loops(kernel, "unroll")]
        for loop, (least, most) in reversed(ranges):
            if most <= MAX_UNROLL:
                with loop.location:
                    _unroll(loop, least, int(most))
        if ranges:
            fold_known_guards(kernel)


def _unroll(loop: ir.Operation, least: float, most: int) -> None:
    start, stop, step = loop.operands
    place = ir.InsertionPoint(loop)
    for iteration in range(most):
        with place:
            counter = arith.addi(start, arith.muli(step, index_constant(iteration)))
            if iteration >= least:
                guard = scf.IfOp(arith.cmpi(arith.CmpIPredicate.slt, counter, stop))
                place = ended(guard.then_block)
        mapping = {body(loop).arguments[0]: counter}
        with place:
            for op in operations(body(loop))[:-1]:
                clone(op, mapping)
    loop.erase()
