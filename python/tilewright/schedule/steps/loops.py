"""Steps that reshape or mark the loops of one block."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import AxisKind
from tilewright.errors import ScheduleError
from tilewright.schedule.legality import expect_independent, reduces_in_lanes
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Annotations, Digits, Loop, Tile, new_identity
from tilewright.symbolic import Dim

_MAX_STEP = 2**32
_THREAD = re.compile(r"(blockIdx|threadIdx|vthread)\.[xyz]")


def split(model: Model, loop: Loop, factors: Sequence[int | None], exact: bool) -> tuple[Model, list[Loop]]:
    _expect_unmarked(loop)
    nest, extent = model.nests[model.owner(loop)], model.extent(loop)
    sizes = _resolve_factors(loop, extent, factors, exact)
    parts = [Loop(new_identity(), f"{loop.name}_{k}") for k in range(len(sizes))]
    tile = next((tile for tile in nest.tiles if tile.identity == loop.identity), None)
    if math.prod(filter(None, sizes)) * (tile.step if tile else 1) > _MAX_STEP:
        raise ScheduleError("the factors are too large")
    if tile is not None and sizes[0] is None:
        steps = [tile.step * math.prod(filter(None, sizes[k + 1 :])) for k in range(len(sizes))]
        tiles = [Tile(part.identity, tile.axis, step) for part, step in zip(parts, steps, strict=True)]
        nest = replace(nest, tiles=_substituted(nest.tiles, [tile], tiles))
    else:
        entry = Digits(loop.identity, tuple(part.identity for part in parts), tuple(sizes))
        nest = replace(nest, history=(*nest.history, entry))
    result = model.with_nest(model.owner(loop), replace(nest, loops=_substituted(nest.loops, [loop], parts)))
    return result.with_guests_moved({loop.identity: parts[-1].identity}), parts


def _resolve_factors(loop: Loop, extent: Dim, factors: Sequence[int | None], exact: bool) -> list[int | None]:
    """With just one None, and that first if it can be. It takes the rest, should a later step add to that."""
    given = [factor for factor in factors if factor is not None]
    if not factors or len(given) < len(factors) - 1:
        raise ScheduleError("give at least one factor, and at most one None")
    if not all(type(factor) is int and factor > 0 for factor in given):
        raise ScheduleError("each factor must be a positive integer")
    covered = math.prod(given)
    if len(given) == len(factors) and not sym.prove_nonnegative(covered - extent):
        raise ScheduleError(
            f"the factors cover {covered} of {loop.name}'s {extent} iterations; make one None"
        )
    if exact and sym.mod(extent, covered) != 0:
        raise ScheduleError(
            f"the factors don't divide {loop.name}'s {extent} iterations, so they need predication"
        )
    rest = sym.ceildiv(extent, covered)
    if not isinstance(rest, int) and None in factors:
        return list(factors)
    return [None, *(factor or (rest if isinstance(rest, int) and rest else 1) for factor in factors[1:])]


def _substituted(items: Sequence[Any], old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
    at = items.index(old[0])
    return (*items[:at], *new, *items[at + len(old) :])


def _expect_unmarked(loop: Loop) -> None:
    if loop.kind or loop.thread or loop.annotations:
        state = (
            f"bound to {loop.thread}" if loop.thread else f"marked {loop.kind}" if loop.kind else "annotated"
        )
        raise ScheduleError(f"{loop.name} is already {state}")


def _common_owner(model: Model, loops: Sequence[Loop]) -> str:
    if len(set(loops)) != len(loops):
        raise ScheduleError("a loop is given twice")
    first, *others = dict.fromkeys(map(model.owner, loops))
    for other in others:
        raise ScheduleError(
            f'the loops are not one nest: some belong to block "{first}", and some to "{other}"'
        )
    return first


def fuse(model: Model, loops: Sequence[Loop]) -> tuple[Model, Loop]:
    owner = _common_owner(model, loops)
    nest = model.nests[owner]
    if nest.loops[nest.loops.index(loops[0]) :][: len(loops)] != tuple(loops):
        raise ScheduleError("each loop must be directly inside the one before it")
    for loop in loops:
        _expect_unmarked(loop)
        for guest in model.guests(loop) if loop != loops[-1] else ():
            raise ScheduleError(f'block "{guest}" is computed at {loop.name}, between the loops')
    if len(loops) == 1:
        return model, loops[0]
    fused = Loop(new_identity(), "_".join([*(loop.name for loop in loops), "fused"]))
    entry = Digits(fused.identity, tuple(loop.identity for loop in loops))
    nest = replace(nest, loops=_substituted(nest.loops, loops, [fused]), history=(*nest.history, entry))
    return model.with_nest(owner, nest).with_guests_moved({loops[-1].identity: fused.identity}), fused


def reorder(model: Model, loops: Sequence[Loop]) -> Model:
    owner = _common_owner(model, loops)
    moved, old = iter(loops), model.nests[owner].loops
    new = tuple(next(moved) if loop in loops else loop for loop in old)
    before, after = (
        [each for each in order if AxisKind.ORDERED in model.kinds(each)] for order in (old, new)
    )
    for first, second in zip(before, after, strict=True):
        if first != second:
            raise ScheduleError(
                f'{second.name} can\'t move outside {first.name}: block "{owner}" has a dependence there'
            )
    # A block that is computed in the nest stays at its depth.
    moves: dict[int | None, int] = {a.identity: b.identity for a, b in zip(old, new, strict=True)}
    return model.with_nest(owner, replace(model.nests[owner], loops=new)).with_guests_moved(moves)


def mark(model: Model, loop: Loop, kind: str) -> Model:
    if loop.kind != kind or loop.thread:
        _expect_unmarked(replace(loop, annotations=()))
    block = model.blocks[model.owner(loop)]
    if kind == "parallel" or (kind == "vectorize" and not _reduces_in_lanes(model, loop)):
        expect_independent(model, loop)
    if kind == "vectorize" and block.has_inner_loops:
        raise ScheduleError(f'block "{block.name}" has loops of its own inside {loop.name}')
    return model.with_loop(replace(loop, kind=kind))


def _reduces_in_lanes(model: Model, loop: Loop) -> bool:
    return model.kinds(loop) == {AxisKind.REDUCTION} and reduces_in_lanes(model.blocks[model.owner(loop)])


def bind(model: Model, loop: Loop, thread: str) -> Model:
    if not isinstance(thread, str) or not _THREAD.fullmatch(thread):
        raise ScheduleError("the thread axis must be blockIdx, threadIdx or vthread, with .x, .y or .z")
    _expect_unmarked(replace(loop, annotations=()))
    reduces = thread.startswith("threadIdx") and _reduces_in_lanes(model, loop)
    if not reduces:
        expect_independent(model, loop)
    for other in model.nests[model.owner(loop)].loops:
        if other.thread == thread:
            raise ScheduleError(f"{other.name} is already bound to {thread}")
    # On a CPU, the blocks of the grid are shared among threads, and the threads of a block take turns.
    kind = "parallel" if thread.startswith("block") else "reduce" if reduces else ""
    return model.with_loop(replace(loop, thread=thread, kind=kind))


def annotated(annotations: Annotations, key: str, value: Any) -> Annotations:
    if not isinstance(key, str) or not re.fullmatch(r"[A-Za-z_][\w.]*", key, re.ASCII):
        raise ScheduleError("the key must be a name of letters, digits, underscores and dots")
    if key in dict(annotations):
        raise ScheduleError(f'there is already an annotation "{key}"; unannotate it first')
    items = value if isinstance(value, list | tuple) else [value]
    if not all(
        isinstance(item, str | float) or (isinstance(item, int) and abs(item) < 2**63) for item in items
    ):
        raise ScheduleError("the value must be a number, a string, or a list of those")
    return (*annotations, (key, tuple(value) if items is value else value))


def unannotated(annotations: Annotations, key: str) -> Annotations:
    if all(key != name for name, _ in annotations):
        raise ScheduleError(f'there is no annotation "{key}"')
    return tuple(entry for entry in annotations if entry[0] != key)
