"""`interpolate`, over the axes after the batch and the channels."""

from collections.abc import Sequence
from functools import partial

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.frontends.arrays import clip, equal, positions, where
from tilewright.frontends.resampling import cubic, interpolated, resized, triangle
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import widened
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim
from tilewright.tensor_type import FLOATS


def _steps(node: Node, x: Value, scales: Sequence[float] | None, corners: bool) -> list[Value]:
    """How far apart the results lie on each axis. A scale that is given counts, not the rounded sizes."""
    dtype, steps = "float64" if x.dtype == "float64" else "float32", []
    for k, (extent, size) in enumerate(zip(x.shape[2:], node.shape[2:], strict=True)):
        ratio = scalar(extent - corners, dtype) / scalar(sym.maximum(size - corners, 1), dtype)
        steps.append(scalar(1 / scales[k], dtype) if scales and not corners else ratio)
    return steps


def _nearest(
    shift: float, node: Node, x: Value, _: Sequence[Dim] | None, scales: Sequence[float] | None
) -> Value:
    steps = enumerate(_steps(node, x.astype("float32"), scales, False), 2)
    places = {axis: (positions(node.shape[axis]).astype("float32") + shift) * step for axis, step in steps}
    return resized(x, places, "nearest")


def _smooth(
    mode: str, node: Node, x: Value, _: Sequence[Dim] | None, corners: bool, scales: Sequence[float] | None
) -> Value:
    places = {}
    for axis, step in enumerate(_steps(node, x, scales, corners), 2):
        at = positions(node.shape[axis]).astype(step.dtype)
        found = at * step if corners else (at + 0.5) * step - 0.5
        if mode == "cubic":
            places[axis] = found
        elif node.shape[axis] != x.shape[axis]:
            # Whatever the scale, an axis that turns out to keep its size is copied.
            places[axis] = where(equal(scalar(node.shape[axis], "int64"), x.shape[axis]), at, found)
    return _rounded(resized(x, places, mode), x.dtype)


def _antialiased(
    mode: str, node: Node, x: Value, _: Sequence[Dim] | None, corners: bool, scales: Sequence[float] | None
) -> Value:
    """A reduction widens the kernel by its step, so that every element counts."""
    kernel, radius = (triangle, 1) if mode == "linear" else (cubic(-0.5), 2)
    y = widened(x) if x.dtype in FLOATS else x.astype("float32")
    for axis, step in reversed(list(enumerate(_steps(node, x, scales, corners), 2))):
        size = node.shape[axis]
        if size != x.shape[axis]:
            places = (positions(size).astype(step.dtype) + 0.5) * step - 0.5
            reach = radius * sym.ceildiv(x.shape[axis], sym.maximum(size - corners, 1)) + 1
            narrowing = 1 / clip(step, 1, None)
            y = interpolated(y, axis, places, kernel, reach, narrowing=narrowing, skips_outside=True)
    return _rounded(y, x.dtype)


def _rounded(y: Value, dtype: str) -> Value:
    return y if dtype in FLOATS else apply(elementwise.floor, y + 0.5)


def _with_scales_apart(converter: Converter, leading: int) -> Converter:
    """The same op, with an argument for each axis's scale."""
    return lambda *given: converter(*given[:leading], None if None in given[leading:] else given[leading:])


_OPS: dict[str, tuple[Converter, int]] = {
    **{f"upsample_nearest{count}d": (partial(_nearest, 0), 3) for count in (1, 2, 3)},
    **{f"_upsample_nearest_exact{count}d": (partial(_nearest, 0.5), 3) for count in (1, 2, 3)},
    **{
        f"upsample_{name}": (partial(_smooth, "linear"), 4)
        for name in ("linear1d", "bilinear2d", "trilinear3d")
    },
    "upsample_bicubic2d": (partial(_smooth, "cubic"), 4),
    "_upsample_bilinear2d_aa": (partial(_antialiased, "linear"), 4),
    "_upsample_bicubic2d_aa": (partial(_antialiased, "cubic"), 4),
}

CONVERTERS: dict[str, Converter] = {
    **{f"{name}.vec": converter for name, (converter, _) in _OPS.items()},
    **{name: _with_scales_apart(*row) for name, row in _OPS.items()},
}
