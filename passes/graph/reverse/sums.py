"""Adds up the gradients that a tensor gets from its uses, with no pass over zeros that can be avoided."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.graph import ops
from tilewright.dialects.graph.adjoints import Term, emit, is_zeros, zeros
from tilewright.dialects.graph.movement import pad, padded
from tilewright.dialects.graph.updates import add_at
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType


@dataclass(frozen=True)
class Piece:
    """A tensor that is zero but for `values`, which begin at `start` along one axis."""

    axis: int
    start: Dim
    values: Term


@dataclass(frozen=True)
class Rows:
    """A tensor that is zero but for `values`, which are added at a vector of int64 places along one axis."""

    axis: int
    places: Term
    values: Term

    def added_to(self, x: Term) -> Term:
        return emit(add_at, x, self.values, self.places, axis=self.axis)


def as_piece(x: Term) -> Piece | None:
    if (made := x.made_by(pad)) is None or not is_zeros(made[0][1]):
        return None
    (values, _), before, after = made[0], made[1]["before"], made[1]["after"]
    axes = [axis for axis in range(x.rank) if (before[axis], after[axis]) != (0, 0)]
    return Piece(axes[0], before[axes[0]], values) if len(axes) == 1 else None


def as_rows(x: Term) -> Rows | None:
    if (made := x.made_by(add_at)) is None or not is_zeros(made[0][0]):
        return None
    (_, values, places), axis = made[0], made[1]["axis"]
    count = sym.product(places.shape)
    flat = values.reshape((*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return Rows(axis, places.reshape([count]).astype("int64"), flat)


def _joined(parts: Sequence[Term], axis: int) -> Term:
    return Term(ops.concatenate([each.value for each in parts], axis))


def total(terms: Sequence[Term], tensor: TensorType) -> Term:
    if len(terms) == 1:
        return terms[0]
    dense: list[Term] = []
    pieces: dict[int, list[Piece]] = {}
    scattered: dict[int, list[Rows]] = {}
    for term in terms:
        if (piece := as_piece(term)) is not None:
            pieces.setdefault(piece.axis, []).append(piece)
        elif (rows := as_rows(term)) is not None:
            scattered.setdefault(rows.axis, []).append(rows)
        else:
            dense.append(term)
    dense += [each for along in pieces.values() for each in _laid_end_to_end(along, tensor)]
    result = functools.reduce(operator.add, dense) if dense else zeros(tensor)
    for axis, along in scattered.items():
        places, values = (
            _joined([each.places for each in along], 0),
            _joined([each.values for each in along], axis),
        )
        result = Rows(axis, places, values).added_to(result)
    return result.broadcast_to(tensor.shape)


def _laid_end_to_end(pieces: list[Piece], tensor: TensorType) -> list[Term]:
    """The gradients of the parts of a split are joined, rather than each padded and then added."""
    axis, runs = pieces[0].axis, []

    def end(piece: Piece) -> Dim:
        return piece.start + piece.values.shape[axis]

    waiting = list(pieces)
    while waiting:
        run = [waiting.pop()]
        while near := next((p for p in waiting if p.start == end(run[-1]) or end(p) == run[0].start), None):
            waiting.remove(near)
            run = [*run, near] if near.start == end(run[-1]) else [near, *run]
        values = _joined([piece.values for piece in run], axis)
        runs.append(padded(values, {axis: (run[0].start, tensor.shape[axis] - end(run[-1]))}))
    return runs
