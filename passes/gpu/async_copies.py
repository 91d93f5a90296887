"""Turns a copy from global to shared memory into `cp.async`, which takes no register and no wait."""

import functools

from mlir import ir
from mlir.dialects import arith, llvm, memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import index_constant
from tilewright.dialects.walk import body, constant, create, producer, terminator
from tilewright.passes.gpu.lanes import Lanes
from tilewright.passes.gpu.launches import at_most, buffer_of, offset_of
from tilewright.passes.gpu.raw_memory import GLOBAL, SHARED
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.passes.kernel.guards import margins_of
from tilewright.targets.gpu import VECTOR_BYTES

_SIZES = (4, 8, VECTOR_BYTES)


def copy_asynchronously(store: ir.Operation, lanes: Lanes) -> bool:
    """Emit the copy for all the lanes, if each stores a loaded element, or zero where some tests fail."""
    source, margins, reader = producer(store.operands[0]), list[sym.Dim](), lanes.reader
    while source is not None and source.name == "scf.if" and len(source.results) == 1:
        found, (taken, other) = margins_of(source.operands[0], reader), _yielded(source)
        if found is None or not lanes.agree_on(source.operands[0]) or not _is_zero(other):
            return False
        source, margins = taken, margins + [lanes.at(margin) for margin in found]
    if source is None or source.name != "memref.load":
        return False
    offsets = [reader(offset_of(op)) for op in (store, source)]
    width = min(lanes.width(store), lanes.width(source))
    size = width * element_bytes(source.result.type)
    if size not in _SIZES or sym.has_unknowns(*offsets, *margins):
        return False
    word, tests = (
        ir.IntegerType.get_signless(32),
        [at_most(index_constant(0), reader.emit(m)) for m in margins],
    )
    for first in range(0, lanes.count, width):
        to, start = (reader.emit(lanes.at(offset, first)) for offset in offsets)
        filled = []
        if tests:
            inside = functools.reduce(arith.andi, tests)
            start = arith.select(inside, start, index_constant(0))
            filled = [arith.select(inside, constant(word, size), constant(word, 0))]
        create(
            "nvvm.cp.async.shared.global",
            None,
            [_address(buffer_of(store), to, SHARED), _address(buffer_of(source), start, GLOBAL), *filled],
            size=ir.IntegerAttr.get(word, size),
            modifier=ir.Attribute.parse(f"#nvvm<load_cache_modifier {'cg' if size == 16 else 'ca'}>"),
        )
    return True


def _yielded(branch: ir.Operation) -> list[ir.Operation | None]:
    return [producer(terminator(body(branch, side)).operands[0]) for side in range(2)]


def _is_zero(op: ir.Operation | None) -> bool:
    """Of all bits, so not -0.0."""
    return (
        op is not None and op.name == "arith.constant" and str(op.attributes["value"].value) in ("0", "0.0")
    )


def _address(buffer: ir.Value, offset: ir.Value, space: int) -> ir.Value:
    return create("loop.address", llvm.PointerType.get(space), [memref.load(buffer, [offset])] * 2)
