"""Ops that read at indices given as data. A negative index counts from the end."""

from tilewright.dialects.attributes import Int
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    require_at_most,
    require_indices_within,
)
from tilewright.dialects.graph.movement import with_axis
from tilewright.dialects.loop.scalar import Scalar, as_index
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.symbolic import Dim, format_shape

INDEX_DTYPES = ("int32", "int64")


def expect_indices(indices: Tensor, *extents: Dim) -> None:
    expect(indices.dtype in INDEX_DTYPES, f"indices must be int32 or int64, not {indices.dtype}")
    require_indices_within(*extents)


@declare(Kind.INJECTIVE)
def take(x: Tensor, indices: Tensor, *, axis: Int) -> Tensor:
    """As numpy's take."""
    expect_axes(x, axis)
    expect_indices(indices, x.shape[axis])
    end = axis + indices.rank

    def element(*i: Dim) -> Scalar:
        return x[(*i[:axis], as_index(indices[i[axis:end]], x.shape[axis]), *i[end:])]

    return compute((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), element, "take")


@declare(Kind.INJECTIVE)
def take_along_axis(x: Tensor, indices: Tensor, *, axis: Int) -> Tensor:
    """The result has the shape of `indices`, which picks the position along one axis."""
    expect_axes(x, axis)
    expect_indices(indices, x.shape[axis])
    problem = f"indices of shape {format_shape(indices.shape)} don't fit in {format_shape(x.shape)}"
    expect(indices.rank == x.rank, problem)
    for other in set(range(x.rank)) - {axis}:
        require_at_most(indices.shape[other], x.shape[other], problem)
    return compute(
        indices.shape, lambda *i: x[with_axis(i, axis, as_index(indices[i], x.shape[axis]))], "take"
    )


@declare(Kind.INJECTIVE)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: Int) -> Tensor:
    """Each row of `indices` addresses the axes of `x` that follow the shared batch axes."""
    depth = indices.shape[-1] if indices.rank else 0
    problem = f"indices of shape {format_shape(indices.shape)} can't address {format_shape(x.shape)}"
    expect(0 <= batch_dims < indices.rank, problem)
    expect(depth in range(1, x.rank - batch_dims + 1), problem)
    assert isinstance(depth, int)
    for axis in range(batch_dims):
        require_at_most(indices.shape[axis], x.shape[axis], problem)
    extents, rows = x.shape[batch_dims : batch_dims + depth], indices.rank - 1
    expect_indices(indices, *extents)

    def element(*i: Dim) -> Scalar:
        picked = [as_index(indices[(*i[:rows], k)], extent) for k, extent in enumerate(extents)]
        return x[(*i[:batch_dims], *picked, *i[rows:])]

    return compute((*indices.shape[:-1], *x.shape[batch_dims + depth :]), element, "gather")
