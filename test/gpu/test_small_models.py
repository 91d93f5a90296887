"""Whole models on the emulated GPU match the CPU."""

import numpy as np
import pytest

import tilewright as tw
from support import training
from support.graphs import assert_matches, random
from support.programs import module_of
from tilewright import graph
from tilewright.cli.demo import demo_network

WIDTH, HEADS = 64, 2


def on_both(module):
    return tw.compile(module, "cuda-emulated"), tw.compile(module)


def test_a_small_cnn():
    gpu, cpu = on_both(tw.from_onnx(demo_network()))
    images = random(3, 3, 32, 32)
    assert_matches(gpu(images), cpu(images))


def transformer_layer(dtype):
    seeds = iter(range(100))

    def weight(*shape):
        return graph.const((random(*shape, seed=next(seeds)) / np.sqrt(shape[0])).astype(dtype))

    def dense(x, features, depth=WIDTH):
        return x @ weight(depth, features) + weight(features)

    def norm(x):
        return graph.layer_norm(x, 1 + weight(WIDTH), weight(WIDTH))

    def layer(_, x):
        q, k, v = (
            graph.transpose(graph.reshape(dense(x, WIDTH), (2, -1, HEADS, WIDTH // HEADS)), (0, 2, 1, 3))
            for _ in range(3)
        )
        mixed = graph.softmax(q @ graph.transpose(k, (0, 1, 3, 2)) * 0.25) @ v
        x = norm(x + dense(graph.reshape(graph.transpose(mixed, (0, 2, 1, 3)), x.shape), WIDTH))
        return norm(x + dense(graph.gelu(dense(x, 4 * WIDTH)), WIDTH, 4 * WIDTH))

    return module_of(layer, x=graph.Tensor((2, "length", WIDTH), dtype))


# In float16 the two round at different places, a dozen times on the way.
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-4), pytest.param("float16", 1e-2, marks=pytest.mark.models)]
)
def test_a_transformer_layer_of_any_length(dtype, tolerance):
    gpu, cpu = on_both(transformer_layer(dtype))
    for length in 1, 7, 64, 131:
        x = random(2, length, WIDTH, dtype=dtype)
        np.testing.assert_allclose(gpu(x), cpu(x), rtol=tolerance, atol=tolerance)


def test_training_steps():
    gpu, cpu = training.trainer(target="cuda-emulated"), training.trainer()
    for _ in range(2):
        batch = training.X, training.LABELS
        assert gpu.step(*batch) == pytest.approx(cpu.step(*batch), rel=1e-4)
    for name, weight in cpu.weights.items():
        assert (weight != training.WEIGHTS[name]).all()
        assert_matches(np.from_dlpack(gpu.weights[name]), weight)
