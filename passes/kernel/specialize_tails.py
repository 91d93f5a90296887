"""Gives full tiles code of their own, with constant loop bounds, apart from the tiles at the edge."""

import itertools

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, clone, operations
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

_PARTIAL = "loop.partial"
# Each split doubles the code.
_MAX_SPLITS = 3
_MAX_TILE = 128


@register("specialize-tails")
def specialize_tails(module: Module) -> None:
    """Branch on whether a tile is full, around the vectorized and unrolled loops in it."""
    for kernel in lowered_kernels(module):
        _specialize(kernel, _MAX_SPLITS)
        for loop in _candidates(kernel):
            if _PARTIAL in loop.attributes:
                del loop.attributes[_PARTIAL]


def _specialize(root: ir.Operation, splits_left: int) -> None:
    while splits_left and (found := _outermost_ragged_tile(root, reader := IndexReader())):
        home, extent = found
        with home.location:
            branch = _split(home, extent, reader)
        _specialize(branch, splits_left - 1)
        for loop in _candidates(branch):
            loop.attributes[_PARTIAL] = ir.UnitAttr.get()


def _outermost_ragged_tile(root: ir.Operation, reader: IndexReader) -> tuple[ir.Operation, Dim] | None:
    """An extent that is sometimes short of its bound, and the outermost loop whose body can test it."""
    found = []
    for loop in _candidates(root):
        extent = reader.trip_count(loop)
        if isinstance(extent, int) or sym.interval(extent)[1] > _MAX_TILE or _PARTIAL in loop.attributes:
            continue
        counters = {reader.value_of(leaf) for leaf in sym.leaves(extent)}
        # Nested parallel loops must stay directly inside each other, to be shared out as one.
        homes = [
            outer
            for outer in ancestors(loop)
            if outer.name == "scf.for"
            and (body(outer).arguments[0] in counters or loop_kind(outer) == "parallel")
        ]
        if homes:
            found.append((len(list(ancestors(homes[0]))), homes[0], extent))
    return min(found, key=lambda entry: entry[0])[1:] if found else None


def _split(home: ir.Operation, extent: Dim, reader: IndexReader) -> ir.Operation:
    full = int(sym.interval(extent)[1])
    *steps, end = operations(body(home))
    affected = [reader.trip_count(loop) == extent for step in steps for loop in _candidates(step)]
    with ir.InsertionPoint(end):
        branch = scf.IfOp(
            arith.cmpi(arith.CmpIPredicate.eq, reader.emit(extent), index_constant(full)), has_else=True
        )
    for block, trips in (branch.then_block, full), (branch.else_block, _only_tail(extent, full)):
        mapping: dict[ir.Value, ir.Value] = {}
        with ir.InsertionPoint(block):
            bound = None if trips is None else index_constant(trips)
            loops = [loop for step in steps for loop in _candidates(clone(step, mapping))]
            scf.yield_([])
        for loop in itertools.compress(loops, affected):
            if bound is None:
                loop.attributes[_PARTIAL] = ir.UnitAttr.get()
            else:
                loop.operands[1] = bound
    for step in reversed(steps):
        step.erase()
    return branch.operation


def _candidates(root: ir.Operation) -> list[ir.Operation]:
    return marked_loops(root, "vectorize", "unroll")


def _only_tail(extent: Dim, full: int) -> int | None:
    """The one size that a tile can have when it is not full, if that is known now."""
    atom = sym.sole_atom(extent)
    cases = atom.args if atom is not None and atom.kind == "min" else (extent,)
    tails = {sym.mod(case, full) for case in cases} - {0}
    tail = tails.pop() if len(tails) == 1 else None
    return tail if isinstance(tail, int) and sym.prove_less(0, extent) else None
