"""An output whose loops are padded needs no buffer of the padded size. `bufferize-kernels` removes that."""

import functools

from mlir import ir
from mlir.dialects import arith, memref, scf

from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import PADDED
from tilewright.dialects.walk import erase_unused_arithmetic, nested
from tilewright.passes.kernel.buffers import origin_of, shape_of


def is_crop(copy: ir.Operation) -> bool:
    return PADDED in origin_of(copy.operands[0]).attributes


def skip_whole_copies(root: ir.Operation) -> None:
    """A loop of one iteration over a padded output of symbolic size leaves a copy of it, before the crop."""
    for copy in filter(is_crop, nested(root, "memref.copy")):
        (padded, other), reader = map(origin_of, copy.operands), IndexReader()
        if other.name == "memref.alloc" and shape_of(other.result, reader) == shape_of(padded.result, reader):
            copy.erase()
            other.result.replace_all_uses_with(padded.result)


def forward_stores(copy: ir.Operation) -> None:
    """Each store that lies within the output goes straight there."""
    (padded, output), kernel, reader = map(origin_of, copy.operands), copy.parent, IndexReader()
    shapes = list(zip(shape_of(output.result, reader), shape_of(padded.result, reader), strict=True))
    for store in nested(kernel, "memref.store"):
        value, buffer, *indices = store.operands
        if origin_of(buffer) != padded:
            continue
        with ir.InsertionPoint(store), store.location:
            tests = [
                arith.cmpi(arith.CmpIPredicate.sge, reader.emit(size - 1), index)
                for index, (size, extent) in zip(indices, shapes, strict=True)
                if size != extent
            ]
            with ir.InsertionPoint(scf.IfOp(functools.reduce(arith.andi, tests)).then_block):
                memref.store(value, output.result, indices)
                scf.yield_([])
        store.erase()
    copy.erase()
    erase_unused_arithmetic(kernel)
