"""Reductions, and the normalisations built on them. A reduced axis stays, with size 1."""

from collections.abc import Callable, Sequence

from tilewright import symbolic as sym
from tilewright.dialects.attributes import Float, Int, Ints
from tilewright.dialects.graph.adjoints import (
    GRADIENTS,
    Gradients,
    Term,
    emit,
    expansion_of,
    gradient_of,
    number,
)
from tilewright.dialects.graph.declare import (
    Kind,
    declare,
    expect,
    expect_axes,
    expect_dtype,
    require_at_most,
    require_shape,
)
from tilewright.dialects.graph.elementwise import exp, isnan, log_one_plus, sqrt, where
from tilewright.dialects.graph.movement import flipped, with_axis
from tilewright.dialects.loop import tensors
from tilewright.dialects.loop.explicit import Destination, Explicit, serial
from tilewright.dialects.loop.scalar import Scalar, apply, as_scalar, constant, guarded, select
from tilewright.dialects.loop.tensors import Reducer, Tensor, compute, inlined, reduce_axis
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import DTYPES, FLOATS, NUMBERS, accumulator


def _reduce(x: Tensor, axes: Sequence[int], reducer: Reducer, name: str) -> Tensor:
    expect_axes(x, *axes)
    along = {axis: reduce_axis(x.shape[axis]) for axis in sorted(axes) if x.shape[axis] != 1}
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return compute(
        shape, lambda *i: reducer(x[[along.get(a, k) for a, k in enumerate(i)]], [*along.values()]), name
    )


def _mean(x: Tensor, axes: Sequence[int], name: str) -> Tensor:
    total = _reduce(x, axes, tensors.reduce_sum, name)
    count = as_scalar(sym.product(x.shape[axis] for axis in axes), x.dtype)
    return compute(total.shape, lambda *i: total[i] / count, "mean")


@declare(Kind.REDUCTION)
def reduce_sum(x: Tensor, *, axes: Ints) -> Tensor:
    expect_dtype("reduce_sum", NUMBERS, x)
    return _reduce(x, axes, tensors.reduce_sum, "sum")


@declare(Kind.REDUCTION)
def reduce_prod(x: Tensor, *, axes: Ints) -> Tensor:
    expect_dtype("reduce_prod", NUMBERS, x)
    return _reduce(x, axes, tensors.reduce_prod, "prod")


@declare(Kind.REDUCTION)
def reduce_max(x: Tensor, *, axes: Ints) -> Tensor:
    expect_dtype("reduce_max", DTYPES, x)
    return _reduce(x, axes, tensors.reduce_max, "max")


@declare(Kind.REDUCTION)
def reduce_min(x: Tensor, *, axes: Ints) -> Tensor:
    expect_dtype("reduce_min", DTYPES, x)
    return _reduce(x, axes, tensors.reduce_min, "min")


@declare(Kind.REDUCTION)
def reduce_mean(x: Tensor, *, axes: Ints) -> Tensor:
    expect_dtype("reduce_mean", FLOATS, x)
    return _mean(x, axes, "sum")


@gradient_of(reduce_sum)
def _sum_gradient(g: Term, _: Term, x: Term, *, axes: Ints) -> Gradients:
    return [g.broadcast_to(x.shape)]


@gradient_of(reduce_mean)
def _mean_gradient(g: Term, _: Term, x: Term, *, axes: Ints) -> Gradients:
    count = number(sym.product(x.shape[axis] for axis in axes), wide := accumulator(x.dtype))
    return [(g.astype(wide) / count).astype(x.dtype).broadcast_to(x.shape)]


def _extreme_gradient(g: Term, y: Term, x: Term, *, axes: Ints) -> Gradients:
    """Ties share it evenly."""
    is_extreme = x.equals(y) | emit(isnan, x)
    ties = is_extreme.astype("int32").sum(axes).astype(x.dtype)
    return [emit(where, is_extreme, g / ties, 0)]


GRADIENTS.update({reduce_max: _extreme_gradient, reduce_min: _extreme_gradient})


