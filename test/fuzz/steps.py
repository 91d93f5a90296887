"""Steps of one or a few ops. Each takes a `Draft`, and returns what it adds for later steps to use."""

import numpy as np
from onnx import helper

from fuzz.drafts import is_moderate, is_static, least, most, need
from tilewright.tensor_type import FLOATS, HALVES

_SMOOTH = (
    *("Relu", "Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Neg", "Abs", "LeakyRelu", "Gelu", "Softplus"),
    *("HardSigmoid", "HardSwish", "Elu", "Sin", "Cos", "Softsign"),
)
# In float64, ONNX's reference has only float32's precision for these.
_SHORT_IN_REFERENCE = "HardSwish", "Gelu"
_COMPARISONS = "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"


def cast(g, x, dtype):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def either_way(g, op_type, a, b):
    return g.op(op_type, *g.one_of((a, b), (b, a)))


def activation(g, x):
    if x.dtype not in FLOATS:
        return g.op("Not" if x.dtype == "bool" else g.one_of("Abs", "Neg", "Sign", "BitwiseNot"), x)
    if g.chance(0.1):
        return g.op("Clip", x, g.one_of(None, 0, -1), 1.5)
    op_type = g.one_of(*_SMOOTH)
    need(x.dtype != "float64" or op_type not in _SHORT_IN_REFERENCE)
    return g.op(op_type, x)


def unary(g):
    return activation(g, g.pick())


def of_positive(g):
    x = g.op("Add", g.op("Abs", g.pick(floats=True)), 0.5)
    op_type = g.one_of("Sqrt", "Log", "Reciprocal", "Pow")
    return g.op(op_type, x, *[g.one_of(0.5, -1, 1.5)] * (op_type == "Pow"))


def rounding(g):
    need(not g.depth)
    return g.op(g.one_of("Floor", "Ceil", "Round", "Sign"), g.pick(floats=True))


def binary(g):
    x = g.pick()
    if x.dtype == "bool":
        return either_way(g, g.one_of("And", "Or", "Xor"), x, g.partner(x))
    bitwise = () if x.dtype in FLOATS else ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    return either_way(g, g.one_of("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max", *bitwise), x, g.partner(x))


def division(g):
    x = g.pick()
    divisor = g.partner(x, 0.5, 2)
    if x.dtype[0] != "u" and g.chance(0.3):
        divisor = g.op("Neg", divisor)
    if x.dtype in FLOATS or g.chance(0.5):
        return g.op("Div", x, divisor)
    # For fmod, ONNX Runtime takes integers through floating point.
    return g.op("Mod", x, divisor, fmod=g.one_of(0, int(is_moderate(x) and not g.depth)))


def with_number(g):
    """Neutral numbers and small powers are simplified."""
    x = g.pick()
    if x.dtype in FLOATS and g.chance(0.3):
        return g.op("Pow", x, g.one_of(1, 2, 3))
    number = g.constant(np.full([1] * g.one_of(0, 0, 1, x.rank + 1), g.one_of(0, -0.0, 1, 1, 2)), x.dtype)
    return either_way(g, g.one_of("Add", "Sub", "Mul"), x, number)


def comparison(g):
    x = g.pick()
    need(not g.depth or x.dtype not in FLOATS)
    test = either_way(g, g.one_of(*_COMPARISONS), x, g.partner(x))
    return test if g.chance(0.3) else g.op("Where", test, *g.rng.sample([x, g.one_of(x, 0, 1)], 2))


def selection(g):
    x = g.pick()
    return g.op("Where", g.data(g.broadcastable(x.shape), "bool", constant=0.3), x, g.partner(x))


def conversion(g):
    x, dtype = g.pick(), g.dtype()
    need(not g.depth or not (dtype in HALVES or (x.dtype in FLOATS and dtype not in FLOATS)))
    if x.dtype in FLOATS and dtype not in (*FLOATS, "bool"):  # Out of range, it is undefined.
        x = g.op("Clip", x, 0 if dtype[0] == "u" else -100, 100)
    return cast(g, x, dtype)


def transpose(g):
    x = g.pick(range(2, 6))
    return g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank))


