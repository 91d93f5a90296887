"""Splits a reduction in two: partial results along one loop, and then their sum."""

import functools
from dataclasses import replace
from typing import TypeVar

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.functions import fresh_name
from tilewright.dialects.indices import IndexEmitter
from tilewright.dialects.loop.analysis import AxisKind
from tilewright.dialects.loop.emit_scalar import Symbols
from tilewright.dialects.loop.ops import LAYOUT, begin_block, end_block
from tilewright.dialects.loop.reducers import split_reduction
from tilewright.dialects.walk import body, clone, create, operations, terminator
from tilewright.errors import ScheduleError
from tilewright.schedule.editor import Editor
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop, Nest, Tile, by_axis
from tilewright.tensor_type import TensorType

T = TypeVar("T")


def rfactor(model: Model, loop: Loop, factor_axis: int) -> tuple[Model, str]:
    """The new block takes over the loops. Each reduction loop becomes an axis, and `loop` a spatial one."""
    name = model.owner(loop)
    model.expect_whole(name, "rfactor it")
    block, nest, rank = model.blocks[name], model.nests[name], model.blocks[name].type.rank
    if model.kinds(loop) != {AxisKind.REDUCTION}:
        raise ScheduleError(f'{loop.name} is not a reduction loop of block "{name}" whose terms commute')
    if type(factor_axis) is not int or not -rank - 1 <= factor_axis <= rank:
        raise ScheduleError(f"factor_axis must be from {-rank - 1} to {rank}")
    spatial = [each for each in nest.loops if model.is_spatial(each)]
    others = [each for each in nest.loops if each not in spatial and each != loop]
    for each in others:
        if AxisKind.SPATIAL in model.kinds(each):
            raise ScheduleError(f"{each.name} fuses spatial and reduction loops")
    position, editor = factor_axis % (rank + 1), Editor(model)
    partial = editor.fresh_name(f"{name}_rf")
    _Factoring(model, editor, name, [loop, *others], position).emit(partial)

    kept = nest.only(spatial).renumbered({k: k + (k >= position) for k in range(rank)})
    tiles = [Tile(each.identity, k, 1) for k, each in [(position, loop), *enumerate(others, rank + 1)]]
    factored = replace(kept, loops=nest.loops, tiles=by_axis([*kept.tiles, *tiles]), annotations=())
    axes = {k: block.axis_names[k] for k in range(rank)} | {rank: loop.name}
    final = Nest(at=nest.at, annotations=nest.annotations).with_axes(axes)
    return editor.finish({partial: factored, name: final}), partial


class _Factoring:
    """`loops` are all of the block's reduction loops, the one to factor out first."""

    def __init__(self, model: Model, editor: Editor, name: str, loops: list[Loop], position: int):
        self._editor, self._loops, self._position = editor, loops, position
        self._block, self._nest, self._old = model.blocks[name], model.nests[name], editor.block(name)
        self._extents, self._region = model.extents(name), model.region(name)
        parts = split_reduction(self._old)
        assert parts is not None
        self._parts = parts

    def emit(self, name: str) -> None:
        block, rank = self._block, self._block.type.rank
        count, *inner = (self._extents[loop.identity] for loop in self._loops)
        names = list(block.axis_names[:rank])
        for loop in self._loops:
            names.append(fresh_name(loop.name, names))
        result = TensorType(tuple(self._inserted(list(block.type.shape), count)), block.type.dtype)
        with ir.InsertionPoint(self._old):
            axes = [*self._inserted(names[:rank], names[rank]), *names[rank + 1 :]]
            partial = begin_block(name, result, axes, tuple(inner), self._parts.identity)
            final = begin_block(
                block.name, block.type, names[: rank + 1], (count,), self._old.attributes["init"]
            )
        with ir.InsertionPoint(body(partial)):
            spatial, rest = (
                list(body(partial).arguments)[: rank + 1],
                list(body(partial).arguments)[rank + 1 :],
            )
            factored = spatial.pop(self._position)
            term = self._term(spatial, [factored, *rest[:-1]])
            end_block(self._combine(rest[-1], term) if inner else term)
        with ir.InsertionPoint(body(final)):
            *spatial, factored, running = body(final).arguments
            term = create("loop.load", running.type, [partial.result, *self._inserted(spatial, factored)])
            end_block(self._combine(running, term))
        if LAYOUT in self._old.attributes:
            final.attributes[LAYOUT] = self._old.attributes[LAYOUT]
        self._old.result.replace_all_uses_with(final.result)
        self._old.erase()

    def _inserted(self, items: list[T], item: T) -> list[T]:
        return [*items[: self._position], item, *items[self._position :]]

    def _term(self, spatial: list[ir.Value], counters: list[ir.Value]) -> ir.Value:
        """The old block's term at these counters, or the identity where a ragged split overshoots."""
        variables = [sym.variable(self._extents[loop.identity]) for loop in self._loops]
        values, symbols = dict(zip(variables, counters, strict=True)), Symbols(self._editor.function)
        emit = IndexEmitter(lambda atom: symbols[atom.name] if atom.kind == "symbol" else values[atom.expr])
        given = {loop.identity: variable for loop, variable in zip(self._loops, variables, strict=True)}
        offsets, margins = self._nest.offsets(self._region, given)
        arguments = [*spatial, *map(emit, offsets[len(spatial) :])]
        if not margins:
            return self._copy_term(arguments)
        inside = [arith.cmpi(arith.CmpIPredicate.sge, emit(margin), emit(0)) for margin in margins]
        branch = scf.IfOp(functools.reduce(arith.andi, inside), [self._parts.term.type], has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.yield_([self._copy_term(arguments)])
        with ir.InsertionPoint(branch.else_block):
            scf.yield_([create("arith.constant", self._parts.term.type, value=self._parts.identity)])
        return branch.result

    def _copy_term(self, arguments: list[ir.Value]) -> ir.Value:
        mapping = dict(zip(body(self._old).arguments, arguments, strict=False))
        for op in operations(body(self._old))[:-1]:
            if op not in self._parts.combining:
                clone(op, mapping)
        return mapping.get(self._parts.term, self._parts.term)

    def _combine(self, running: ir.Value, term: ir.Value) -> ir.Value:
        mapping = {list(body(self._old).arguments)[-1]: running, self._parts.term: term}
        for op in self._parts.combining:
            clone(op, mapping)
        return mapping[terminator(body(self._old)).operands[0]]
