"""Models in float16 and bfloat16."""

import numpy as np
import pytest
from onnx import helper

import tilewright as tw
from frontends.onnx_models import Input, assert_same, op, program, reference, weights
from tilewright.tensor_type import HALVES

pytestmark = pytest.mark.parametrize("dtype", HALVES)
LAYERS = """
    c = Conv <pads = [1, 1]> (x, w)
    b = BatchNormalization (c, v, v, v, v)
    y0 = AveragePool <kernel_shape = [3], pads = [1, 1]> (b)
    y1 = InstanceNormalization (c, v, v)
    y2 = ReduceL2 (big)
    y3 = LayerNormalization (big, row)
"""


def layers(dtype, rounding):
    stored = {"w": weights(4, 2, 3), "v": weights(4, low=0.5), "row": weights(9)}
    # The squares of `big` overflow float16.
    inputs = {"x": Input(("n", 2, 9), dtype, -1, 1), "big": Input((2, 9), dtype, 300, 900)}
    stored = {name: x.astype(rounding).astype(dtype) for name, x in stored.items()}
    return program("layers", LAYERS, opset=22, **inputs, **stored)


def test_layers_match_float32(dtype):
    half, single = layers(dtype, dtype), layers("float32", dtype)
    feeds = half.feeds({"n": 3})
    expected = reference(single.model).run(None, {name: x.astype("float32") for name, x in feeds.items()})
    assert_same(tw.compile(tw.from_onnx(half.model))(**feeds), [y.astype(dtype) for y in expected])


def test_a_tensor_stored_as_a_list_of_bits(dtype):
    values = np.array([1.5, -2, 100], dtype)
    tensor = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [3], [1.5, -2, 100])
    assert tensor.int32_data
    assert_same(tw.compile(tw.from_onnx(op("Constant", value=tensor).model))(), [values])
