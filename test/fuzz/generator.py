"""A random valid graph from a seed: steps and layers, some of them inside branches and loops."""

import numpy as np
from onnx import helper

from frontends.onnx_models import declare
from fuzz.drafts import Draft, least, need
from fuzz.layers import LAYERS
from fuzz.steps import STEPS
from tilewright.tensor_type import HALVES


def generate(seed):
    g = Draft(seed)
    # Compiling takes nearly all the time and a fault needs few ops, so most graphs have few kernels.
    _extend(g, 8 if g.chance(0.03) else g.one_of(1, 2, 2, 2, 2, 3, 3, 4))
    return g.finish()


def _extend(g, count, accept=lambda value: True):
    taken = []
    for _ in range(30 * count):
        is_frugal = count < 8 and (g.depth or not STEPS.keys() >= set(taken)) and g.chance(0.8)
        table = STEPS if is_frugal else _ALL
        (step,) = g.rng.choices(list(table), list(table.values()))
        taken += [step] * g.attempt(step, accept)
        if len(taken) == count:
            return
    need(not g.depth)


def _subgraph(g, parameters, x, accept, finish=lambda y: [y]):
    """Steps from x, which may use any outer value. `finish` gives the outputs from the last result."""
    need(g.depth < 2 and x.dtype not in HALVES)  # The oracle runs it whole, and would round at other places.
    outer = g.nodes, g.pool, g.results
    g.nodes, g.results = [], [y for y in g.results if y.dtype not in HALVES]
    g.pool = [*(y for y in g.pool if y.dtype not in HALVES), *parameters[2:], x]
    g.depth += 1
    try:
        _extend(g, g.one_of(1, 1, 1, 2), lambda y: y.dtype == x.dtype and accept(y))
        outputs = [g.op("Identity", y) for y in finish(g.pool[-1])]
        declared = (
            [declare(y.name, [None] * y.rank, y.dtype) for y in side] for side in (parameters, outputs)
        )
        return helper.make_graph(g.nodes, "body", *declared)
    finally:
        g.nodes, g.pool, g.results = outer
        g.depth -= 1


def _per_feed(g, *numbers):
    return g.fed([np.asarray(numbers[k % len(numbers)]) for k in range(len(g.traces))])


def _counters(g):
    """A loop's first two parameters."""
    return [g.named([np.asarray(first)] * len(g.traces)) for first in (0, True)]


def branch(g):
    x = g.pick()
    keeps_shape = g.chance(0.7)
    sides = {
        side: _subgraph(g, [], x, lambda y: y.shape == x.shape if keeps_shape else y.rank == x.rank)
        for side in ("then_branch", "else_branch")
    }
    if x.rank and g.chance(0.3):
        return g.op("If", g.op("Less", g.op("Size", x), 40), **sides)
    return g.op("If", _per_feed(g, True, False), **sides)


def loop(g):
    x, stacks = g.pick(range(5)), g.chance(0.4)
    turn, going = _counters(g)
    carried, stops_early = g.named(x.arrays), g.chance(0.3)

    def finish(y):
        return [g.op("Less", turn, 1) if stops_early else going, y, *[y] * stacks]

    body = _subgraph(g, [turn, going, carried], carried, lambda y: y.shape == x.shape, finish)
    # After no turn at all, the shape of what would have been stacked is anyone's guess.
    turns = g.one_of(g.constant(2), _per_feed(g, 3, int(stacks), 1, 2))
    return g.op("Loop", turns, g.constant(True, "bool"), x, body=body, results=1 + stacks)


def recurrence(g):
    """Two values change places in each turn, and a matrix stays as it is."""
    x = g.pick(range(2, 4), floats=True)
    w, other = g.weight([x.shape[-1]] * 2, x.dtype, x.shape[-1]), g.data(x.shape, x.dtype)
    turn, going = _counters(g)
    a, b = g.named(x.arrays), g.named(other.arrays)

    def finish(y):
        return [going, g.one_of(a, b, b), g.op("Tanh", g.op("MatMul", y, w))]

    body = _subgraph(g, [turn, going, a, b], a, lambda y: y.shape == x.shape, finish)
    return g.op("Loop", _per_feed(g, 3, 0, 1, 2), g.constant(True, "bool"), x, other, body=body, results=2)


def scan(g):
    x = g.pick(range(1, 5))
    need(x.dtype != "bool" and all(map(least, x.shape)))
    first = g.data(x.shape[1:], x.dtype)
    state, row = g.named(first.arrays), g.named([np.asarray(array[0]) for array in x.arrays])

    def finish(y):
        return [g.op("Add", y, row), y]

    body = _subgraph(g, [state, row], state, lambda y: y.shape == first.shape, finish)
    backwards = [g.one_of(0, 1)]
    return g.op("Scan", first, x, body=body, num_scan_inputs=1, scan_input_directions=backwards, results=2)


_ALL = STEPS | LAYERS | {branch: 2, loop: 2, recurrence: 1, scan: 1}
