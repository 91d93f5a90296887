"""Bad models get an Error that names the place and the cause."""

import contextlib
import random
import re

import numpy as np
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from frontends.onnx_models import Input, floats, integers, make_model, op, program, weights

X, IMAGE = floats("n", 4), floats(1, 2, 5, 5)
GOOD = program(
    "good",
    """c = Conv<pads=[1,1,1,1], strides=[2,2]> (x, w)  p = MaxPool<kernel_shape=[2,2]> (c)  s = Shape (p)
       n = Slice (s, zero, one)  t = Concat<axis=0> (n, free)  r = Reshape (p, t)  y = Softmax<axis=1> (r)""",
    x=floats("n", 1, 5, 5),
    w=weights(1, 1, 2, 2),
    zero=[0],
    one=[1],
    free=[-1],
).model.SerializeToString()


def refusal(model):
    with pytest.raises(tw.Error) as caught:
        tw.from_onnx(model)
    return str(caught.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (b"\x08\x07", "it has no graph"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (GOOD[: len(GOOD) // 2], "cut short"),
        (GOOD.replace(b"free", b"fr\xff\xff"), "damaged"),
    ],
    ids=["missing", "empty", "text", "no graph", "pointer", "cut", "not UTF-8"],
)
def test_a_bad_file_is_named(tmp_path, data, message):
    path = tmp_path / "model.onnx"
    if data is not None:
        path.write_bytes(data)
    assert re.match(f"{re.escape(str(path))}: .*{message}", refusal(path))


def test_things_that_are_no_model(tmp_path):
    assert "directory" in refusal(tmp_path)
    assert "not NoneType" in refusal(None)


def test_damage_anywhere_is_an_error_or_harmless():
    rng = random.Random(0)
    for _ in range(1000):
        data = bytearray(GOOD)
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, 127, 255, rng.randrange(256)])
        with contextlib.suppress(tw.Error):
            tw.parse(str(tw.from_onnx(bytes(data))))


def test_all_unsupported_ops_are_listed():
    nodes = [helper.make_node("StringSplit", ["x"], [f"r{k}"], f"/up{k}") for k in range(5)]
    nodes += [
        helper.make_node("Bernoulli", ["x"], ["y"]),
        helper.make_node("Relu", ["x"], ["z"], domain="acme"),
    ]
    assert refusal(make_model(nodes, {"x": X})).splitlines()[1:-1] == [
        '  Bernoulli: node "Bernoulli_5"',
        '  StringSplit: nodes "/up0", "/up1", "/up2" and 2 more',
        '  acme.Relu: node "Relu_6"',
    ]


def test_an_error_has_the_file_the_node_and_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(op("MatMul", X, weights(5, 3)).model.SerializeToString())
    assert refusal("model.onnx") == 'model.onnx: node "it": can\'t multiply (n, 4) by (5, 3): 4 != 5'


