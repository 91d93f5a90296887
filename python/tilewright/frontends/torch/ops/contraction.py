"""Matrix products and convolutions."""

from collections.abc import Sequence

from tilewright.dialects.graph import contraction, movement, ops, window
from tilewright.frontends.arrays import moved, per_channel
from tilewright.frontends.einsum import einsum
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.operands import as_value, each_axis, static
from tilewright.frontends.torch.sizes import Number
from tilewright.frontends.transposed_conv import conv_transpose
from tilewright.frontends.values import Value, apply, from_ir


def matmul(a: Value, b: Value) -> Value:
    return apply(contraction.matmul, a, b)


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    product = matmul(x, moved(weight, 0, 1))
    return product if bias is None else product + bias


def _matmul(node: Node, a: Value, b: Value) -> Value:
    # A vector is a row on the left and a column on the right.
    left, right = (
        (a.reshape((1, *a.shape)) if a.rank == 1 else a),
        (b.reshape((*b.shape, 1)) if b.rank == 1 else b),
    )
    return matmul(left, right).reshape(node.shape)


def _batched(node: Node, a: Value, b: Value) -> Value:
    """`torch.compile` merges the batch axes around each product, which would hide attention's pattern."""
    views = [ops.produced_by(x.mlir, movement.reshape) for x in (a, b)]
    left, right = (
        x if view is None else from_ir(view.operands[0]) for x, view in zip((a, b), views, strict=True)
    )
    is_merged = (
        left.shape[:-2] == right.shape[:-2]
        and left.shape[-2:] + right.shape[-2:] == a.shape[1:] + b.shape[1:]
    )
    return (
        matmul(left, right).reshape(node.shape) if is_merged and 0 not in a.shape + b.shape else matmul(a, b)
    )


def _linear(node: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    product = _matmul(node, x, moved(weight, 0, -1))
    return product if bias is None else product + bias


def _added_product(node: Node, start: Value, a: Value, b: Value, beta: Number, alpha: Number) -> Value:
    product = _scaled(_matmul(node, a, b), alpha)
    return product if beta == 0 else product + _scaled(start, beta)


def _scaled(x: Value, factor: Number) -> Value:
    return x if factor == 1 else x * as_value(factor, x.dtype)


def _bilinear(node: Node, a: Value, b: Value, weight: Value, bias: Value | None) -> Value:
    product = einsum("...i,oij,...j->...o", [a, weight, b])
    return product if bias is None else product + bias


def _convolution(
    node: Node,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    strides, before, dilations = (each_axis(row, x.rank - 2) for row in (stride, padding, dilation))
    strides, dilations = ([static(n, "a window's step") for n in row] for row in (strides, dilations))
    if is_transposed:
        after = [
            cut - extra for cut, extra in zip(before, each_axis(output_padding, x.rank - 2), strict=True)
        ]
        y = conv_transpose(
            x, w, strides=strides, dilations=dilations, before=before, after=after, groups=groups
        )
    else:
        y = apply(
            window.conv,
            x,
            w,
            strides=strides,
            dilations=dilations,
            before=before,
            after=before,
            groups=groups,
        )
    return y if bias is None else y + per_channel(bias, y, "the bias")


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["matmul", "mm", "mv", "dot"], _matmul),
    "bmm": _batched,
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], _added_product),
    "linear": _linear,
    "bilinear": _bilinear,
    "convolution": _convolution,
}
