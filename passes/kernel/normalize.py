"""Makes loops count 0, 1, 2..., which passes that write index arithmetic rely on."""

from mlir import ir
from mlir.dialects import arith

from tilewright.dialects.indices import IndexReader
from tilewright.dialects.walk import body, nested, producer


def normalize_loops(kernel: ir.Operation) -> None:
    reader = IndexReader()
    # Outer loops first, so that an extent is read in terms of counters that already count that way.
    for loop in nested(kernel, "scf.for"):
        (start, _, step), counter = loop.operands, body(loop).arguments[0]
        if (reader(start), reader(step)) != (0, 1):
            with ir.InsertionPoint.at_block_begin(body(loop)), loop.location:
                scaled = arith.muli(step, counter)
                counter.replace_all_uses_except(arith.addi(start, scaled), producer(scaled))
        with ir.InsertionPoint(loop), loop.location:
            for position, bound in enumerate((0, reader.trip_count(loop), 1)):
                loop.operands[position] = reader.emit(bound)