def _search(x: Tensor, axis: int, reducer: Reducer) -> Tensor:
    """Two plain reductions, since each runs in vectors. As in numpy, NaN beats every number."""
    extreme = _reduce(x, [axis], reducer, "extreme")
    require_at_most(1, x.shape[axis], "can't search an empty axis")

    def position(*i: Dim) -> Scalar:
        value = x[i]
        return select((value == extreme[with_axis(i, axis, 0)]) | (value != value), i[axis], x.shape[axis])

    return _reduce(inlined(compute(x.shape, position)), [axis], tensors.reduce_min, "position")


@declare(Kind.REDUCTION)
def argmax(x: Tensor, *, axis: Int) -> Tensor:
    """The first position of the maximum, as int64."""
    return _search(x, axis, tensors.reduce_max)


@declare(Kind.REDUCTION)
def argmin(x: Tensor, *, axis: Int) -> Tensor:
    """The first position of the minimum, as int64."""
    return _search(x, axis, tensors.reduce_min)


@declare(Kind.REDUCTION)
def cumsum(x: Tensor, *, axis: Int) -> Tensor:
    expect_dtype("cumsum", NUMBERS, x)
    expect_axes(x, axis)

    def fill(out: Destination, i: Shape = ()) -> None:
        if len(i) < x.rank:
            for position in serial(x.shape[len(i)]):
                fill(out, (*i, position.args[0]))
        else:
            before = with_axis(i, axis, i[axis] - 1)
            out[i] = x[i] + guarded([before[axis]], lambda: out[before], lambda: constant(0, x.dtype))

    return Explicit(x.type, fill, "cumsum")


@gradient_of(cumsum)
def _cumsum_gradient(g: Term, *_: Term, axis: int) -> Gradients:
    return [flipped(emit(cumsum, flipped(g, axis), axis=axis), axis)]


def _softmax_parts(name: str, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """x less its maximum, which keeps exp from overflowing, and the exp of that."""
    expect_dtype(name, FLOATS, x)
    top = _reduce(x, [axis], tensors.reduce_max, "max")
    shifted = inlined(compute(x.shape, lambda *i: x[i] - top[with_axis(i, axis, 0)]))
    return shifted, compute(x.shape, lambda *i: apply("exp", shifted[i]), "exp")


@declare(Kind.REDUCTION)
def softmax(x: Tensor, *, axis: Int) -> Tensor:
    _, exps = _softmax_parts("softmax", x, axis)
    total = _reduce(exps, [axis], tensors.reduce_sum, "sum")
    return compute(x.shape, lambda *i: exps[i] * (1 / total[with_axis(i, axis, 0)]), "softmax")


@gradient_of(softmax)
def _softmax_gradient(g: Term, y: Term, _: Term, *, axis: int) -> Gradients:
    return [y * (g - (g * y).sum([axis]))]


@declare(Kind.REDUCTION)
def log_softmax(x: Tensor, *, axis: Int) -> Tensor:
    shifted, exps = _softmax_parts("log_softmax", x, axis)
    exps = inlined(exps)

    def total(name: str, term: Callable[[Shape], Scalar]) -> Tensor:
        return _reduce(inlined(compute(x.shape, lambda *i: term(i))), [axis], tensors.reduce_sum, name)

    # The maximum's own 1 stays out of the sum, where it would round a small loss away.
    rest = total("sum", lambda i: select(shifted[i] == 0, 0, exps[i]))
    ties = total("ties", lambda i: (shifted[i] == 0).astype(x.dtype))

    def element(*i: Dim) -> Scalar:
        row = with_axis(i, axis, 0)
        return shifted[i] - log_one_plus(rest[row] + (ties[row] - 1))

    return compute(x.shape, element, "log_softmax")


@gradient_of(log_softmax)
def _log_softmax_gradient(g: Term, y: Term, _: Term, *, axis: int) -> Gradients:
    return [g - emit(exp, y) * g.sum([axis])]


def _centred_and_variance(x: Tensor) -> tuple[Tensor, Tensor]:
    """x less its mean along the last axis, and the variance.

    E[x*x] - E[x]**2 takes one pass, but cancels when the mean is large. Measured from a row's first element,
    it loses no more than the row's length in precision, and float64 sums have that to spare for float32.
    """
    last = x.rank - 1
    wide = inlined(compute(x.shape, lambda *i: x[i].astype("float64")))
    mean = inlined(_mean(wide, [last], "sum"))
    # No type is wider than float64, so its squares are of the distance from the mean, in a second pass.
    origin = mean if x.dtype == "float64" else wide
    offsets = inlined(compute(x.shape, lambda *i: wide[i] - origin[with_axis(i, last, 0)]))
    squares = inlined(compute(x.shape, lambda *i: offsets[i] * offsets[i]))
    mean_square = inlined(_mean(squares, [last], "square_sum"))
    if origin is mean:
        return offsets, mean_square

    def variance(*i: Dim) -> Scalar:
        drift = mean[i] - guarded([x.shape[last] - 1], lambda: wide[i], lambda: constant(0, wide.dtype))
        return (mean_square[i] - drift * drift).astype(x.dtype)

    def centred(*i: Dim) -> Scalar:
        """Less the mean, and then less what rounding took from that."""
        exact = mean[with_axis(i, last, 0)]
        rounded = exact.astype(x.dtype)
        return x[i] - rounded - (exact - rounded.astype(wide.dtype)).astype(x.dtype)

    return inlined(compute(x.shape, centred)), compute(mean.shape, variance, "variance")


@declare(Kind.REDUCTION)
def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: Float) -> Tensor:
    """Along the last axis. `scale` and `bias` are vectors."""
    expect_dtype("layer_norm", FLOATS, x, scale, bias)
    expect(x.rank > 0, "layer_norm needs at least one axis")
    for vector in scale, bias:
        problem = (
            f"can't normalise {format_shape(x.shape)} with a {vector.name} of {format_shape(vector.shape)}"
        )
        require_shape(x.shape[-1:], vector.shape, problem)
    last = x.rank - 1

    def row(i: Shape) -> Shape:
        return with_axis(i, last, 0)

    centred, variance = _centred_and_variance(x)

    def element(*i: Dim) -> Scalar:
        return centred[i] * (1 / apply("sqrt", variance[row(i)] + epsilon)) * scale[i[last]] + bias[i[last]]

    return compute(x.shape, element, "layer_norm")


