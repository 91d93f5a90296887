"""Loads a tile that is read across its rows as whole vectors, and turns it over with shuffles."""

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.walk import ancestors, body, clone, nested, operations, producer, replace
from tilewright.passes.kernel.buffers import flat_type
from tilewright.runtime.abi import ALIGNMENT
from tilewright.symbolic import Dim
from tilewright.targets.tiles import power_of_two

_ROWS, _COLUMNS = (4, 8, 16), range(4, 65)
_MOST_LOADS = 4


def stage_transposes(kernel: ir.Operation) -> None:
    """For a short vectorized loop that is all there is in another, along which some load is contiguous."""
    for inner in marked_loops(kernel, "vectorize"):
        outer, reader = inner.parent, IndexReader()
        if outer.name != "scf.for" or loop_kind(outer) or not _can_stage(outer, inner, reader):
            continue
        rows, columns = reader.trip_count(outer), reader.trip_count(inner)
        with outer.location:
            if not isinstance(rows, int) or not sym.prove_less(0, columns):
                outer = _copy_for_full_tiles(outer, rows, columns, reader)
                inner, reader = nested(outer, "scf.for")[1], IndexReader()
            for load in _crossing_loads(outer, inner, reader):
                _stage(load, outer, inner, reader)


def _can_stage(outer: ir.Operation, inner: ir.Operation, reader: IndexReader) -> bool:
    if [op for op in operations(body(outer))[:-1] if not op.name.startswith("arith.")] != [inner]:
        return False
    rows, columns = reader.trip_count(outer), reader.trip_count(inner)
    return (
        sym.interval(rows)[1] in _ROWS
        and sym.interval(columns)[1] in _COLUMNS
        and not sym.has_unknowns(rows, columns)
        and sym.leaves(columns).isdisjoint(sym.leaves(reader(body(outer).arguments[0])))
        and 0 < len(_crossing_loads(outer, inner, reader)) <= _MOST_LOADS
    )


def _crossing_loads(outer: ir.Operation, inner: ir.Operation, reader: IndexReader) -> list[ir.Operation]:
    row, column = (reader(body(loop).arguments[0]) for loop in (outer, inner))
    written = {store.operands[1] for store in nested(inner, "memref.store")}

    def slope(offset: Dim, counter: Dim) -> Dim | None:
        split = sym.linear_split(offset, counter) if isinstance(counter, sym.Expr) else None
        return None if split is None else split[0]

    def crosses(buffer: ir.Value, offset: Dim) -> bool:
        source = producer(buffer)
        if buffer in written or (source is not None and outer in ancestors(source)):
            return False
        is_known = not sym.has_unknowns(offset)
        return is_known and slope(offset, row) == 1 and slope(offset, column) not in (0, 1, None)

    loads = [op for op in operations(body(inner)) if op.name == "memref.load"]
    return [load for load in loads if crosses(load.operands[0], reader(load.operands[1]))]


def _copy_for_full_tiles(outer: ir.Operation, rows: Dim, columns: Dim, reader: IndexReader) -> ir.Operation:
    full = int(sym.interval(rows)[1])
    with ir.InsertionPoint(outer):
        margin, bound = reader.emit(sym.minimum(rows - full, columns - 1)), index_constant(full)
        branch = scf.IfOp(arith.cmpi(arith.CmpIPredicate.sge, margin, index_constant(0)), has_else=True)
    with ir.InsertionPoint(branch.then_block):
        copy = clone(outer, {})
        copy.operands[1] = bound
        scf.yield_([])
    outer.move_before(scf.YieldOp([], ip=ir.InsertionPoint(branch.else_block)))
    return copy


def _stage(load: ir.Operation, outer: ir.Operation, inner: ir.Operation, reader: IndexReader) -> None:
    row, column = (reader(body(loop).arguments[0]) for loop in (outer, inner))
    assert isinstance(row, sym.Expr) and isinstance(column, sym.Expr)
    buffer, offset, columns = load.operands[0], reader(load.operands[1]), reader.trip_count(inner)
    height, most = (int(sym.interval(reader.trip_count(loop))[1]) for loop in (outer, inner))
    width = power_of_two(most)
    with ir.InsertionPoint(outer):
        # A short tile repeats its last column.
        starts = [sym.substitute(offset, {row: 0, column: sym.minimum(k, columns - 1)}) for k in range(width)]
        kind = ir.VectorType.get([height], load.result.type)
        lines = [vector.load(kind, buffer, [reader.emit(start)]) for start in starts]
        # Each round interleaves the two halves of the tile, which moves one bit of the column's number last.
        mixed = [lane + height * side for lane in range(height) for side in (0, 1)]
        for _ in range(width.bit_length() - 1):
            pairs = zip(lines[: width // 2], lines[width // 2 :], strict=True)
            lines = [
                vector.shuffle(a, b, half) for a, b in pairs for half in (mixed[:height], mixed[height:])
            ]
        tile = memref.alloca(flat_type(load.result.type, height * width), [], [], alignment=ALIGNMENT)
        for k, line in enumerate(lines):
            vector.store(line, tile, [index_constant(k * height)])
    with ir.InsertionPoint(load):
        replace(load, memref.load(tile, [reader.emit(row * width + column)]))