def test_a_size_that_data_decides_is_told_by_its_node():
    text = "t = NonZero (x)  u = Transpose (t)  y = MatMul (u, w)"
    assert refusal(program("", text, x=X, w=np.ones((3, 4), "int64")).model) == (
        'node "MatMul_2": can\'t multiply (?, 2) by (3, 4): 2 != 3; '
        '? is a size that node "NonZero_0" decides at run time'
    )
    assert 'no attribute "_s0"' in refusal(op("Relu", X, _s0=1).model)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (op("Add", X), "needs 2 inputs"),
        (op("Add", X, None), 'input "B" of Add is missing'),
        (op("Relu", X, X), "at most 1 input"),
        (op("Relu", X, outputs=2), "at most 1 output"),
        (op("Add", X, 1), "one element type, not float32 and int64"),
        (op("Sqrt", integers(3)), "float32 or float64, not int64"),
        (op("Add", X, floats(3)), "can't broadcast"),
        (op("Relu", X, alpha=1.0), 'no attribute "alpha"'),
        (op("Concat", X), 'needs the attribute "axis"'),
        (op("Softmax", X, axis=1.0), "must be of type INT, not FLOAT"),
        (op("Softmax", X, axis=2), "axis 2 is out of range"),
        (op("Gelu", X, opset=13), "not part of opset 13"),
        (op("Gelu", X, approximate="fast"), 'must be none or tanh, not "fast"'),
        (op("Cast", X, to=TensorProto.COMPLEX64), "complex64 is not supported"),
        (op("Cast", X, to=999), "not an ONNX element type"),
        (op("Add", X, np.complex64(1)), 'initializer "x1": the element type complex64'),
        (op("Constant", value_string="a"), "needs a numeric value"),
        (
            op("Constant", value_int=1, value_float=1.0),
            'attribute "value_float" of Constant is not supported',
        ),
        (op("Reshape", X, integers("k")), 'must be known at compile time, but depends on the data in "x1"'),
        (op("Reshape", X, [-1, -1]), "the -1 could be any size"),
        (op("Reshape", X, [0, 0, 0]), "a 0 copies a size"),
        (op("Reshape", floats(5), [2, -1]), "can't reshape (5) to (2, -1)"),
        (op("Reshape", X, [2**62]), "too large"),
        (op("Expand", X, [-2, 4]), "negative"),
        (op("Squeeze", X, [1]), "can't squeeze axis 1"),
        (op("Unsqueeze", X, [0, -4]), "one axis twice"),
        (op("Transpose", X, perm=[0, 0]), "no order of the axes"),
        (op("Slice", X, [0], [1], [0], [0]), "step can't be 0"),
        (op("Slice", X, [0], [1, 2]), "differ in length"),
        (op("Split", X, [1, 2], axis=1, outputs=2), "can't split"),
        (op("Gather", [1, 2], 2), "index 2 is out of range"),
        (op("Pad", X, [1, 1]), "takes 4 pads"),
        (op("Range", 0, 5, 0), "can't be 0"),
        (op("Gemm", X, weights(4, 3), weights(2)), "can't broadcast"),
        (op("Conv", IMAGE, weights(3, 2, 2, 2), weights(1)), "axis 1 has the size 3"),
        (op("Conv", IMAGE, weights(3, 2, 2, 2), strides=[0, 1]), "strides must be 2 positive numbers"),
        (op("Conv", IMAGE, weights(3, 2, 2, 2), kernel_shape=[3, 3]), "kernel_shape is [3, 3]"),
        (op("Dropout", X, np.float32(0.5), True), "training mode"),
        (op("BatchNormalization", X, *[weights(4)] * 4, opset=9, outputs=2), "output 1 of Batch"),
    ],
    ids=str,
)
def test_a_malformed_node_is_named(case, message):
    assert re.match(f'node "it": .*{re.escape(message)}', refusal(case.model))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (program("", "y = Relu (t)", x=X).model, 'node "Relu_0": its input "t" is not defined'),
        (program("", "t = Relu (y)  y = Relu (t)").model, 'node "Relu_0": it depends on a cycle'),
        (
            program("", "y = Relu (x)  y = Neg (x)", x=X).model,
            'node "Neg_1": its output "y" is already defined',
        ),
        (make_model([], {"x": X}), 'the output "y" is not defined'),
        (make_model([], {"x": X}, []), "no outputs"),
        (make_model([], {"y": Input(None)}), 'input "y" has no shape'),
        (make_model([], {"y": Input((1,), "complex64")}), 'input "y": the element type complex64'),
        (op("Add", X, X, opset=6).model, "opset 6 is too old"),
        (op("Relu", X, opset=999).model, "opset 999 is too new"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_graph(model, message):
    assert message in refusal(model)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [4], "raw_data": b"abc"}, "takes 16 bytes, but it has 3"),
        ({"dims": [4], "float_data": [1]}, "has 4 elements, but it holds 1"),
        ({"dims": [-4]}, "negative dimension"),
        ({"dims": [2**40, 2**40]}, "larger than the limit"),
    ],
)
def test_data_that_does_not_match_its_shape(fields, message):
    model = op("Add", X, weights(4)).model
    model.graph.initializer[0].CopyFrom(TensorProto(name="x1", data_type=TensorProto.FLOAT, **fields))
    assert re.match(f'node "it": initializer "x1": .*{message}', refusal(model))
