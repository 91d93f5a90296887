"""The way back through a loop is a loop too.

Each forward turn adds a cell to a tape, with references to the values that its way back needs. The backward
loop takes the cells off again. It also carries the sums for what the loop reads from outside. Where a turn
only reads some rows of such a tensor, their gradients are listed instead, and scattered once at the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import constants, control, lists, ops, structure
from tilewright.dialects.graph.adjoints import Term, emit, number, zeros
from tilewright.dialects.graph.arrivals import ANY
from tilewright.dialects.graph.declare import Kind
from tilewright.dialects.graph.movement import iota, padded, with_axis
from tilewright.dialects.graph.scopes import bound_by, known_before, used_symbols
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.dialects.walk import (
    body,
    clone,
    defining_op,
    is_unused,
    nested,
    operations,
    producer,
    terminator,
)
from tilewright.passes.graph.dce import is_pure
from tilewright.passes.graph.reverse import sums
from tilewright.passes.graph.reverse.gathered import Gathered, picked, widened
from tilewright.passes.graph.reverse.leaves import Leaf, leaves, type_of_leaf
from tilewright.passes.graph.specialize import conform, requirements, specialize, substituted
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, ShapeType, TupleType, ValueType, given_symbols, map_sizes


def rename_local_sizes(loop: ir.Operation) -> None:
    """The way back runs after the loop, where the name of a turn's own size may have another meaning."""
    steps, states = nested(loop)[1:], [body(loop, region).arguments[0] for region in (0, 1)]
    names = given_symbols(map(value_type, states)).union(*map(used_symbols, steps)) - known_before(loop)
    with ir.InsertionPoint(loop):
        sizes = {sym.symbol(name): structure.fresh_symbol() for name in sorted(names)}
    needs = list(map(requirements, steps))
    for state in states:
        state.set_type(to_mlir(substituted(value_type(state), sizes)))
    specialize(steps, needs, sizes)


@dataclass
class _Listed:
    """Rows of a gradient, of which each turn has some. Their places and values are a list each."""

    leaf: Leaf
    rows: sums.Rows


class _State:
    """The state of the backward loop, which grows as its body turns out to need more."""

    def __init__(self) -> None:
        self.loop = defining_op(structure.build("while", TupleType(()), structure.make_tuple([])))
        self.block = structure.add_region_block(self.loop, 1, [TupleType(())])
        self._first: list[ir.Value] = []
        self._ends: list[ValueType] = []
        self.following: list[ir.Value] = []

    def carry(self, first: ir.Value, inside: ValueType, end: ValueType) -> ir.Value:
        """Return it as a turn sees it. What the turn makes of it goes to `following`, in the same order."""
        state = self.block.arguments[0]
        state.set_type(to_mlir(TupleType((*value_type(state).fields, inside))))  # type: ignore[union-attr]
        self._first.append(first)
        self._ends.append(end)
        with ir.InsertionPoint.at_block_begin(self.block):
            return structure.get(state, len(self._first) - 1)

    def finish(self, goes_on: Callable[[ir.Value], ir.Value]) -> list[ir.Value]:
        with ir.InsertionPoint(self.loop):
            self.loop.operands[0] = structure.make_tuple(self._first)
        with ir.InsertionPoint(self.block):
            structure.end_region(structure.make_tuple(self.following))
        block = structure.add_region_block(self.loop, 0, [value_type(self.block.arguments[0])])
        with ir.InsertionPoint(block):
            structure.end_region(goes_on(block.arguments[0]))
        self.loop.result.set_type(to_mlir(TupleType(tuple(self._ends))))
        return structure.elements(self.loop.result)


def reverse_loop(
    loop: ir.Operation, outer: Gathered, sweep: Callable[[list[ir.Operation], Gathered], None]
) -> None:
    step, cotangents, known = body(loop, 1), outer.cotangents, known_before(loop)
    positions, captured = outer.activity.positions(leaves(step.arguments[0])), outer.activity.captured(loop)
    firsts, befores, afters, ends = (
        picked(leaves(value), positions)
        for value in (loop.operands[0], step.arguments[0], structure.yielded(loop, 1), loop.result)
    )
    seeds, tape = outer.take(ends), cotangents.new_data_type("Tape")
    _, recorded = widened(loop.result, tape, ir.InsertionPoint.after(loop))

    def changing(size: sym.Dim) -> sym.Dim:
        return size if sym.symbol_names(size) <= known else structure.fresh_symbol()

    state, inner = _State(), outer.apart()
    cells = state.carry(recorded, tape, tape)
    arrived = [
        state.carry(seed, map_sizes(inside, changing), end)
        for seed, inside, end in zip(
            seeds, outer.types(befores).fields, outer.types(firsts).fields, strict=True
        )
    ]
    with ir.InsertionPoint(state.block):
        # Its type is set once it is known what the tape holds.
        cell = structure.build("fields", TupleType((tape,)), cells, constructor="Cons")
        state.following.append(structure.get(cell, 0))
        inner.add(afters, list(map(conform, arrived, inner.types(afters).fields)))
        sweep(operations(step)[:-1], inner)
        state.following += inner.take(befores)
        listed = [_Listed(leaf, rows) for leaf in captured for rows in _take_rows(inner, leaf)]
        summed = [leaf for leaf in captured if inner.terms.get(leaf)]
        for leaf, kind in zip(summed, inner.types(summed).fields, strict=True):
            with ir.InsertionPoint(state.loop):
                zero = cotangents.total([], type_of_leaf(leaf))
            inner.terms[leaf].insert(0, state.carry(zero, kind, kind))
            state.following += inner.take([leaf])
        for value in (value for each in listed for value in (each.rows.places, each.rows.values)):
            _carry_list(state, inner, value)
        if listed:
            with ir.InsertionPoint(state.loop):
                none = number(0, "int64")
            state.following.append((Term(state.carry(none.value, none.type, none.type)) + 1).value)

    _, *results = state.finish(lambda whole: control.is_made_by(structure.get(whole, 0), "Cons"))
    _record(loop, defining_op(cell), tape, known)
    cotangents.define(tape)
    outer.add([*firsts, *summed], results[: len(firsts) + len(summed)])
    if listed:
        _scatter(listed, results[len(firsts) + len(summed) : -1], structure.read_size(results[-1]), outer)


