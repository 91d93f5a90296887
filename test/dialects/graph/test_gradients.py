"""Every op's gradient against finite differences, in float64, with broadcast and symbolic shapes."""

from functools import partial

import numpy as np
import pytest
from mlir import ir

import tilewright as tw
from support import oracles
from support.differences import assert_close, differences
from support.graphs import assert_matches, build, random, type_of
from tilewright import symbolic as sym
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import end_function
from tilewright.dialects.graph.adjoints import EXPANSIONS, FLAT, GRADIENTS, Term, emit
from tilewright.dialects.graph.declare import OPS
from tilewright.dialects.module import main_function
from tilewright.dialects.walk import body, terminator

# These sizes become symbols.
N, M = SYMBOLIC = 3, 5


def normal(*shape, seed=0):
    return random(*shape, dtype="float64", seed=seed)


def row(op, *operands, **attributes):
    return op, operands, attributes


def pooling(**changes):
    whole = {"window": [1, 3, 2], "strides": [1, 2, 1], "dilations": [1, 1, 2]}
    return whole | {"before": [0, 1, 0], "after": [0, 1, 1]} | changes


def sliding(count, **changes):
    return {
        "strides": [1] * count,
        "dilations": [1] * count,
        "before": [0] * count,
        "after": [0] * count,
    } | changes


X, Y, COLUMN, VECTOR = normal(N, 4), normal(N, 4, seed=1), normal(N, 1), normal(4)
UNIT, LARGE, WITH_ZERO = (
    np.tanh(X),
    1.5 + abs(X),
    np.where(np.eye(N, 4, 1), 0, X) * [[1, 1, 1, 1], [0, 1, 1, 1], [1] * 4],
)
PLACES, REPEATED = np.array([[3, -4], [1, 3], [0, 2]]), np.array([[2, 0], [2, 0], [-1, 1], [0, 3]])
IMAGE, POOLED = normal(N, M, 6), normal(N, 3, 5)
PICKS = np.random.default_rng(0).integers(0, 6, (N, 3, 5), "int32")
COMBINES = ["add", "replace", "multiply", "maximum", "minimum", "logaddexp"]
TILING = {
    "window": [1, 2, 2],
    "strides": [1, 2, 2],
    "dilations": [1] * 3,
    "before": [0] * 3,
    "after": [0] * 3,
}
ANYWHERE = (
    "negative absolute relu floor ceil rint exp expm1 sin cos tan atan sinh cosh tanh asinh erf sigmoid"
)
PAIRS = "add subtract multiply divide floor_divide fmod remainder maximum minimum atan2"

