"""The transforms of Winograd's 3x3 convolution, channels last.

A tile of m x m results is the product of two polynomials in each direction, which m + 2 values determine. So
the image's patches and the filters are evaluated at those points, multiplied point by point, and brought
back. That takes (m + 2)**2 products in place of 9 m**2. The points are 0, infinity and some pairs +p and -p.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Int, Sizes
from tilewright.dialects.graph.contraction import unpacked
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_dtype,
    require_at_most,
    require_equal,
)
from tilewright.dialects.loop.scalar import Scalar, all_nonnegative, index, margins_of, select
from tilewright.dialects.loop.tensors import Reduction, Tensor, compute, reduce_axis, reduce_sum
from tilewright.dialects.weights import Array
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import FLOATS

# By the size of a tile. On either side of 1, the pairs have half the rounding error of the usual 1 and 2.
PAIRS = {2: (1.0,), 4: (0.625, 1.5)}


def filter_transform(tile: int) -> Array:
    """The matrix that takes a filter's 9 weights to its (tile + 2)**2 values."""
    points = [0.0, *(sign * p for p in PAIRS[tile] for sign in (1, -1))]
    rows = [np.array([1, p, p * p]) / math.prod(p - q for q in points if q != p) for p in points]
    matrix = np.array([*rows, [0, 0, 1]])
    return np.kron(matrix, matrix)


def _scaled(value: Scalar, factor: float) -> Scalar:
    return value if factor == 1 else value * factor


def _evaluate(line: Sequence[Scalar], pairs: Sequence[float]) -> list[Scalar]:
    def without(roots: Sequence[float]) -> Sequence[Scalar]:
        rest = line
        for p in roots:
            rest = [high - _scaled(low, p * p) for low, high in zip(rest, rest[2:], strict=False)]
        return rest

    at_zero, at_infinity = without(pairs)
    values = [at_zero]
    for p in pairs:
        _, odd, even, _ = without([q for q in pairs if q != p])
        values += [even + _scaled(odd, p), even - _scaled(odd, p)]
    return [*values, at_infinity]


def _interpolate(values: Sequence[Scalar], pairs: Sequence[float]) -> list[Scalar]:
    at_zero, *paired, at_infinity = values
    parts = [(a + b, a - b) for a, b in zip(paired[::2], paired[1::2], strict=True)]
    line = [
        functools.reduce(
            operator.add, (_scaled(part[power % 2], p**power) for part, p in zip(parts, pairs, strict=True))
        )
        for power in range(2 * len(pairs))
    ]
    return [at_zero + line[0], *line[1:-1], line[-1] + at_infinity]


def _pick(position: Dim, values: Sequence[Scalar]) -> Scalar:
    """Once the loop along `position` is unrolled, the choice is gone and the values share their terms."""
    chosen = values[0]
    for k, value in enumerate(values[1:], 1):
        chosen = select(index(position) >= k, value, chosen)
    return chosen


def _pairs(tile: int) -> Sequence[float]:
    expect(tile in PAIRS, f"a tile has a side of {' or '.join(map(str, PAIRS))}, not {tile}")
    return PAIRS[tile]


def _read_or_zero(x: Tensor, at: Shape) -> Scalar:
    """With no branch, which would keep equal reads from being merged."""
    inside = all_nonnegative(margins_of(at, x.shape))
    value = x[[sym.minimum(sym.maximum(k, 0), size - 1) for size, k in zip(x.shape, at, strict=True)]]
    return value if inside is None else select(inside, value, 0)


@declare(Kind.ANCHOR)
def winograd_input(x: Tensor, *, tile: Int, before: Sizes, tiles: Sizes) -> Tensor:
    """(batch, height, width, channels) to (batch, *tiles, tile + 2, tile + 2, channels).

    The first patch starts `before` the image does, and all that is outside the image is zero.
    """
    return _evaluate_patches(x, tile, before, tiles)


