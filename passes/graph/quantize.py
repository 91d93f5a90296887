"""Chooses the codes, scales and offsets of `dialects/graph/quantized.py` for a matrix."""

from typing import NamedTuple

import numpy as np

from tilewright.dialects.graph.quantized import WORD_BITS
from tilewright.dialects.weights import Array
from tilewright.tensor_type import check_dtype

# By the bits of a code: how many numbers share a scale, and how often the scale is fitted again.
GROUP_SIZES, _REFITS = {4: 32, 8: 64}, {4: 3, 8: 0}
# Sums of larger numbers could overflow.
LARGEST, _LEAST_FACTOR = 1e30, 2**-10
# So many numbers at a time stay in cache.
_CHUNK = 1 << 16


class Quantized(NamedTuple):
    """Row k of the matrix is `factors[k]` times that of the one that the codes and scales hold."""

    codes: Array
    scales: Array
    factors: Array


def quantize(columns: Array, bits: int, width: int) -> Quantized:
    """In panels of this width. Each row of the array is a column of the matrix."""
    factors = _row_factors(columns)
    (count, depth), size = columns.shape, GROUP_SIZES[bits]
    panels, groups, words = -(-count // width), -(-depth // size), size * bits // WORD_BITS
    codes, scales = (
        np.empty((panels, groups, words, width), "int32"),
        np.empty((panels, groups, 2, width), check_dtype("bfloat16")),
    )
    shifts, step = np.arange(0, WORD_BITS, bits, dtype="int32")[:, None], -(-_CHUNK // (width * depth))
    for first in range(0, panels, step):
        part = columns[first * width : (first + step) * width].astype("float32") / factors
        # Repeating the edge leaves a last group's range as it is.
        part = np.pad(part, [(0, -len(part) % width), (0, -depth % size)], "edge")
        part = np.ascontiguousarray(part.reshape(-1, width, groups, size).transpose(0, 2, 3, 1))
        found, scale, offset = _fit(part, (1 << bits) - 1, _REFITS[bits])
        fields = found.astype("int32").reshape(len(part), groups, words, -1, width) << shifts
        codes[first : first + step] = np.bitwise_or.reduce(fields, axis=3)
        scales[first : first + step] = np.concatenate([scale, offset], axis=2)
    return Quantized(codes, scales, factors)


def _row_factors(columns: Array) -> Array:
    """Dividing by these lifts the matrix's faint rows to the size of its median one.

    Training gives small weights to large inputs, so an error of a group's usual size hurts most there.
    """
    power, step = np.zeros(columns.shape[1]), -(-_CHUNK // columns.shape[1])
    for first in range(0, len(columns), step):
        part = np.abs(columns[first : first + step], dtype="float32")
        size = part.mean(1, keepdims=True)
        part /= np.where(size > 0, size, 1)
        power += np.einsum("jk,jk->k", part, part)
    usual = np.median(power)
    factors = np.sqrt(power / usual) if usual > 0 else np.ones_like(power)
    return factors.clip(_LEAST_FACTOR, 1).astype("float32")


def _fit(x: Array, top: int, refits: int) -> tuple[Array, Array, Array]:
    """Each group lies along axis 2. Start from its range, then alternate least squares with rounding."""
    offset = _stored(x.min(2, keepdims=True), towards=-np.inf)
    scale = _stored((x.max(2, keepdims=True) - offset) / top, towards=np.inf)
    codes, mean = _nearest(x, scale, offset, top), x.mean(2, keepdims=True)
    for _ in range(refits):
        middle = codes.mean(2, keepdims=True)
        codes -= middle
        spread = _dot(codes, codes)
        scale = _stored(np.divide(_dot(codes, x - mean), spread, out=scale, where=spread > 0))
        offset = _stored(mean - scale * middle)
        codes = _nearest(x, scale, offset, top)
    return codes, scale, offset


def _dot(a: Array, b: Array) -> Array:
    result: Array = np.einsum("pgkw,pgkw->pgw", a, b)[:, :, None]
    return result


def _nearest(x: Array, scale: Array, offset: Array, top: int) -> Array:
    codes: Array = x - offset
    codes /= np.where(scale > 0, scale, np.inf)
    return np.rint(codes.clip(0, top, out=codes), out=codes)


def _stored(x: Array, towards: float | None = None) -> Array:
    """The float32 that bfloat16 can hold: the nearest, or else the next in a direction."""
    near = x.astype(check_dtype("bfloat16"))
    if towards is not None:
        falls_short = near < x if towards > 0 else near > x
        near = np.where(falls_short, np.nextafter(near, near.dtype.type(towards)), near)
    return near.astype("float32")