@declare(Kind.REDUCTION)
def layer_norm_gradient(g: Tensor, x: Tensor, *, epsilon: Float) -> Tensor:
    """The gradient of x, from that of its `layer_norm` with no scale. Each row is read from memory once."""
    expect_dtype("layer_norm_gradient", FLOATS, g, x)
    problem = f"{format_shape(g.shape)} is not the shape of a layer norm of {format_shape(x.shape)}"
    expect(x.rank > 0, problem)
    require_shape(g.shape, x.shape, problem)
    last, (centred, variance) = x.rank - 1, _centred_and_variance(x)
    mean = _mean(g, [last], "gradient_sum")
    slope = _mean(inlined(compute(x.shape, lambda *i: g[i] * centred[i])), [last], "product_sum")

    def element(*i: Dim) -> Scalar:
        row = with_axis(i, last, 0)
        spread = variance[row] + epsilon
        return (g[i] - mean[row] - centred[i] * (slope[row] / spread)) * (1 / apply("sqrt", spread))

    return compute(x.shape, element, "layer_norm_gradient")


@gradient_of(layer_norm)
def _layer_norm_rule(g: Term, y: Term, x: Term, scale: Term, _: Term, *, epsilon: float) -> Gradients:
    one, zero = (number(each, x.dtype).broadcast_to(scale.shape) for each in (1, 0))
    normal = emit(layer_norm, x, one, zero, epsilon=epsilon)
    return [emit(layer_norm_gradient, g * scale, x, epsilon=epsilon), g * normal, g]


@expansion_of(layer_norm_gradient)
def _layer_norm_gradient_in_steps(g: Term, x: Term, *, epsilon: float) -> Term:
    def mean(rows: Term) -> Term:
        return emit(reduce_mean, rows, axes=[x.rank - 1])

    dtype, (g, x) = x.dtype, (each.astype(accumulator(x.dtype)) for each in (g, x))
    centred = x - mean(x)
    spread = mean(centred * centred) + epsilon
    return ((g - mean(g) - centred * (mean(g * centred) / spread)) / emit(sqrt, spread)).astype(dtype)
