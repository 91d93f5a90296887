"""Two programs that between them use all that a saved model can hold, and what numpy makes of them."""

import numpy as np

import tilewright as tw
from support.graphs import assert_matches
from support.programs import module_of
from tilewright import graph
from tilewright.graph import Tensor, prelude

# Stored files hold these numbers, so they come from no random generator.
WEIGHT = (np.arange(8 * 5, dtype="float32").reshape(8, 5) % 7 - 3) / 8
NUMBER = Tensor((), "float32")
TERM = graph.data_type("Term", lambda own: {"Number": [NUMBER], "Sum": [own, own]})


def rows(count):
    return (np.arange(8 * count, dtype="float32").reshape(count, 8) % 13 - 6) / 4


def of_every_kind(extern="halve"):
    """With data types, closures, an external function and an input that it writes."""
    graph.register_extern(extern, halve, override=True)
    bb, term = graph.Builder(), graph.Var("term", TERM)
    with bb.function("evaluate", [term], NUMBER) as evaluate:
        bb.emit_func_output(graph.match(term, Number=lambda v: v, Sum=lambda a, b: evaluate(a) + evaluate(b)))
    params = {
        "x": Tensor(("n", 8)),
        "ids": Tensor(("k",), "int64"),
        "terms": prelude.List(TERM),
        "scale": graph.Function([NUMBER], NUMBER),
        "log": Tensor(("room",), "int64"),
    }
    x, ids, terms, scale, log = variables = [graph.Var(*each) for each in params.items()]
    with bb.function("main", variables):
        product = bb.emit(graph.take(x @ WEIGHT, ids, 0))
        halved = graph.call_extern(extern, product, result=Tensor(("k", 5)), pure=True)
        values = prelude.map(lambda each: scale(evaluate(each)), terms)
        total = graph.sum(graph.write(log, ids, (0,)))
        bb.emit_func_output((halved - x[2, 0], values, graph.shape("2*n + k"), total))
    # By way of its text, which leaves out the paths of this machine.
    return tw.parse(str(bb.get()), "every_kind.mlir")


def halve(array):
    return array / 2


def check_every_kind(exe, counts=(3, 20_011)):
    two = graph.Data("Number", (2,))
    for count in counts:  # By default, enough for threads.
        x, ids, log = rows(count), np.array([2, -1, 0]), np.full(4, 10)
        halved, values, shape, total = exe(x, ids, [two, graph.Data("Sum", (two, two))], lambda v: v * 3, log)
        assert_matches(halved, (x @ WEIGHT)[ids] / 2 - x[2, 0])
        assert (values, shape, total, log.tolist()) == ([6, 12], (2 * count + 3,), 11, [2, -1, 0, 10])


def of_tensors():
    """With weights, threads, a loop, libm, float16 and an output whose size depends on the data."""

    def code(bb, x, ids):
        product = bb.emit(x @ WEIGHT)
        _, grown = bb.emit(graph.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * 2), (0, product)))
        picked = graph.astype(graph.astype(graph.take(grown, ids, 0), "float16"), "float64")
        return graph.tanh(product), graph.sin(picked), graph.unique(ids)

    return module_of(code, x=Tensor(("n", 8)), ids=Tensor(("k",), "int64"))


def tensor_results(x, ids):
    return (
        np.tanh(x @ WEIGHT),
        np.sin((x @ WEIGHT * 8)[ids].astype("float16").astype("float64")),
        np.unique(ids),
    )