ROWS = {
    "unary": [
        *(row(op, X) for op in [*ANYWHERE.split(), "gelu", "gelu_tanh"]),
        *(row(op, UNIT) for op in ["asin", "acos", "atanh", "log1p"]),
        *(row(op, LARGE) for op in ["sqrt", "log", "acosh"]),
        row("cast", X, dtype="float64"),
    ],
    "broadcasting": [
        *(row(op, COLUMN, VECTOR) for op in PAIRS.split()),
        row("power", 1.5 + abs(COLUMN), VECTOR),
        row("ewise_fma", X, COLUMN, normal()),
        row("where", X > 0, COLUMN, VECTOR),
        row("broadcast_to", COLUMN, shape=[2, "n3", 4]),
    ],
    "movement": [
        row("reshape", X, shape=[2, "2*n3"]),
        row("transpose", normal(N, 2, 4), axes=[2, 0, 1]),
        row("slice", IMAGE, starts=[1, 1, 5], sizes=["n3 - 1", "n5 // 2", 2], steps=[1, 2, -3]),
        row("concat", X, normal(M, 4), axis=0),
        row("pad", X, normal(), before=[1, -1], after=["n3", 2]),
    ],
    "indexing": [
        row("take", X, PLACES, axis=1),
        row("take", X, np.array([2, 0, 2, -1], "int32"), axis=0),
        row("take_along_axis", X, PLACES.clip(0, 1), axis=1),
        row("gather_nd", X, REPEATED, batch_dims=0),
        row("gather_nd", normal(N, 4, 2), PLACES[..., None], batch_dims=1),
        row("add_at", X, normal(N, N, 2), PLACES, axis=1),
        row("sort", X, axis=0),
    ],
    "scatters": [
        *(
            row("scatter_nd", WITH_ZERO if how == "multiply" else X, VECTOR, REPEATED, combine=how)
            for how in COMBINES
        ),
        *(
            row("scatter_along_axis", X, normal(N, 2), PLACES.clip(1), axis=1, combine=how)
            for how in COMBINES[:2]
        ),
    ],
    "reductions": [
        *(row(f"reduce_{op}", normal(N, 2, 4), axes=[0, 2]) for op in ["sum", "mean", "max", "min"]),
        row("reduce_prod", WITH_ZERO, axes=[1]),
        row("softmax", X, axis=0),
        row("log_softmax", X, axis=1),
        row("layer_norm", normal(2, N, 4), VECTOR, normal(4, seed=1), epsilon=0.1),
        row("dropout", X, rate=0.5, shared=[]),
        row(
            "batch_norm",
            X,
            *(normal(4, seed=k) for k in range(3)),
            LARGE[0],
            axis=1,
            epsilon=0.1,
            momentum=0.1,
        ),
        row("determinant", normal(2, N, N)),
    ],
    "scans": [
        row("cumsum", X, axis=0),
        row("linear_scan", X, Y, axis=0),
        *(row("cumulative", WITH_ZERO if how == "multiply" else X, axis=1, combine=how) for how in COMBINES),
    ],
    "products": [
        row("matmul", X, normal(4, M)),
        row("matmul", normal(2, N, 4), normal(4, 2)),
        row("matmul", X, normal(M, 4, 2)),
        row("matmul", normal(2, 1, N, 4), normal(M, 4, 2)),
        row("dense", normal(2, N, 4), normal(M, 4)),
    ],
    "attention": [
        row("attention_scores", normal(4, 2, N, 2), normal(2, M, N), group=2),
        row("attention_chunk_scores", normal(4, 2, N, 2), normal(2, M, N), group=2, chunk=2),
        row("choose", X, Y, size=9, most=2),
        row("attention_values", normal(2, 2, M, N), normal(1, M, 2), group=1, nan_to_zero=1),
    ],
    "convolutions": [
        row(
            "conv",
            normal(N, 2, M, 4),
            normal(4, 2, 2, 2),
            **sliding(2, before=[1, 0], dilations=[1, 2]),
            groups=1,
        ),
        row(
            "conv",
            normal(N, 4, M, 7),
            normal(6, 2, 2, 2),
            **sliding(2, strides=[2, 3], dilations=[2, 1], before=[1, 4], after=[2, 0]),
            groups=2,
        ),
    ],
    "rarer forms": [
        row("pack", normal(N, 7), width=4),
        row("layer_norm_gradient", X, Y, epsilon=0.1),
        row("matmul_packed", X, normal(2, 4, 4), columns=7),
        row("conv", normal(N, 16, 8), normal(4, 8, 2), **sliding(1, strides=[2], dilations=[2]), groups=2),
        row("conv", IMAGE.reshape(N, 6, M), normal(6, 1, 2), **sliding(1, strides=[2], after=[2]), groups=6),
        row("conv_implicit", normal(N, M, 4), normal(2, 4, 2), window=[2], **sliding(1, before=[1])),
        row("conv_depthwise", IMAGE, normal(2, 6), **sliding(1, after=[1])),
        row("conv_padded", normal(N, M, 4), normal(2, 1, 4, 4), window=[2], filters=2, **sliding(1)),
        row(
            "conv_packed",
            normal(N, M, 4),
            normal(2, 1, 4, 4),
            window=[2],
            strides=[1],
            dilations=[1],
            filters=2,
        ),
        row(
            "conv_filter_gradient",
            normal(N, 7, 2),
            normal(N, 2, 4),
            window=[4],
            strides=[2],
            dilations=[1],
            groups=2,
        ),
    ],
    "pooling": [
        *(
            row(op, IMAGE, **geometry)
            for op in ["window_max", "window_sum"]
            for geometry in [pooling(), TILING]
        ),
        row("window_take", IMAGE, PICKS, **pooling()),
        row("window_put", POOLED, PICKS, shape=["n3", 5, 6], **pooling()),
        row("window_spread", POOLED, shape=["n3", 5, 6], **pooling()),
    ],
}
SLOW = "attention", "rarer forms"
# Differences can't check these: the first is meant to disagree, and the others only take float32.
TESTED_ELSEWHERE = {"stop_gradient", "matmul_quantized", "attention_online"}
WRITTEN_OUT_FIRST = {"dropout", "batch_norm"}
# Their results, or all their operands, are no floats.
DISCRETE = """
    argmax argmin argsort bitwise_and bitwise_not bitwise_or bitwise_xor equal iota isnan left_shift
    less less_equal logical_and logical_not logical_or logical_xor random_uniform right_shift
    size_value suppress top_positions true_positions window_argmax
"""
# These are refused with an error.
WITHOUT_GRADIENT = "bitcast take_quantized conv_winograd winograd_input winograd_output"


def test_every_op_has_a_row_or_a_reason():
    with_rows = {op for rows in ROWS.values() for op, *_ in rows} | TESTED_ELSEWHERE
    assert {op.name for op in (*GRADIENTS, *FLAT, *EXPANSIONS)} == with_rows - WRITTEN_OUT_FIRST
    assert {op.name for op in OPS.values()} - with_rows == {*DISCRETE.split(), *WITHOUT_GRADIENT.split()}


def parsed(attribute, sizes):
    """A string in a list is a size."""
    if not isinstance(attribute, list):
        return attribute
    return [sym.substitute(sym.parse_dim(n), sizes) if isinstance(n, str) else n for n in attribute]


def weighed(y):
    """A scalar with another slope for each element."""
    return (y / (y * y + 3)).sum(range(y.rank)).reshape(())


