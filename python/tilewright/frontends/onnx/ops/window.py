"""Convolution and pooling, on tensors of (batch, channels, *space)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewright import symbolic as sym
from tilewright.dialects.graph import reduction, window
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.frontends.arrays import expect_rank, full, per_channel
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.values import Value, apply
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import accumulator


@dataclass(frozen=True)
class _Axis:
    """How a window moves along one axis. The default leaves the axis as it is."""

    size: Dim = 1
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1


def _geometry(node: Node, x: Value, sizes: Sequence[Dim]) -> list[_Axis]:
    expect_rank(x, 3)
    count = x.rank - 2
    strides, dilations = (node.integers(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.shape("pads") or [0] * (2 * count)
    for name, row in ("the kernel's shape", sizes), ("strides", strides), ("dilations", dilations):
        valid = len(row) == count and not any(sym.prove_less(entry, 1) for entry in row)
        expect(valid, f"{name} must be {count} positive numbers for {format_shape(x.shape)}, not {list(row)}")
    expect(
        len(pads) == 2 * count, f"pads must be {2 * count} numbers for {format_shape(x.shape)}, not {pads}"
    )
    axes = list(map(_Axis, sizes, strides, dilations, pads[:count], pads[count:]))

    # Some exporters write an empty string for "NOTSET".
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"
    expect(mode == "NOTSET" or not any(pads), f"pads can't be given together with auto_pad={mode}")
    if mode in ("NOTSET", "VALID"):
        return axes
    return [_same_padded(axis, extent, mode) for axis, extent in zip(axes, x.shape[2:], strict=True)]


def _same_padded(axis: _Axis, extent: Dim, mode: str) -> _Axis:
    total = sym.maximum((sym.ceildiv(extent, axis.stride) - 1) * axis.stride + axis.span - extent, 0)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return replace(axis, before=before, after=total - before)


def _attributes(axes: Sequence[_Axis]) -> dict[str, list[Dim]]:
    return {
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "before": [axis.before for axis in axes],
        "after": [axis.after for axis in axes],
    }


def _conv(node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    sizes, declared = w.shape[2:], node.integers("kernel_shape")
    agree = not declared or not w.type.is_static or tuple(declared) == sizes
    expect(agree, f"kernel_shape is {declared}, but the weights have the shape {format_shape(w.shape)}")
    y = apply(window.conv, x, w, groups=node.integer("group"), **_attributes(_geometry(node, x, sizes)))
    return y if bias is None else y + per_channel(bias, y, "B")


def _rounded(node: Node, axes: list[_Axis]) -> list[_Axis]:
    """`ceil_mode` as padding: enough for one more window, unless that would start past the data."""
    if not node.flag("ceil_mode"):
        return axes
    return [replace(axis, after=sym.minimum(axis.after + axis.stride, axis.span) - 1) for axis in axes]


def _pool(op: GraphOp, x: Value, axes: Sequence[_Axis]) -> Value:
    every = [*[_Axis()] * (x.rank - len(axes)), *axes]
    return apply(op, x, window=[axis.size for axis in every], **_attributes(every))


def _max_pool(node: Node, x: Value) -> Value:
    # This only concerns the output of indices, which is refused.
    node.ignore("storage_order")
    return _pool(window.window_max, x, _rounded(node, _geometry(node, x, node.integers("kernel_shape"))))


def _average_pool(node: Node, x: Value) -> Value:
    declared = _geometry(node, x, node.integers("kernel_shape"))
    axes, extents = _rounded(node, declared), list(x.shape[2:])
    sums = _pool(window.window_sum, x.astype(accumulator(x.dtype)), axes)
    if node.flag("count_include_pad"):
        # What `ceil_mode` added still doesn't count.
        extents = [d.before + extent + d.after for d, extent in zip(declared, extents, strict=True)]
        axes = [replace(a, before=0, after=a.after - d.after) for a, d in zip(axes, declared, strict=True)]
    if all(axis.before == axis.after == 0 for axis in axes):
        return (sums / sym.product(axis.size for axis in axes)).astype(x.dtype)
    return (sums / _pool(window.window_sum, full(extents, 1, sums.dtype), axes)).astype(x.dtype)


def _global_pool(op: GraphOp) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        expect_rank(x, 2)
        return apply(op, x, axes=range(2, x.rank))

    return convert


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "GlobalAveragePool": _global_pool(reduction.reduce_mean),
    "GlobalMaxPool": _global_pool(reduction.reduce_max),
    "MaxPool": _max_pool,
}
