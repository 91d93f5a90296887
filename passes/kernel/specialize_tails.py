"""Gives full tiles code of their own, with constant loop bounds, apart from the tiles at the edge."""

import itertools

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, clone, nested, operations, producer
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.guards import hoist_guards
from tilewright.passes.registry import register
from tilewright.symbolic import Dim

_PARTIAL = "loop.partial"
# Each split multiplies the code.
_MAX_SPLITS = 3
_MAX_TILE = 128
_MAX_ROWS, _MAX_OPS_TO_COPY = 8, 600


@register("specialize-tails")
def specialize_tails(module: Module) -> None:
    """Branch on whether a tile is full, around the vectorized and unrolled loops in it."""
    for kernel in lowered_kernels(module):
        _specialize(kernel, _MAX_SPLITS)
        for loop in _candidates(kernel):
            if _PARTIAL in loop.attributes:
                del loop.attributes[_PARTIAL]
        hoist_guards(kernel)


def _specialize(root: ir.Operation, splits_left: int) -> None:
    while splits_left and (found := _outermost_ragged_tile(root, reader := IndexReader())):
        home, extent = found
        with home.location:
            _split(home, extent, reader)
        # The next split may be of the same body, and replace all of it.
        _specialize(home, splits_left - 1)
        for loop in _candidates(home):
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
        is_within = homes and (homes[0] == root or root in ancestors(homes[0]))
        if is_within and not any(_is_computed_in(homes[0], value) for value in counters):
            found.append((len(list(ancestors(homes[0]))), homes[0], extent))
    return min(found, key=lambda entry: entry[0])[1:] if found else None


def _is_computed_in(home: ir.Operation, value: ir.Value) -> bool:
    """As a quotient that the reader can't see into may be, too late for a test at the top of the body."""
    source = producer(value)
    source = value.owner.owner.operation if source is None else source
    return source != home and home in ancestors(source)


def _split(home: ir.Operation, extent: Dim, reader: IndexReader) -> None:
    *steps, end = operations(body(home))
    originals = [loop for step in steps for loop in _candidates(step)]
    affected = [reader.trip_count(loop) == extent for loop in originals]
    kinds = set(map(loop_kind, itertools.compress(originals, affected)))
    *tested, last = _sizes(extent, kinds == {"unroll"} and len(nested(home)) <= _MAX_OPS_TO_COPY)

    def copy_for(size: int | None) -> None:
        mapping: dict[ir.Value, ir.Value] = {}
        bound = None if size is None else index_constant(size)
        for loop in itertools.compress(
            [loop for step in steps for loop in _candidates(clone(step, mapping))], affected
        ):
            if bound is None:
                loop.attributes[_PARTIAL] = ir.UnitAttr.get()
            else:
                loop.operands[1] = bound

    place = ir.InsertionPoint(end)
    for size in tested:
        assert size is not None
        with place:
            test = arith.cmpi(arith.CmpIPredicate.eq, reader.emit(extent), index_constant(size))
            branch = scf.IfOp(test, has_else=True)
        then, place = (ended(block) for block in (branch.then_block, branch.else_block))
        with then:
            copy_for(size)
    with place:
        copy_for(last)
    for step in reversed(steps):
        step.erase()


def _candidates(root: ir.Operation) -> list[ir.Operation]:
    return marked_loops(root, "vectorize", "unroll")


def _sizes(extent: Dim, one_by_one: bool) -> list[int | None]:
    """The sizes of tile that get code of their own, the full one first. A last None is for all others.

    Rows of sums are worth taking `one_by_one`: behind a test each, LLVM does not keep them in registers.
    """
    full, atom = int(sym.interval(extent)[1]), sym.sole_atom(extent)
    cases = atom.args if atom is not None and atom.kind == "min" else (extent,)
    tails = list({sym.mod(case, full) for case in cases} - {0})
    if sym.prove_less(0, extent):
        if len(tails) == 1 and isinstance(tails[0], int):
            return [full, tails[0]]
        if one_by_one and 1 < full <= _MAX_ROWS:
            return list(range(full, 0, -1))
    elif one_by_one and full <= _MAX_ROWS and all(leaf.kind == "symbol" for leaf in sym.leaves(extent)):
        return list(range(full, -1, -1))
    return [full, None]