def _evaluate_patches(x: Tensor, tile: int, before: Shape, tiles: Shape) -> Tensor:
    expect_dtype("a Winograd transform", FLOATS, x)
    expect(x.rank == 4 and len(before) == len(tiles) == 2, f"can't cut {format_shape(x.shape)} into patches")
    for size in x.shape[1:3]:
        require_at_most(1, size, "an image can't be empty")
    pairs, side = _pairs(tile), range(tile + 2)
    shape = (x.shape[0], *tiles, len(side), len(side), x.shape[3])

    def down(n: Dim, row: Dim, column: Dim, i: Dim, j: Dim, c: Dim) -> Scalar:
        top, left = row * tile - before[0], column * tile - before[1]
        return _pick(i, _evaluate([_read_or_zero(x, (n, top + k, left + j, c)) for k in side], pairs))

    half = compute(shape, down, "down")

    def across(n: Dim, row: Dim, column: Dim, i: Dim, j: Dim, c: Dim) -> Scalar:
        return _pick(j, _evaluate([half[n, row, column, i, k, c] for k in side], pairs))

    return compute(shape, across, "across")


@declare(Kind.ANCHOR)
def winograd_output(x: Tensor, *, sizes: Sizes) -> Tensor:
    """(batch, *tiles, tile + 2, tile + 2, channels) to (batch, *sizes, channels). The last tiles are cut."""
    expect_dtype("a Winograd transform", FLOATS, x)
    problem = f"can't make an image of {format_shape(sizes)} from {format_shape(x.shape)}"
    expect(x.rank == 6 and len(sizes) == 2 and x.shape[3] == x.shape[4], problem)
    batch, rows, columns, points, _, channels = x.shape
    tile = points - 2 if isinstance(points, int) else 0
    pairs, side = _pairs(tile), range(tile + 2)
    for size, count in zip(sizes, (rows, columns), strict=True):
        require_at_most(size, count * tile, problem)

    def down(n: Dim, y: Dim, column: Dim, j: Dim, c: Dim) -> Scalar:
        values = [x[n, sym.floordiv(y, tile), column, k, j, c] for k in side]
        return _pick(sym.mod(y, tile), _interpolate(values, pairs))

    half = compute((batch, sizes[0], columns, points, channels), down, "down")

    def across(n: Dim, y: Dim, at: Dim, c: Dim) -> Scalar:
        values = [half[n, y, sym.floordiv(at, tile), k, c] for k in side]
        return _pick(sym.mod(at, tile), _interpolate(values, pairs))

    return compute((batch, *sizes, channels), across, "across")


@declare(Kind.ANCHOR)
def conv_winograd(
    x: Tensor, panels: Tensor, *, tile: Int, before: Sizes, tiles: Sizes, filters: Int
) -> Tensor:
    """Both transforms and the products between them, so that a large image's values need not go to memory.

    `panels` is the `pack` of ((tile + 2)**2, channels, filters). The result is whole tiles:
    (batch, rows of tiles, tile, columns of tiles, tile, filters).
    """
    patches, pairs, side = _evaluate_patches(x, tile, before, tiles), _pairs(tile), range(tile + 2)
    problem = f"can't convolve {format_shape(x.shape)} with panels of {format_shape(panels.shape)}"
    expect(panels.rank == 4 and panels.shape[0] == len(side) ** 2, problem)
    w = unpacked(panels, filters, x)
    expect_dtype("conv_winograd", FLOATS, x, w)
    c = reduce_axis(require_equal(x.shape[3], w.shape[1], problem))

    def product(n: Dim, row: Dim, column: Dim, i: Dim, j: Dim, f: Dim) -> Reduction | Scalar:
        return reduce_sum(patches[n, row, column, i, j, c] * w[i * len(side) + j, c, f], c)

    sums = compute((*patches.shape[:-1], filters), product, "conv")
    values = compute(sums.shape, lambda *i: sums[i], "values")

    def down(n: Dim, row: Dim, y: Dim, column: Dim, j: Dim, f: Dim) -> Scalar:
        return _pick(y, _interpolate([values[n, row, column, k, j, f] for k in side], pairs))

    half = compute((x.shape[0], tiles[0], tile, tiles[1], len(side), filters), down, "down")

    def across(n: Dim, row: Dim, y: Dim, column: Dim, at: Dim, f: Dim) -> Scalar:
        return _pick(at, _interpolate([half[n, row, y, column, k, f] for k in side], pairs))

    return compute((*half.shape[:4], tile, filters), across, "across")