def losses(rows, sizes, *inputs):
    """Each row's own, after their sum."""
    values, found = iter(inputs), []
    for op, operands, attributes in rows:
        y = OPS[f"graph.{op}"](
            *(next(values) for _ in operands), **{k: parsed(v, sizes) for k, v in attributes.items()}
        )
        found.append(weighed(Term(y)))
    return [each.value for each in (sum(found[1:], found[0]), *found)]


def of_the_gradients(module, owners, count):
    """The same results, made from each row's gradients in place of its value."""
    with mlir_context():
        end = terminator(body(main := main_function(module)))
        with ir.InsertionPoint(end):
            parts = [weighed(Term(each)) for each in list(end.operands)[1 + count :]]
            found = [
                [part for part, owner in zip(parts, owners, strict=True) if owner == k] for k in range(count)
            ]
            found = [sum(each[1:], each[0]) for each in found]
            results = [each.value for each in (sum(found[1:], found[0]), *found)]
        end.erase()
        del main.attributes["res_attrs"]
        end_function(main, results)
    return module


@pytest.mark.parametrize(
    ("symbolic", "order", "opt_level"),
    [
        pytest.param(SYMBOLIC, 1, 1, id="plain"),
        pytest.param(SYMBOLIC, 1, 2, id="optimized", marks=pytest.mark.models),
        pytest.param((), 1, 2, id="static", marks=pytest.mark.models),
        pytest.param(SYMBOLIC, 2, 1, id="twice", marks=pytest.mark.models),
    ],
)
@pytest.mark.parametrize("family", [pytest.param(f, marks=[pytest.mark.models] * (f in SLOW)) for f in ROWS])
def test_against_finite_differences(family, symbolic, order, opt_level):
    rows = ROWS[family]
    given = [(k, array) for k, (_, operands, _) in enumerate(rows) for array in operands]
    arrays = {f"input{position}": array for position, (_, array) in enumerate(given)}
    owners = {name: k for name, (k, array) in zip(arrays, given, strict=True) if array.dtype == "float64"}
    sizes = {} if symbolic else {sym.symbol(f"n{size}"): size for size in SYMBOLIC}
    module = build(partial(losses, rows, sizes), *(type_of(array, symbolic) for array in arrays.values()))
    if order == 2:
        module = of_the_gradients(tw.gradient(module, owners, of=0), owners.values(), len(rows))
    with tw.passes.PassContext(opt_level=opt_level):
        exe = tw.compile(tw.gradient(module, owners, of=0), threads=1)
    for (name, k), gradient in zip(owners.items(), exe(**arrays)[1 + len(rows) :], strict=True):
        expected = differences(lambda changed, k=k: exe(**changed)[1 + k], arrays, name)
        assert_close(gradient, expected, f"{name}, of row {k}: {rows[k][0]} {rows[k][2]}")


def gradients_of(function, *arrays, wrt=("input0",)):
    """Of the sum of the function's result."""

    def total(*inputs):
        y = function(*map(Term, inputs))
        return y.sum(range(y.rank)).value

    return tw.compile(tw.gradient(build(total, *map(type_of, arrays)), wrt))(*arrays)[1:]


def test_stop_gradient():
    (found,) = gradients_of(lambda x: x * emit(OPS["graph.stop_gradient"], x), X)
    assert_close(found, X)


def test_matmul_quantized():
    codes = np.random.default_rng(0).integers(-(2**31), 2**31, (1, 1, 1, 8), "int32")
    scales = random(1, 1, 2, 8, dtype="bfloat16")
    product = partial(emit, OPS["graph.matmul_quantized"], bits=8, columns=8)
    (found,) = gradients_of(product, X.astype("float32"), codes, scales)
    scale, offset = scales[0, 0].astype("float32")
    matrix = codes.view("uint8").reshape(8, 4).T * scale + offset
    assert_matches(found, np.tile(matrix.sum(1), (N, 1)))
    with pytest.raises(tw.Error, match="matmul_quantized has no gradient for its operand 2"):
        gradients_of(product, X.astype("float32"), codes, scales, wrt=["input2"])


def test_attention_online_with_a_query_that_sees_no_key():
    scores, values = random(1, M, 2), random(M, 4)
    scores[..., 1] = -np.inf
    attend = partial(emit, OPS["graph.attention_online"], group=1, nan_to_zero=1, chunk=2)
    of_scores, of_values = gradients_of(attend, scores, values, wrt=["input0", "input1"])
    weights, sums = oracles.softmax(scores[0, :, 0], 0), values.sum(1)
    assert_matches(of_scores[0], np.stack([weights * (sums - weights @ sums), 0 * sums], 1))
    assert_matches(of_values, np.tile(weights[:, None], 4))


def test_a_tie_in_a_window_goes_to_the_first():
    (found,) = gradients_of(partial(emit, OPS["graph.window_max"], **TILING), np.ones((1, 2, 5)))
    assert found.tolist() == [[[1, 0, 1, 0, 0], [0] * 5]]
