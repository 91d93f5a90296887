"""A small built model with batch norm and dropout, and data for it."""

import numpy as np

import tilewright as tw
from tilewright import graph
from tilewright.training import Adam


def wave(*shape):
    """Not random, since a checked-in checkpoint depends on it."""
    return np.sin(np.arange(np.prod(shape)) ** 2 + len(shape)).reshape(shape).astype("float32")


WEIGHTS = {"w": wave(4, 3), "scale": wave(3), "bias": wave(3), "mean": wave(3), "variance": wave(3) + 2}
X, LABELS = wave(20, 4), np.arange(20) % 3


def model(batch="n"):
    x = graph.Var("x", graph.Tensor((batch, 4)))
    w, *vectors = weights = [graph.Var(name, graph.Tensor(each.shape)) for name, each in WEIGHTS.items()]
    bb = graph.Builder()
    with bb.function("main", [x, *weights]):
        bb.emit_func_output(graph.batch_norm(graph.dropout(x, 0.25) @ w, *vectors))
    return bb.get()


def trainer(optimizer=None, loss="cross_entropy", batch="n", **options):
    return tw.Trainer(model(batch), loss, optimizer or Adam(0.05), **{"weights": WEIGHTS, **options})


def snapshot(of):
    return {name: array.tobytes() for name, array in {**of.weights, **of.state}.items()}