def reshape(g):
    """Merge two axes, split one, or both."""
    x = g.pick(range(1, 6))
    groups, k = [[size] for size in x.shape], g.rng.randrange(x.rank)
    if k and g.chance(0.6):
        groups[k - 1 : k + 1] = [groups[k - 1] + groups[k]]
        k -= 1
    if len(groups) == x.rank or g.chance(0.4):
        *rest, last = g.rng.sample(groups[k], len(groups[k]))
        factor = g.rng.choice([n for n in range(1, 17) if last % n == 0]) if is_static(last) else 1
        groups[k : k + 1] = g.rng.sample([[factor], [*rest, last // factor if factor > 1 else last]], 2)
    return g.reshape(x, groups)


def unit_axes(g):
    x = g.pick()
    if 1 in x.shape and g.chance(0.7):
        return g.op("Squeeze", x, [x.shape.index(1)])
    if g.chance(0.3):
        return g.op("Flatten", x, axis=g.rng.randint(0, x.rank))
    return g.op("Unsqueeze", x, [g.rng.randint(-x.rank - 1, x.rank)])


def repetition(g):
    x = g.pick(range(5))
    if x.rank and g.chance(0.4):
        return g.op("Tile", x, [g.one_of(1, 1, 2, 3) for _ in x.shape])
    shape = [g.size(1, 2, 3, 5) if size == 1 else size for size in (*[1] * g.one_of(0, 1), *x.shape)]
    return g.op("Expand", x, g.sizes(shape))


def slicing(g):
    x = g.pick(range(1, 6))

    def bounds(size):
        step, reach = g.one_of(1, 1, 1, 2, 3, -1, -2), most(size)
        start = g.one_of(0, 1, g.rng.randint(0, reach // 2), -(reach // 2))
        end = g.one_of(2**62, -1, g.rng.randint(reach // 2, reach + 1))
        return (start, end, step) if step > 0 else (g.one_of(-1, end), g.one_of(-(2**62), start), step)

    axes = g.rng.sample(range(x.rank), min(g.one_of(1, 1, 2), x.rank))
    starts, ends, steps = map(list, zip(*(bounds(x.shape[axis]) for axis in axes), strict=True))
    y = g.op("Slice", x, starts, ends, axes, steps)
    need(0 not in y.shape or g.chance(0.2))
    return y


def split(g):
    x = g.pick(range(1, 6))
    need(is_static(size := x.shape[axis := g.axis(x)]))
    first = g.one_of(size // 2, g.rng.randint(0, size))
    return g.op("Split", x, [first, size - first], axis=axis, results=2)


def concat(g):
    x = g.pick(range(1, 6))
    axis = g.axis(x) % x.rank
    before, after = x.shape[:axis], x.shape[axis + 1 :]

    def part():
        alike = [y for y in g.pool if (y.dtype, y.rank) == (x.dtype, x.rank)]
        if g.chance(0.5):
            return g.rng.choice(
                [y for y in alike if (y.shape[:axis], y.shape[axis + 1 :]) == (before, after)]
            )
        return g.data([*before, g.size(), *after], x.dtype, constant=0.3)

    parts = [x, *(part() for _ in range(g.one_of(1, 1, 2)))]
    return g.op("Concat", *g.rng.sample(parts, len(parts)), axis=axis)


def padding(g):
    x, mode = g.pick(range(1, 6)), g.one_of("constant", "constant", "constant", "edge", "reflect", "wrap")
    room = [3 if mode == "constant" else min(least(size) - 1, 3) for size in x.shape]
    need(min(room) >= 0)
    pads = [g.one_of(0, g.rng.randint(0, limit)) for limit in room * 2]
    return g.op("Pad", x, pads, *[g.one_of(0, 1)] * (mode == "constant"), mode=mode)


def _indices(g, shape, size):
    need(least(size))
    numbers = g.numbers.integers(-least(size), least(size), shape).astype(g.one_of("int64", "int32"))
    return g.constant(numbers, numbers.dtype) if g.chance(0.4) else g.fed([numbers] * len(g.traces))


def gather(g):
    x = g.pick(range(1, 5))
    size = x.shape[axis := g.axis(x)]
    if is_static(*x.shape) and g.chance(0.3):
        return g.op("GatherElements", x, _indices(g, x.shape, size), axis=axis)
    shape = [g.size(1, 2, 3, 17, symbolic=0) for _ in range(g.one_of(0, 1, 1, 2))]
    return g.op("Gather", x, _indices(g, shape, size), axis=axis)


def scatter(g):
    x = g.pick(range(1, 4))
    need(is_static(*x.shape) and x.dtype != "bool")
    indices, updates = _indices(g, x.shape, x.shape[axis := g.axis(x)]), g.data(x.shape, x.dtype)
    return g.op("ScatterElements", x, indices, updates, axis=axis, reduction=g.one_of("max", "min"))


def blocks(g):
    x = g.pick([4], shape=[g.size(1, 2), 4 * g.one_of(1, 3), g.size(2, 6, 14), g.size(2, 6, 34)])
    if g.chance(0.5):
        return g.op("SpaceToDepth", x, blocksize=2)
    return g.op("DepthToSpace", x, blocksize=2, mode=g.one_of("DCR", "CRD"))


def with_own_view(g):
    """One value is read in two orders."""
    x = g.pick(range(1, 6))
    twins = [(a, b) for a in range(x.rank) for b in range(a) if x.shape[a] == x.shape[b]]
    if twins and g.chance(0.7):
        a, b = g.rng.choice(twins)
        view = g.op("Transpose", x, perm=[{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])
    else:
        view = g.op("Slice", x, [-1], [-(2**62)], [g.axis(x)], [-1])
    return either_way(g, "Xor" if x.dtype == "bool" else g.one_of("Sub", "Mul"), x, view)


def triangle(g):
    return g.op("Trilu", g.pick(range(2, 6)), g.constant(g.rng.randint(-2, 2)), upper=g.one_of(0, 1))


def sized_by_data(g):
    x = g.pick(range(1, 4))
    if not g.depth and g.chance(0.3):
        return g.op("NonZero", x)
    return g.op("Compress", x, g.data([x.shape[axis := g.axis(x)]], "bool"), axis=axis)


def positions(g):
    """Sizes as data."""
    x = g.pick(range(1, 6))
    size = g.op("Gather", g.op("Shape", x), g.constant(-1))
    return g.op("Add", x, cast(g, g.op("Range", g.constant(0), size, g.constant(1)), x.dtype))


def _sums_fit(g, x, kind):
    power = {"Prod": 5, "SumSquare": 2}.get(kind, 1)
    return not g.depth and all((np.abs(each.astype("float64")) ** power).sum() < 2**31 for each in x.arrays)


def reduction(g):
    x = g.pick(range(1, 6))
    axes = g.rng.sample(range(x.rank), g.one_of(1, 1, g.rng.randint(1, x.rank)))
    kinds = ["Sum", "Sum", "Max", "Min", "L1", "SumSquare"]
    kinds += ["Mean", "Mean", "L2", "LogSumExp"] if x.dtype in FLOATS else []
    kinds += ["Prod"] if len(axes) == 1 and most(x.shape[axes[0]]) <= 5 else []
    kind = g.rng.choice(kinds)
    # ONNX Runtime adds integers up in floating point, and so doesn't wrap them.
    need(x.dtype in FLOATS or kind in ("Max", "Min") or _sums_fit(g, x, kind))
    need(kind in ("Sum", "L1", "SumSquare", "Prod") or all(least(x.shape[axis]) for axis in axes))
    y = g.op(f"Reduce{kind}", x, axes, keepdims=(keeps := g.one_of(0, 1)))
    return g.op(g.one_of("Sub", "Mul"), x, y) if keeps and g.chance(0.4) else y


def ordering(g):
    x = g.pick(range(1, 6))
    need(not g.depth and (size := least(x.shape[axis := g.axis(x)])))
    if g.chance(0.3):
        return g.op("TopK", x, [g.rng.randint(1, size)], axis=axis, largest=g.one_of(0, 1), results=2)
    flags = {"keepdims": g.one_of(0, 1), "select_last_index": g.one_of(0, 1)}
    return g.op(g.one_of("ArgMax", "ArgMin"), x, axis=axis, **flags)


def running_sum(g):
    x = g.pick(range(1, 6))
    return g.op("CumSum", x, g.constant(g.axis(x)), exclusive=g.one_of(0, 1), reverse=g.one_of(0, 1))


# How often each is tried.
STEPS = {
    unary: 8,
    of_positive: 2,
    rounding: 1,
    binary: 12,
    division: 3,
    with_number: 3,
    comparison: 3,
    selection: 2,
    conversion: 5,
    transpose: 9,
    reshape: 8,
    unit_axes: 3,
    repetition: 3,
    slicing: 5,
    split: 2,
    concat: 4,
    padding: 3,
    gather: 3,
    scatter: 1,
    triangle: 1,
    sized_by_data: 1,
    positions: 1,
    reduction: 7,
    ordering: 2,
    running_sum: 1,
    blocks: 1,
    with_own_view: 2,
}
