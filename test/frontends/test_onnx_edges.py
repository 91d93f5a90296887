"""What compilers keep getting wrong: empty tensors, sizes of 1, NaN, 64 bits, and operands that come late."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tilewright as tw
from frontends.onnx_models import (
    Input,
    assert_same,
    check,
    each,
    floats,
    integers,
    make_model,
    op,
    program,
    reference,
    weights,
)
from tilewright.tensor_type import NARROW

END, START = 2**63 - 1, -(2**63)


def compiled(case):
    return tw.compile(tw.from_onnx(case.model), threads=1)


def test_a_symbol_that_turns_out_to_be_one_or_zero_broadcasts():
    text = "t = Add (a, b)  y0 = Mul (t, a)  y1 = Sub (a, row)  s = Shape (b)  y2 = Expand (a, s)"
    model = compiled(program("", text, a=floats("n", "k"), b=floats("m", 1), row=np.float32([1, 2, 3])))
    for n, m, k in (1, 4, 3), (4, 1, 1), (4, 4, 3), (1, 1, 1), (0, 1, 3), (1, 0, 1):
        a, b = np.arange(n * k, dtype="float32").reshape(n, k), np.arange(m, dtype="float32")[:, None]
        assert_same(model(a, b), [(a + b) * a, a - np.float32([1, 2, 3]), a * np.ones_like(b)])
    with pytest.raises(tw.Error, match="m = 3, n = 2"):
        model(np.ones((2, 3), "float32"), np.ones((3, 1), "float32"))


def test_the_first_row_of_any_number_broadcasts():
    case = program("", "t = Slice (x, zero, one)  y = Sub (x, t)", x=floats("n", 2), zero=[0], one=[1])
    check(case, {"n": 0}, {"n": 1}, {"n": 3})


def test_a_batch_of_products_broadcasts():
    case = program("", "t = MatMul (x, x)  y = Add (t, z)", x=floats("n", 2, 2), z=floats("m", 2, 2))
    check(case, {"n": 1, "m": 3}, {"n": 3, "m": 1})


def test_an_attention_mask_has_ends_or_also_starts_as_it_turns_out():
    operands = floats(2, 4, 4), weights(4, 12), weights(12), integers("m", dtype="int32")
    case = op("Attention", *operands, domain="com.microsoft", num_heads=2)
    model, session = compiled(case), reference(case.model)
    for mask in [3, 4], [3, 4, 1, 2]:
        feeds = case.feeds({"m": 0}) | {"x3": np.int32(mask)}
        assert_same(model(**feeds), session.run(None, feeds))
    with pytest.raises(tw.Error, match="m = 3"):
        model(**case.feeds({"m": 3}))


def test_linear_attention_decays_by_head_or_by_key_as_it_turns_out():
    operands = (
        floats(1, 3, 6),
        floats(1, 3, 6),
        floats(1, 3, 4),
        floats(1, 2, 3, 2),
        floats(1, 3, "w", high=0),
    )
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    case = op("LinearAttention", *operands, opset=29, outputs=2, update_rule="gated", **heads)
    model = compiled(case)
    for feeds in case.feeds({"w": 2}), case.feeds({"w": 6}):
        assert_same(model(**feeds), ReferenceEvaluator(case.model).run(None, feeds))
    for width in 0, 3, 4:
        with pytest.raises(tw.Error, match=f"w = {width}"):
            model(**case.feeds({"w": width}))


def test_empty_tensors():
    text = """y0 = ReduceSum (x, zero)  y1 = ReduceMax (x, zero)  y2 = Softmax (x)  y3 = Tile (x, twice)
              t = Transpose (x)  y4 = MatMul (t, x)  y5 = NonZero (x)  y6 = CumSum (x, axis)
              y7, y8 = TopK (x, two)  y9 = Slice (x, last, start, zero, last)  y10 = Unique (x)
              y11 = Pad (x, pads)  y12 = Concat <axis = 0> (x, w)"""
    constants = {"zero": [0], "axis": 0, "two": [2], "last": [-1], "start": [START], "twice": [2, 2]}
    case = program("", text, x=floats("n", 3), w=np.ones((1, 3), "float32"), pads=[1, 0, 0, 0], **constants)
    check(case, {"n": 0}, {"n": 2})


def test_integers_keep_all_their_bits():
    a = np.array([END, START + 1, 2**53 + 1, -7, 7, -(2**53) - 3])[:, None]
    b = np.array([3, -3, 2**53 + 1, -1])
    model = compiled(each("Div Mod Mod<fmod=1> Max Equal", a=integers(6, 1), b=integers(4)))
    assert_same(model(a, b), [(a - np.fmod(a, b)) // b, a % b, np.fmod(a, b), np.maximum(a, b), a == b])
    assert compiled(op("Pow", integers(), 39))(3) == 3**39


def test_nan_is_as_in_numpy():
    text = """y0 = Max (x, zero)  y1 = Min (zero, x)  y2 = Relu (x)  y3 = Clip (x, zero, zero)  y4 = Sign (x)
              y5 = ReduceMax <keepdims = 0> (x, last)  y6 = ArgMin <axis = 1, keepdims = 0> (x)
              y7, y8 = TopK (x, two)  y9 = Unique (x)  y10 = LessOrEqual (x, zero)"""
    x = np.float32([[1, np.nan, -np.inf], [np.inf, 2, -1], [np.nan, 0, np.nan]])
    order = np.array([[1, 0], [0, 1], [0, 2]])
    clipped = [np.maximum(x, 0), np.minimum(x, 0), np.maximum(x, 0), x.clip(0, 0), np.sign(x)]
    searched = [x.max(1), x.argmin(1), np.take_along_axis(x, order, 1), order, np.unique(x), x <= 0]
    model = compiled(program("", text, x=floats(3, 3), zero=np.float32(0), last=[-1], two=[2]))
    assert_same(model(x), clipped + searched)


def test_one_compile_serves_every_slice():
    model, x = (
        compiled(op("Slice", floats("n", 2), *[integers(1)] * 4)),
        np.float32(np.arange(10).reshape(5, 2)),
    )
    for start, end, step, n in itertools.product(
        [-2, 0, 3, END], [START, -1, 2, END], [1, 2, -1, -3, END], [0, 5]
    ):
        if n and start < -n:
            continue
        assert_same(model(x[:n], [start], [end], [-2], [step]), [x[:n][start:end:step]])
    assert_same(model(x, [1], [2], [1], [1]), [x[:, 1:]])
    with pytest.raises(tw.Error, match='node "it"'):
        model(x, [0], [1], [0], [0])


def test_one_compile_serves_every_choice_of_axes():
    text = "y0 = ReduceMean <keepdims = 0> (x, axes)  y1 = Unsqueeze (x, axes)  y2 = Squeeze (y1, axes)"
    model = compiled(program("", text, x=floats("n", 3, 4), axes=integers(2)))
    x = floats(2, 3, 4).sample({}, np.random.default_rng(0))
    for axes in (0, 1), (2, 0), (-1, 1):
        assert_same(model(x, axes), [x.mean(axes), np.expand_dims(x, axes), x])
    with pytest.raises(tw.Error, match="index 3 is out of range"):
        model(x, [0, 3])


def test_one_compile_serves_every_reshape():
    model, x = compiled(op("Reshape", floats("n", 6), integers(3))), np.ones((2, 6), "float32")
    for shape, expected in ([0, -1, 2], (2, 3, 2)), ([-1, 1, 1], (12, 1, 1)), ([1, 0, 2], (1, 6, 2)):
        assert model(x, shape).shape == expected
    for shape in [5, -1, 1], [-1, -1, 1], [-2, -6, 1], [2**40, 2**40, 1]:
        with pytest.raises(tw.Error):
            model(x, shape)


def test_a_late_size_spoils_no_other():
    text = "s = Concat <axis = 0> (k, rest)  y = Reshape (x, s)"
    assert compiled(program("", text, x=floats("n", 6), k=integers(1), rest=[2, 3])).outputs["y"].shape[
        1:
    ] == (2, 3)


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_types_convert_as_ml_dtypes_does(dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    bits = (ml_dtypes.iinfo if "int" in dtype else ml_dtypes.finfo)(dtype).bits
    every = np.arange(2**bits, dtype="uint8").view(dtype)
    values = np.unique(every.astype("float32"))
    between = values[:-1] / 2 + values[1:] / 2
    x = np.concatenate([values, between, np.nextafter(between, np.inf), np.float32([np.inf, -1e9, np.nan])])
    # ONNX rounds to a power of two in its own way, and says nothing of negative numbers there.
    x = values if "e8m0" in dtype else x
    text = (
        f"y0 = Cast <to = 1> (codes)  y1 = Cast <to = {code}, saturate = 0> (x)  y2 = Cast <to = 1> (stored)"
    )
    case = program("", text, 28, codes=Input(("k",), dtype), x=floats("n"), stored=every[:-1])
    decoded, encoded, stored = compiled(case)(every, x)
    with np.errstate(invalid="ignore"):
        expected = [every.astype("float32"), x.astype(dtype).astype("float32"), every[:-1].astype("float32")]
    assert encoded.dtype == dtype
    assert_same((decoded, encoded.astype("float32"), stored), expected, 0, 0)


def test_a_sparse_initializer():
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], {})
    values, at = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.array([[0, 1], [1, 2]])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, at, [2, 3]))
    assert tw.compile(tw.from_onnx(model))().tolist() == [[0, -5, 0], [0, 0, -7]]


def test_an_integer_mean_of_scattered_values_rounds_down_and_does_not_overflow():
    case = op("ScatterElements", integers(2), [0, 0, 1], integers(3), opset=29, reduction="mean")
    assert compiled(case)([END, -2], [END, END - 1, -1]).tolist() == [END - 1, -2]


def test_celu_has_a_gradient_where_exp_overflows():
    module = tw.passes.run(tw.from_onnx(op("Celu", floats(3), alpha=2.0).model), "append-loss{l1}")
    _, found = tw.compile(tw.gradient(module, ["x0"]))([-2, 1, 500], [-9, -9, -9])
    np.testing.assert_allclose(3 * found, [np.exp(-1), 1, 1], rtol=1e-6)
