"""Whole models: where they come from, their inputs and outputs, and their weights."""

import gc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from frontends.onnx_models import assert_same, declare, floats, integers, make_model, op, weights
from tilewright.tensor_type import DTYPES

W = weights(5, 8)


def product():
    return op("MatMul", floats("n", 5), W).model


def signature(model, **options):
    return {name: str(t) for name, t in tw.compile(tw.from_onnx(model, **options)).inputs.items()}


def stored_weights(module):
    (data,) = module.weights.values()
    return data.view(np.float32).reshape(W.shape)


def save_external(folder, **entries):
    """The model in `folder`, with its weights in "data.bin" and the given entries to say so."""
    folder.mkdir(exist_ok=True)
    model = product()
    tensor = model.graph.initializer[0]
    (folder / "data.bin").write_bytes(b"pad" + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "data.bin", "offset": 3} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_a_path_bytes_and_a_proto_give_the_same_module(tmp_path):
    model, path = product(), tmp_path / "model.onnx"
    data = model.SerializeToString()
    path.write_bytes(data)
    assert len({str(tw.from_onnx(source)) for source in (model, data, path, str(path))}) == 1
    assert model.SerializeToString() == data


def test_the_module_holds_no_proto():
    def protos():
        return sum(isinstance(x, onnx.ModelProto | TensorProto | onnx.NodeProto) for x in gc.get_objects())

    data = product().SerializeToString()
    gc.collect()
    before = protos()
    module = tw.from_onnx(data)
    assert protos() == before
    np.testing.assert_array_equal(stored_weights(module), W)


def test_symbols_are_named_after_the_model_and_stay_distinct():
    model = make_model([], {"x": floats("a b", "a_b", None, -1, "?", "if")}, ["x"])
    assert signature(model) == {"x": "float32(a_b_1, a_b, x_dim2, x_dim3, x_dim4, _if)"}
    dims = {"a b": 1, "a_b": np.int64(2), "x_dim2": 0, "_if": 4}
    assert signature(model, dims=dims) == {"x": "float32(1, 2, 0, x_dim3, x_dim4, 4)"}


@pytest.mark.parametrize(
    "dims", [{"batch": 1}, {"n": -1}, {"n": 1.5}, {"n": "2"}, {"n": True}, {"n": 2**70}, [1]]
)
def test_bad_dims_list_the_symbols(dims):
    with pytest.raises(tw.Error, match=r"the model's symbols are n$"):
        tw.from_onnx(product(), dims=dims)


def test_an_initializer_listed_as_an_input_is_a_constant():
    model = product()
    model.graph.input.append(declare("x1", W.shape))
    assert signature(model) == {"x0": "float32(n, 5)"}


def test_unsorted_nodes_odd_names_and_outputs_that_no_node_makes():
    odd = 'a "b"\\\n/é:0'
    nodes = [helper.make_node("Neg", ["t"], ["y"], odd), helper.make_node("Relu", [odd], ["t"])]
    module = tw.from_onnx(make_model(nodes, {odd: floats(5, 8), "w": W}, ["y", odd, "w", "y"]))
    executable = tw.compile(tw.parse(module.text(locations=True)))
    assert list(executable.outputs) == ["y", odd, "w", "y_1"]
    assert_same(executable(**{odd: W}), [-np.maximum(W, 0), W, W, -np.maximum(W, 0)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_typed_fields_hold_what_raw_data_does(dtype):
    array = np.array([0, 1, -1, 100] * 10).astype(dtype)
    raw, typed = make_model([], {"y": array}), make_model([], {})
    code = raw.graph.initializer[0].data_type
    typed.graph.initializer.append(helper.make_tensor("y", code, array.shape, array))
    assert not typed.graph.initializer[0].raw_data
    assert str(tw.from_onnx(typed)) == str(tw.from_onnx(raw))


def test_external_data(tmp_path):
    np.testing.assert_array_equal(stored_weights(tw.from_onnx(save_external(tmp_path))), W)


def test_external_data_in_a_cache_of_links(tmp_path):
    save_external(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in "model.onnx", "data.bin":
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    np.testing.assert_array_equal(stored_weights(tw.from_onnx(tmp_path / "snapshot/model.onnx")), W)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, '"gone.bin" is missing'),
        ({"location": "../other/data.bin"}, "outside the model's folder"),
        ({"location": "{root}/other/data.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"offset": 4}, "cut short"),
        ({"offset": -1}, "cut short"),
        ({"offset": "many"}, "can't read its data file"),
        ({"length": 8}, "takes 160 bytes, but it has 8"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    save_external(tmp_path / "other")
    path = save_external(tmp_path / "own", **{k: str(v).format(root=tmp_path) for k, v in entries.items()})
    (tmp_path / "own/link.bin").symlink_to("../other/data.bin")
    with pytest.raises(tw.Error, match=f'model.onnx: node "it": initializer "x1": .*{message}'):
        tw.from_onnx(path)


def test_external_data_needs_the_path(tmp_path):
    with pytest.raises(tw.Error, match="give from_onnx the path"):
        tw.from_onnx(save_external(tmp_path).read_bytes())


@pytest.mark.models
def test_a_model_of_over_two_gigabytes(tmp_path):
    rows, width = 2**19 + 5, 1024
    table = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", "float32", (rows, width))
    table[[0, -1]] = weights(2, width)
    table.flush()
    model = make_model([helper.make_node("Gather", ["table", "at"], ["y"])], {"at": integers("n")})
    tensor = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=table.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "table.npy", "offset": table.offset}.items():
        tensor.external_data.add(key=key, value=str(value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_same(tw.compile(tw.from_onnx(tmp_path / "model.onnx"))([-1, 7, 0]), [table[[-1, 7, 0]]])
