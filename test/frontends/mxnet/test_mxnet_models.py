"""Models that real MXNet wrote and ran. make_fixtures.py made them."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from frontends.mxnet.seeded import seeded
from tilewright.frontends.mxnet.ops import CONVERTERS

FIXTURES = Path(__file__).parent / "fixtures"


def compiled(name, batch=None):
    stored = dict(np.load(FIXTURES / f"{name}.npz"))
    inputs = {key: x for key, x in stored.items() if not key.endswith("_output")}
    shapes = {key: (batch or x.shape[0], *x.shape[1:]) for key, x in inputs.items()}
    dtypes = {key: x.dtype for key, x in inputs.items()}
    model = tw.compile(tw.from_mxnet(FIXTURES / f"{name}-symbol.json", shape=shapes, dtype=dtypes))
    return model, inputs, {key: x for key, x in stored.items() if key not in inputs}


def assert_matches(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        tolerance = 1e-3 if array.dtype == "float16" else 1e-5
        np.testing.assert_allclose(found[name], array, tolerance, tolerance, err_msg=name, strict=True)


@pytest.mark.parametrize("name", ["layers", "arithmetic", "tensors"])
def test_ops(name):
    model, inputs, expected = compiled(name)
    assert_matches(dict(zip(model.outputs, model(**inputs), strict=True)), expected)


def test_the_zoos_blocks_with_any_batch():
    model, inputs, expected = compiled("blocks", batch="batch")
    assert_matches({"logits_output": model(**inputs)}, expected)
    assert_matches({"last": model(inputs["data"][1:])}, {"last": expected["logits_output"][1:]})


def test_masked_places_of_softmax_are_exactly_zero():
    model, inputs, expected = compiled("softmax")
    found = dict(zip(model.outputs, model(**inputs), strict=True))
    assert_matches(found, expected)
    masked = np.arange(6) >= inputs["length"][:, None]
    for name in "masked_output", "masked_half_output":
        assert not found[name][masked].any()
    for name, poison in ("x", np.nan), ("half", np.inf):
        inputs[name] = np.where(masked, poison, inputs[name]).astype(inputs[name].dtype)
    np.testing.assert_array_equal(model(**inputs)[:2], [found["masked_output"], found["masked_half_output"]])


def test_masked_softmax_of_mxnet_2():
    """MXNet 1.9 lacks the op, but with a mask made from lengths it must give what softmax gives there."""
    stored = np.load(FIXTURES / "softmax.npz")
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("x", "mask")]
    for op in "masked_softmax", "masked_log_softmax":
        nodes.append({"op": op, "name": op, "attrs": {"temperature": "2.5"}, "inputs": [[0, 0], [1, 0]]})
    symbol = json.dumps({"nodes": nodes, "heads": [[2, 0], [3, 0]]})
    module = tw.from_mxnet(symbol, shape={"x": (4, 6), "mask": (4, 6)}, dtype={"x": "float16", "mask": bool})
    order, mask = [3, 0, 5, 1, 4, 2], np.arange(6) < stored["length"][:, None]
    shares, logs = tw.compile(module)(stored["half"][:, order], mask[:, order])
    expected = stored["masked_half_output"][:, order]
    assert_matches({"shares": shares, "logs": np.exp(logs)}, {"shares": expected, "logs": expected})
    assert not shares[~mask[:, order]].any()


def test_the_manual_lists_the_ops():
    listed = (Path(__file__).parents[3] / "docs" / "mxnet.md").read_text().split("## Supported ops")[1]
    assert listed.split("`")[1::2] == sorted(CONVERTERS)


@pytest.mark.models
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("zoo-*.npz")), ids=lambda path: path.stem)
def test_zoo(path):
    stored = np.load(path)
    shapes = json.loads(stored["shapes"].item())
    image = seeded("data", shapes.pop("data"))
    params = {key: seeded(key.partition(":")[2], shape) for key, shape in shapes.items()}
    found = tw.compile(tw.from_mxnet(stored["symbol"].item(), params, shape=image.shape))(image)
    expected = stored["output"]
    print(f"{path.stem}: {np.abs(found - expected).max() / np.abs(expected).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), strict=True)
