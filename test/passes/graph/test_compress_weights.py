"""`compile(weights=...)`. An identity operand reads back the matrix as stored, and numpy does the rest."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from support.programs import module_of
from tilewright import graph
from tilewright.graph import Tensor
from tilewright.passes.graph.quantize import quantize

# For normal numbers: the error's root mean square, over that of the weights, and the bits of a number.
LIMITS = {"float16": (3e-4, 16), "bfloat16": (2.5e-3, 16), "int8": (6e-3, 8.5), "int4": (0.078, 5)}


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def relative_error(found, wanted):
    return np.linalg.norm(found.astype("float64") - wanted) / np.linalg.norm(wanted.astype("float64"))


def stored_bytes(module, form):
    compressed = tw.passes.run(module, f"compress-weights{{{form}}},fold-constants")
    return sum(array.nbytes for array in compressed.weights.values())


def widened(codes, scales, factors, bits):
    """The rows that `quantize` was given, and its padding, by the layout that the ops document."""
    fields = codes.view("uint32")[:, :, :, None] >> np.arange(0, 32, bits)[:, None] & (1 << bits) - 1
    fields = fields.reshape(*codes.shape[:2], -1, codes.shape[3])
    numbers = fields * scales[:, :, :1].astype("float64") + scales[:, :, 1:].astype("float64")
    return numbers.transpose(0, 3, 1, 2).reshape(len(codes) * codes.shape[3], -1)[:, : len(factors)] * factors


@pytest.mark.parametrize("form", LIMITS)
def test_a_product_is_exact_for_the_weights_as_stored(form):
    weight, bias = normal(75, 100), normal(75)
    module = module_of(lambda bb, x: graph.relu(graph.dense(x, weight) + bias), x=Tensor(("n", 100)))
    if form.startswith("int"):
        stored = widened(*quantize(weight, int(form[3:]), 16), int(form[3:]))[:75]
    else:
        stored = weight.astype(form).astype("float64")
    assert 0 < relative_error(stored, weight) < LIMITS[form][0]
    exe = tw.compile(module, weights=form)
    for rows in 0, 1, 2, 3, 4, 5, 6, 7, 50:
        x = normal(rows, 100)
        np.testing.assert_allclose(exe(x), np.maximum(x @ stored.T + bias, 0), atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("code", "oracle", "shape"),
    [
        (lambda x, w: x @ w, lambda x, w: x @ w, (1, 64)),
        (lambda x, w: x @ w[None], lambda x, w: x @ w, (2, 3, 64)),
        (lambda x, w: graph.matmul(w.T, x), lambda x, w: w.T @ x, (2, 64, 3)),
        (lambda x, w: x @ (graph.const(w) * 2), lambda x, w: x @ (w * 2), (64,)),
    ],
    ids=["one row", "batches", "weight on the left", "computed weight"],
)
def test_every_kind_of_product(code, oracle, shape):
    weight, x = normal(64, 130), normal(*shape)
    exe = tw.compile(module_of(lambda bb, x: code(x, weight), x=Tensor(shape)), weights="int4")
    stored = widened(*quantize(weight.T, 4, 16), 4)[:130].T
    np.testing.assert_allclose(exe(x), oracle(x, stored), atol=4e-5, rtol=1e-5)


@pytest.mark.parametrize(("depth", "columns"), [(32, 128), (4096, 1)], ids=["one group", "one column"])
def test_the_narrowest_matrices(depth, columns):
    weight, x = normal(columns, depth), normal(2, depth)
    exe = tw.compile(module_of(lambda bb, x: graph.dense(x, weight), x=Tensor(x.shape)), weights="int4")
    np.testing.assert_allclose(exe(x), x @ widened(*quantize(weight, 4, 16), 4)[:columns].T, atol=2e-4)


def test_a_half_precision_model_stays_one():
    weight, x = normal(64, 64).astype("float16"), normal(3, 64).astype("float16")
    y = tw.compile(module_of(lambda bb, x: x @ weight, x=Tensor(x.shape, "float16")), weights="int8")(x)
    assert y.dtype == "float16"
    assert 1e-3 < relative_error(y, x.astype("float64") @ weight) < 7e-3


@pytest.mark.parametrize(
    ("form", "depth", "precision"),
    [("float16", 70, "float16"), ("int8", 70, "int8"), ("int4", 70, "int8"), ("int4", 260, "int4")],
)
def test_embeddings(form, depth, precision):
    table = normal(90, depth)
    module = module_of(lambda bb, ids: graph.take(table, ids, axis=0), ids=Tensor((2, "n"), "int32"))
    exe, ids = tw.compile(module, weights=form), np.arange(-90, 90, dtype="int32").reshape(2, -1)
    limit, _ = LIMITS[precision]
    assert limit / 2 < relative_error(exe(ids), table[ids]) < limit
    with pytest.raises(tw.Error, match="index 90 is out of range"):
        exe(ids + 1)


@pytest.mark.parametrize("form", LIMITS)
def test_only_the_narrow_weights_are_kept(form):
    weight = normal(256, 256)
    module = module_of(lambda bb, x: x @ weight, x=Tensor(("n", 256)))
    factors = 256 * 32 if form.startswith("int") else 0
    assert stored_bytes(module, form) * 8 == weight.size * LIMITS[form][1] + factors


def test_a_table_that_is_also_the_last_layer_is_stored_once():
    table = normal(256, 256)
    module = module_of(
        lambda bb, i: graph.dense(graph.take(table, i, axis=0), table), i=Tensor((2,), "int64")
    )
    assert stored_bytes(module, "int4") * 8 == table.size * 5 + 256 * 32


def with_first(array, value):
    array.flat[0] = value
    return array


@pytest.mark.parametrize(
    ("weight", "form"),
    [
        (normal(64, 63), "int4"),
        (normal(16, 512), "int4"),
        (normal(2, 64, 64), "int4"),
        (normal(64, 64).astype("float64"), "int8"),
        (normal(64, 64).astype("int32"), "int8"),
        (normal(64, 64).astype(ml_dtypes.bfloat16), "float16"),
        (with_first(normal(64, 64), 1e5), "float16"),
        (normal(64, 64) * 1e-6, "float16"),
        (normal(64, 64) * 1e-39, "int8"),
        (with_first(normal(64, 64), -np.inf), "int8"),
        (with_first(normal(64, 64), np.nan), "int4"),
    ],
)
def test_what_a_format_does_not_suit_stays(weight, form):
    module = module_of(lambda bb, x: x @ weight, x=Tensor((1, weight.shape[-2]), weight.dtype.name))
    assert str(tw.passes.run(module, f"compress-weights{{{form}}}")) == str(module)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantizing_follows_the_numbers_wherever_they_lie(bits):
    x = normal(8, 128)
    limit = LIMITS[f"int{bits}"][0] * 1.1
    for factor in 1e-30, 1e-7, 1e28:
        assert relative_error(widened(*quantize(x * factor, bits, 8), bits), x * factor) < limit
    for value in 0, -3:
        np.testing.assert_array_equal(widened(*quantize(np.full_like(x, value), bits, 8), bits), value)
    x[0], x[1, 0] = 0, 1e4
    found = widened(*quantize(x, bits, 8), bits)
    assert not found[0].any()
    assert relative_error(found[2:], x[2:]) < limit
    assert relative_error(found[1, 64:], x[1, 64:]) < limit * 1.2


def test_faint_rows_are_as_accurate_as_the_others():
    x = normal(512, 64)
    x[:, 5] /= 100
    x[:, 6] = 0
    found = widened(*quantize(x, 4, 8), 4)
    assert relative_error(found[:, 5], x[:, 5]) < LIMITS["int4"][0] * 1.1
    assert np.abs(found[:, 6]).max() < 1e-3


@pytest.mark.parametrize("form", ["int3", "", 4, np.float16, "int4}"])
def test_an_unknown_format_is_refused(form):
    with pytest.raises(tw.Error, match="weights can be stored as float16, bfloat16, int8 or int4, not as"):
        tw.compile(module_of(lambda bb, x: x + 1, x=Tensor((1,))), weights=form)
