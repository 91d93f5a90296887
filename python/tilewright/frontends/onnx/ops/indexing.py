"""Ops that pick elements by position: gathers, padding and triangles."""

from tilewright.dialects.graph import indexing
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends import late
from tilewright.frontends.arrays import (
    along,
    axes_of,
    axis_of,
    chunks,
    concatenate,
    diagonals,
    expect_rank,
    full,
    item,
    padded,
    where,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.rearranging import reversed_up_to
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.symbolic import Dim


def _gather(op: GraphOp) -> Converter:
    return lambda node, x, indices: apply(op, x, indices, axis=axis_of(node.integer("axis"), x.rank))


def _gather_nd(node: Node, x: Value, indices: Value) -> Value:
    return apply(indexing.gather_nd, x, indices, batch_dims=node.attribute("batch_dims", 0))


def _pad(node: Node, x: Value, *inputs: Value | None) -> Value:
    given, fill, given_axes = (*inputs, None, None, None)[:3]
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap", "symmetric")
    if given and given_axes and node.is_late("axes"):
        none = full([x.rank], 0, "int64")
        sides = [late.spread(side, given_axes, none) for side in chunks(late.as_vector(given), 2, 0)]
        axes, pads = list(range(x.rank)), late.signed_sizes_from(concatenate(sides, 0))
    else:
        axes, pads = (
            axes_of(node.integers("axes") if node.has("axes") else range(x.rank), x.rank),
            node.sizes("pads"),
        )
    expect(
        len(pads) == 2 * len(axes), f"padding {len(axes)} axes takes {2 * len(axes)} pads, not {len(pads)}"
    )
    before: list[Dim] = [0] * x.rank
    after = list(before)
    for axis, low, high in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = low, high
        require_at_most(0, low + x.shape[axis] + high, f"the pads {pads} crop more than there is")
    return padded(
        x, before, after, mode, item(fill, "constant_value") if fill else node.attribute("value", 0)
    )


def _reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    time, batch = node.integer("time_axis"), node.integer("batch_axis")
    fits = sorted([time, batch]) == [0, 1] and x.rank >= 2 and lengths.rank == 1
    expect(fits, f"can't reverse axis {time} of {x.type} by lengths of {lengths.type} along axis {batch}")
    return reversed_up_to(x, time, along(lengths, batch, x.rank))


def _trilu(node: Node, x: Value, k: Value | None = None) -> Value:
    expect_rank(x, 2)
    diagonal = diagonals(*x.shape[-2:])
    limit = item(k, "k") if k else 0
    return where(diagonal >= limit if node.flag("upper") else diagonal <= limit, x, 0)


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather(indexing.take),
    "GatherElements": _gather(indexing.take_along_axis),
    "GatherND": _gather_nd,
    "Pad": _pad,
    "ReverseSequence": _reverse_sequence,
    "Trilu": _trilu,
}
