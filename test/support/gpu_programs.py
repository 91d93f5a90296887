"""Small programs that between them use all of the GPU runtime, and what numpy makes of them."""

import numpy as np

import tilewright as tw
from support.deployed import WEIGHT, rows
from support.programs import module_of
from tilewright import graph
from tilewright.graph import Tensor

TRANSPOSES = [(False, False), (False, True), (True, False), (True, True)]


def lookup():
    """With weights, an index check, an intermediate tensor and symbolic sizes."""

    def code(bb, x, ids):
        picked = bb.emit(graph.take(x @ WEIGHT, ids, 0))
        return picked * 2, graph.sum(picked, 1)

    module = module_of(code, x=Tensor(("n", 8)), ids=Tensor(("k",), "int64"))
    return tw.parse(str(module), "lookup.mlir")  # This leaves out the paths of this machine.


def lookup_results(x, ids):
    picked = (x @ WEIGHT)[ids]
    return picked * 2, picked.sum(1)


def scale():
    return module_of(lambda bb, x: x * 2 + 1, x=Tensor(("n", 8)))


def step():
    """A kernel overwrites `w`, and a copy goes into the middle of `log`."""

    def code(bb, w, log, x, ids):
        picked = bb.emit(graph.take(x, ids, 0))
        total = bb.emit(graph.sum(picked, 0))
        bb.emit(graph.write(w, w - total * 0.5, (0,)))
        bb.emit(graph.write(log, picked, (1, 3)))
        return total + 1

    return module_of(code, w=Tensor((8,)), log=Tensor((4, 12)), x=Tensor((5, 8)), ids=Tensor(("k",), "int32"))


def step_inputs():
    return np.ones(8, "float32"), np.zeros((4, 12), "float32"), rows(5), np.array([4, -2], "int32")


def step_results():
    """The result, and then `w` and `log`."""
    w, log, x, ids = step_inputs()
    log[1:3, 3:11] = x[ids]
    return x[ids].sum(0) + 1, w - x[ids].sum(0) * 0.5, log


def doubling():
    """A loop that data ends, and a result whose size depends on data."""

    def code(bb, x):
        count, grown = bb.emit(
            graph.while_loop(lambda s: graph.max(s[1]) < 100, lambda s: (s[0] + 1, s[1] * 2), (0, x))
        )
        return count, grown, graph.nonzero(grown > 50)

    return module_of(code, x=Tensor(("n",)))


def doubling_results(x):
    count = 0
    while x.max() < 100:
        count, x = count + 1, x * 2
    return np.array(count), x, np.stack(np.nonzero(x > 50))


def products(dtype):
    """Each layout, of a batch by a batch; then a batch by one matrix, and one matrix by a batch."""

    def code(bb, a, at, b, bt, left, right):
        turned = [graph.transpose(each, (0, 2, 1)) for each in (at, bt)]
        batched = [(turned[0] if i else a) @ (turned[1] if j else b) for i, j in TRANSPOSES]
        return *batched, a @ right, left @ b

    shapes = {
        "a": (2, "m", 5),
        "at": (2, 5, "m"),
        "b": (2, 5, 7),
        "bt": (2, 7, 5),
        "left": ("m", 5),
        "right": (5, 7),
    }
    return module_of(code, **{name: Tensor(shape, dtype) for name, shape in shapes.items()})


def product_case(dtype, m=3):
    """Inputs, and results that every type holds exactly."""
    random = np.random.default_rng(0)
    shapes = (2, m, 5), (2, 5, m), (2, 5, 7), (2, 7, 5), (m, 5), (5, 7)
    a, at, b, bt, left, right = inputs = [random.integers(-3, 4, shape) for shape in shapes]
    batched = [(at.mT if i else a) @ (bt.mT if j else b) for i, j in TRANSPOSES]
    return [[each.astype(dtype) for each in group] for group in (inputs, [*batched, a @ right, left @ b])]


def assert_all_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        one = np.asarray(one)
        assert one.dtype == other.dtype
        np.testing.assert_allclose(one.astype("float64"), other.astype("float64"), rtol=1e-6, atol=1e-6)