def _take_rows(inner: Gathered, leaf: Leaf) -> list[sums.Rows]:
    if not isinstance(type_of_leaf(leaf), TensorType):
        return []
    terms, found = inner.terms.get(leaf, []), []
    for term in list(terms):
        if (rows := sums.as_rows(Term(term)) or _piece_as_rows(Term(term))) is not None:
            terms.remove(term)
            found.append(rows)
    return found


def _piece_as_rows(x: Term) -> sums.Rows | None:
    if (piece := sums.as_piece(x)) is None:
        return None
    # A piece may reach past either end, and is then cut.
    axis, first = piece.axis, sym.minimum(sym.maximum(piece.start, 0), x.shape[piece.axis])
    count = sym.maximum(sym.minimum(piece.start + piece.values.shape[axis], x.shape[axis]) - first, 0)
    skipped = first - piece.start
    values = padded(piece.values, {axis: (-skipped, skipped + count - piece.values.shape[axis])})
    return sums.Rows(axis, emit(iota, length=count) + first, values)


def _carry_list(state: _State, inner: Gathered, item: Term) -> None:
    data = inner.cotangents.new_data_type("Rows")
    data.constructors.update(Nil=(), Cons=(item.type, data))
    inner.cotangents.define(data)
    with ir.InsertionPoint(state.loop):
        empty = control.construct(data, "Nil")
    state.following.append(control.construct(data, "Cons", item.value, state.carry(empty, data, data)))


def _scatter(listed: Sequence[_Listed], cells: Sequence[ir.Value], count: sym.Dim, outer: Gathered) -> None:
    for each, places, values in zip(listed, cells[::2], cells[1::2], strict=True):
        whole, axis = type_of_leaf(each.leaf), each.rows.axis
        assert isinstance(whole, TensorType)
        item = TensorType(with_axis(whole.shape, axis, ANY), whole.dtype)
        rows = sums.Rows(
            axis,
            Term(lists.joined(places, count, TensorType((ANY,), "int64"), 0)),
            Term(lists.joined(values, count, item, axis)),
        )
        outer.add([each.leaf], [rows.added_to(zeros(whole)).value])


def _record(loop: ir.Operation, cell: ir.Operation, tape: DataType, known: set[str]) -> None:
    """Have each turn of `loop` put on the tape what the block that starts with `cell` uses of it."""
    step, back = body(loop, 1), nested(cell.parent)
    for op in reversed(back):
        if is_pure(op) and is_unused(op):
            op.erase()
    own = {*step.arguments, *(result for op in operations(step) for result in op.results)}
    _recompute_views(cell, own)
    back = nested(cell.parent)[1:]
    kept = list(dict.fromkeys(value for op in back for value in op.operands if value in own))
    local = given_symbols([value_type(step.arguments[0])]).union(*map(bound_by, operations(step))) - known
    names = sorted(local & set().union(*map(used_symbols, back)))
    fields = TupleType((tape, *map(value_type, kept), ShapeType(tuple(map(sym.symbol, names)))))
    tape.constructors.update(Nil=(), Cons=fields.fields)
    cell.result.set_type(to_mlir(fields))
    with ir.InsertionPoint.after(cell):
        restored = dict(zip(kept, structure.elements(cell.result)[1:], strict=False))
    for op in back:
        for position, value in enumerate(op.operands):
            op.operands[position] = restored.get(value, value)

    with ir.InsertionPoint(loop):
        loop.operands[0] = structure.make_tuple([loop.operands[0], control.construct(tape, "Nil")])
    with ir.InsertionPoint(end := terminator(step)):
        parts = defining_op(structure.make_tuple([step.arguments[0], *kept]))
        sizes = structure.build("shape", fields.fields[-1])
    for block in body(loop, 0), step:
        _, earlier = widened(block.arguments[0], tape, ir.InsertionPoint.at_block_begin(block))
    with ir.InsertionPoint(end):
        grown = control.construct(tape, "Cons", earlier, *list(parts.operands)[1:], sizes)
        end.operands[0] = structure.make_tuple([end.operands[0], grown])
    parts.erase()


def _recompute_views(cell: ir.Operation, own: set[ir.Value]) -> None:
    """Constants and views are made again, where they can fuse, and so need no memory of their own."""
    mapping: dict[ir.Value, ir.Value] = {}

    def again(value: ir.Value) -> ir.Value:
        op = producer(value)
        if value in own and value not in mapping and op is not None:
            declared = ops.declaration(op)
            if op.name in constants.NAMES or (declared is not None and declared.kind is Kind.STRIDED):
                for operand in op.operands:
                    again(operand)
                clone(op, mapping)
        return mapping.get(value, value)

    users = nested(cell.parent)[1:]
    with ir.InsertionPoint.after(cell):
        for user in users:
            for position, value in enumerate(user.operands):
                user.operands[position] = again(value)
