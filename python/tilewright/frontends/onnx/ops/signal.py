"""Fourier transforms. Each is a product with the transform's matrix in float64, so it takes n*n steps."""

import math

from tilewright import symbolic as sym
from tilewright.dialects.graph import contraction, elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import (
    along,
    axis_of,
    equal,
    moved,
    positions,
    sliced,
    stack,
    take,
    where,
    with_new_axis,
)
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply, require_at_most
from tilewright.symbolic import Dim, format_shape


def _expect_signal(x: Value, rank: int) -> None:
    fits = x.rank >= rank and x.shape[-1] in (1, 2)
    expect(fits, f"a signal's last axis holds 1 real or 2 complex parts, unlike {format_shape(x.shape)}")


def _transform(x: Value, length: Dim, is_inverse: bool, is_onesided: bool) -> Value:
    """Along the axis before the parts. The signal is cut, or filled up with zeros, to `length`."""
    require_at_most(1, length, "a transform can't be empty")
    half, is_real = length // 2 + 1, is_inverse and is_onesided
    given, count = (
        sym.minimum(x.shape[-2], half if is_real else length),
        half if is_onesided and not is_real else length,
    )
    times = along(positions(given), 0, 2)
    turns = apply(elementwise.fmod, times * positions(count), length)
    angles = turns.astype("float64") * (2 * math.pi) / length
    # What is exactly 0 stays so, whatever the rounding of pi.
    cosine = where(equal(turns * 4, length) | equal(turns * 4, 3 * length), 0, apply(elementwise.cos, angles))
    sine = where(equal(turns * 2, length), 0, apply(elementwise.sin, angles if is_inverse else -angles))
    rows = [[cosine, sine], [-sine, cosine]][: int(str(x.shape[-1]))]
    if is_real:
        # Each frequency also stands for its mirror image, unless it is that itself.
        weights = 2 - (equal(times, 0) | equal(times * 2, length)).astype("float64")
        rows = [[row[0] * weights] for row in rows]
    matrix = stack([stack(row, 2) for row in rows], 1).reshape((given * len(rows), count * len(rows[0])))
    signals = sliced(x, {x.rank - 2: (0, given, 1)}).astype("float64")
    y = apply(contraction.matmul, signals.reshape((sym.product(x.shape[:-2]), matrix.shape[0])), matrix)
    return (y / length if is_inverse else y).reshape((*x.shape[:-2], count, len(rows[0])))


def _dft(node: Node, x: Value, *_: Value | None) -> Value:
    _expect_signal(x, 2)
    axis = axis_of(node.integer("axis") if node.has("axis") or node.version < 20 else -2, x.rank)
    expect(axis < x.rank - 1, "the last axis holds the real and imaginary parts, and can't be transformed")
    is_inverse, is_onesided = node.flag("inverse"), node.flag("onesided")
    length = 2 * (x.shape[axis] - 1) if is_inverse and is_onesided else x.shape[axis]
    length = node.size("dft_length") if node.has("dft_length") else length
    return moved(_transform(moved(x, axis, -2), length, is_inverse, is_onesided), -2, axis).astype(x.dtype)


def _stft(node: Node, x: Value, _: Value, window: Value | None = None, *__: Value | None) -> Value:
    _expect_signal(x, 3)
    expect(window is None or window.rank == 1, "the window must be a vector")
    length = (
        node.size("frame_length") if node.has("frame_length") else window.shape[0] if window else x.shape[-2]
    )
    step = node.size("frame_step")
    require_at_most(1, step, "frame_step must be positive")
    require_at_most(length, x.shape[-2], "the signal is shorter than a frame")
    starts = along(positions((x.shape[-2] - length) // step + 1) * step, 0, 2)
    frames = take(x, starts + positions(length), x.rank - 2).astype("float64")
    frames = frames if window is None else frames * with_new_axis(window.astype("float64"), 1)
    return _transform(frames, length, False, node.flag("onesided")).astype(x.dtype)


CONVERTERS: dict[str, Converter] = {"DFT": _dft, "STFT": _stft}
