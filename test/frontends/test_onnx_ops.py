"""Each converter against ONNX Runtime, with operands as constants, as inputs and with symbolic shapes."""

import numpy as np
import pytest

import tilewright as tw
from frontends import onnx_core_cases, onnx_microsoft_cases, onnx_special_cases
from frontends.onnx_models import assert_same, check, floats, op, reference

f32 = np.float32
CASES = [*onnx_core_cases.CASES, *onnx_special_cases.CASES, *onnx_microsoft_cases.CASES]
SIZES = [{"n": 2, "m": 6}, {"n": 1, "m": 9}, {"n": 19, "m": 4}]


def sampled(stride, offset):
    """Every case runs with `-m models`, and one in `stride` without."""
    marks = [() if k % stride == offset else pytest.mark.models for k in range(len(CASES))]
    return pytest.mark.parametrize(
        "case", [pytest.param(c, marks=m) for c, m in zip(CASES, marks, strict=True)], ids=str
    )


def fixed_dims(case):
    return {size: SIZES[0][size] for x in case.inputs.values() for size in x.shape if isinstance(size, str)}


@sampled(2, 1)
def test_symbolic_shapes(case):
    check(case, *SIZES)


@sampled(10, 0)
def test_static_shapes(case):
    check(case, SIZES[0], dims=fixed_dims(case))


@sampled(10, 3)
def test_operands_as_constants(case):
    feeds = case.feeds(SIZES[0])
    executable = tw.compile(tw.from_onnx(case.with_constants(SIZES[0]).model), threads=1)
    assert_same(executable(), reference(case.model).run(None, feeds))


@sampled(10, 6)
def test_operands_as_inputs(case):
    if case.label.startswith(("Dropout", "DFT-21")) and len(case.model.graph.initializer) > 1:
        with pytest.raises(tw.Error, match="must be known at compile time"):
            tw.from_onnx(case.with_inputs().model)
        return
    executable, session = tw.compile(tw.from_onnx(case.with_inputs().model), threads=1), reference(case.model)
    for sizes in SIZES:
        assert_same(executable(**case.with_inputs().feeds(sizes)), session.run(None, case.feeds(sizes)))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_module_verifies_and_round_trips(case):
    for dims in None, fixed_dims(case):
        text = str(tw.from_onnx(case.model, dims=dims))
        assert str(tw.parse(text)) == text


def test_group_normalization_of_opset_18_scales_whole_groups():
    scale, bias, x = f32([2, 3]), f32([1, -1]), floats(2, 4, 3)
    old = op("GroupNormalization", x, scale, bias, opset=18, num_groups=2)
    new = op("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=2)
    result = tw.compile(tw.from_onnx(old.model))(**old.feeds({}))
    np.testing.assert_allclose(result, reference(new.model).run(None, new.feeds({}))[0], atol=1e-5)
