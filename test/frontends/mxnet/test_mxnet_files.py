"""Reading MXNet's files: where they are, their older forms, and what can be wrong with them."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from tilewright import graph
from tilewright.cli.main import main
from tilewright.frontends.mxnet.params import read_params

FIXTURES = Path(__file__).parent / "fixtures"
SYMBOL, PARAMS = FIXTURES / "blocks-symbol.json", FIXTURES / "blocks-0000.params"
SHAPE = ("batch", 3, 12, 12)


def chain(*steps, key="attrs"):
    """A symbol whose nodes each take the one before. A step is an op and its attributes."""
    nodes = [{"op": "null", "name": "data", "inputs": []}]
    for k, (op, attributes) in enumerate(steps):
        nodes.append({"op": op, "name": f"n{k}", key: attributes, "inputs": [[k, 0, 0]]})
    return json.dumps({"nodes": nodes, "heads": [[len(steps), 0, 0]]})


def test_either_file_leads_to_the_other():
    forms = [(SYMBOL,), (PARAMS,), (SYMBOL.read_bytes(), PARAMS.read_bytes()), (str(SYMBOL), PARAMS)]
    assert len({str(tw.from_mxnet(*form, shape=SHAPE)) for form in forms}) == 1


def test_the_command_line_goes_by_contents(tmp_path, capsys):
    path, x = tmp_path / "model.onnx", np.array([[-1, 2]], "float16")
    path.write_text(chain(("relu", {})))
    np.save(tmp_path / "x.npy", x)
    assert (
        main(["run", str(path), "--input", f"data={tmp_path / 'x.npy'}", "-o", str(tmp_path / "y.npy")]) == 0
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.maximum(x, 0), strict=True)
    assert main(["run", str(path), "--shape", "data=n,2", "--dim", "n=3"]) == 0
    assert "n0_output: float32(3, 2)" in capsys.readouterr().out
    assert main(["run", str(PARAMS)]) == 1
    assert "--shape data=" in capsys.readouterr().err


def test_a_symbol_from_before_mxnet_0_9():
    nodes = [
        {"op": "null", "name": name, "param": {}, "inputs": []} for name in ("data", "bn_gamma", "bn_beta")
    ]
    nodes.append({"op": "BatchNorm", "name": "bn", "param": {"eps": "0"}, "inputs": [[0, 0], [1, 0], [2, 0]]})
    nodes.append({"op": "Reshape", "name": "out", "attr": {"shape": "(2L,1L)"}, "inputs": [[3, 0]]})
    values = {
        "arg:bn_gamma": [9, 9],
        "arg:bn_beta": [1, 2],
        "aux:bn_moving_mean": [3, 4],
        "aux:bn_moving_var": [4, 16],
    }
    params = {name: np.array(each, "float32") for name, each in values.items()}
    model = tw.compile(tw.from_mxnet(json.dumps({"nodes": nodes, "heads": [[4, 0]]}), params, shape=(1, 2)))
    assert model([[7, 8]]).tolist() == [[3], [3]]


@pytest.mark.parametrize(
    "header",
    [
        struct.pack("<III", 2, 1, 3),
        struct.pack("<IIqq", 0xF993FAC8, 2, 1, 3),
        struct.pack("<Iiiqq", 0xF993FACA, 0, 2, 1, 3),
    ],
    ids=["oldest", "version 1", "version 3"],
)
def test_other_versions_of_an_array(header):
    array = header + struct.pack("<iii3b", 1, 0, 5, -1, 0, 7)
    (name, found), *_ = read_params(
        struct.pack("<3Q", 0x112, 0, 1) + array + struct.pack("<2Q", 1, 1) + b"w"
    ).items()
    assert (name, found.dtype, found.tolist()) == ("w", "int8", [[-1, 0, 7]])


def test_a_symbol_that_turns_out_to_be_1_broadcasts():
    def compiled(*ops):
        nodes = [{"op": "null", "name": name, "inputs": []} for name in "ab"]
        nodes += [{"op": op, "name": op, "inputs": [[0, 0, 0], [1, 0, 0]]} for op in ops]
        symbol = json.dumps({"nodes": nodes, "heads": [[k, 0, 0] for k in range(2, len(nodes))]})
        return tw.compile(tw.from_mxnet(symbol, shape={"a": ("n", "m"), "b": ("p", "q")}))

    model = compiled("broadcast_sub", "broadcast_like")
    for shape in (2, 3), (1, 3), (2, 1), (1, 1):
        a, b = np.random.default_rng(0).random(shape, "float32"), np.float32([[1, 2, 3], [4, 5, 6]])
        np.testing.assert_array_equal(model(a, b), [a - b, np.broadcast_to(a, b.shape)], strict=True)
    assert model(a, b[:0])[0].shape == (0, 3)
    with pytest.raises(tw.Error, match='node "elemwise_add": needs'):
        compiled("elemwise_add")(a, b)


def test_a_symbol_does_not_take_a_name_of_the_compilers():
    module = tw.from_mxnet(chain(("relu", {})), shape=("_s0", "n_s0", "_", "_s0"))
    assert str(tw.compile(module).inputs["data"]) == "float32(n_s0_1, n_s0, n_, n_s0_1)"


def test_outputs_choose_nodes():
    symbol = chain(("_mul_scalar", {"scalar": "2"}), ("SliceChannel", {"num_outputs": "2"}), ("Custom", {}))
    model = tw.compile(tw.from_mxnet(symbol, shape=(1, 2), outputs=["n1_output1", "n0"]))
    assert [y.tolist() for y in model([[1, 2]])] == [[[4]], [[2, 4]]]


def test_missing_ops_are_listed_at_once_and_can_be_supplied():
    symbol = chain(("gammaln", {}), ("_contrib_quadratic", {"a": "2"}), ("gammaln", {}))
    with pytest.raises(tw.Error, match=r'\n  _contrib_quadratic: node "n1"\n  gammaln: nodes "n0", "n2"\n'):
        tw.from_mxnet(symbol, shape=(2,))
    converters = {
        "gammaln": lambda node, x: x,
        "_contrib_quadratic": lambda node, x: node.attributes["a"] * graph.power(x, 2),
    }
    assert tw.compile(tw.from_mxnet(symbol, shape=(2,), converters=converters))([1, 3]).tolist() == [2, 18]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([SYMBOL], {"shape": None}, 'shape of its input "data"'),
        ([SYMBOL], {"shape": {"image": SHAPE}}, 'no input "image"; the inputs are data'),
        ([SYMBOL], {"shape": (1, 2.5)}, "must be a tuple of sizes"),
        ([SYMBOL], {"shape": (1, 4, 12, 12)}, r'blocks-symbol.json: node "conv0_fwd": can\'t convolve'),
        ([SYMBOL], {"dtype": "text"}, "is not supported"),
        ([SYMBOL], {"dims": {"n": 1}}, "the model's symbols are batch"),
        ([SYMBOL], {"outputs": "fc9"}, 'no node "fc9"; the model\'s outputs are logits_output'),
        ([SYMBOL, {}], {}, r'no weights for "conv0_weight" and \d+ more'),
        ([SYMBOL, SYMBOL], {}, "not a .params file"),
        ([SYMBOL, PARAMS.read_bytes()[:999]], {}, "damaged or cut short"),
        ([SYMBOL.read_bytes()[:999]], {}, "damaged or cut short"),
        ([chain(("relu", {})).replace("[0, 0, 0]", "[1e999, 0, 0]")], {}, "damaged or cut short"),
        ([chain(("relu", {})).replace("[0, 0, 0]", "[0.5, 0, 0]")], {}, "damaged or cut short"),
        ([chain(("relu", {})).replace("n0", "\\ud800")], {}, "damaged or cut short"),
        ([FIXTURES / "absent"], {}, "absent: can't read the symbol"),
        ([7], {}, "must be a path or bytes"),
        ([chain(("relu", {"leak": "1"}))], {}, 'node "n0": the attribute "leak" of relu is not supported'),
        ([chain(("clip", {"a_min": "low", "a_max": "1"}))], {}, "a_min must be a number"),
        ([chain(("LRN", {"nsize": str(2**70 + 1)}))], {}, "nsize must be an integer of up to 48 bits"),
        ([chain(("Reshape", {}))], {}, 'needs the attribute "shape"'),
        ([chain(("elemwise_add", {}))], {}, "can't take 1 inputs"),
        ([chain(("Dropout", {"mode": "always"}))], {}, "no random numbers"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(tw.Error, match=message):
        tw.from_mxnet(*arguments, **{"shape": SHAPE, **options})


def test_several_epochs_need_a_choice(tmp_path):
    shutil.copy(SYMBOL, tmp_path)
    for epoch in "0001", "0002":
        shutil.copy(PARAMS, tmp_path / f"blocks-{epoch}.params")
    with pytest.raises(tw.Error, match=r"give the path of one: blocks-0001.params, blocks-0002.params"):
        tw.from_mxnet(tmp_path / SYMBOL.name, shape=SHAPE)
