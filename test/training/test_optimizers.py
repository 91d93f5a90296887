"""Optimizers and losses on their own, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw
from support.graphs import assert_matches, random
from tilewright import graph
from tilewright.training import SGD, Adam, AdamW, Optimizer

PAIRS = [
    (SGD(0.1), lambda p: torch.optim.SGD(p, 0.1)),
    (SGD(0.1, 0.9, weight_decay=0.1), lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1)),
    (SGD(0.1, 0.9, nesterov=True), lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True)),
    (Adam(0.1, (0.8, 0.9), 1e-2, 0.1), lambda p: torch.optim.Adam(p, 0.1, (0.8, 0.9), 1e-2, 0.1)),
    (AdamW(0.1), lambda p: torch.optim.AdamW(p, 0.1)),
]


@pytest.mark.parametrize(("ours", "make"), PAIRS, ids=lambda each: type(each).__name__)
def test_an_optimizer_is_a_function_with_explicit_state(ours, make):
    types, weight = {"w": graph.Tensor((3, 5), "float64")}, random(3, 5, dtype="float64")
    update = tw.compile(ours.function(types))
    values = {name: np.zeros(each.shape, each.dtype) for name, each in ours.state_types(types).items()}
    values["w"], theirs = weight, make([parameter := torch.tensor(weight)])
    for step in range(4):
        parameter.grad = torch.tensor(gradient := random(3, 5, dtype="float64", seed=step + 1))
        theirs.step()
        given = values | {"w/gradient": gradient, "learning_rate": 0.1}
        values = dict(zip(update.outputs, update(**given), strict=True))
        assert_matches(values["w"], parameter.numpy())
    assert values["steps"] == 4


class Careless(Optimizer):
    def update(self, weight, gradient, slots, rate, step):
        return [graph.sum(weight)]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: SGD(-1), "learning_rate must be a number that is at least 0, not -1"),
        (lambda: SGD(float("nan")), "learning_rate must be"),
        (lambda: SGD(nesterov=True), "needs a momentum"),
        (lambda: Adam(betas=(0.9, 1)), "a beta must be .* below 1"),
        (lambda: SGD().function({"w": graph.Tensor((2,), "int64")}), 'only a tensor of floats .* "w"'),
        (lambda: Careless().function({"w": graph.Tensor((2,))}), r'makes "w" float32\(\), not float32\(2\)'),
    ],
)
def test_refusals(make, problem):
    with pytest.raises(tw.Error, match=problem):
        make()


def scored(loss):
    bb, x = graph.Builder(), graph.Var("x", graph.Tensor(("n", 2, 5)))
    with bb.function("main", [x]):
        bb.emit_func_output(x)
    return tw.compile(tw.passes.run(bb.get(), f"append-loss{{{loss}}}"))


@pytest.mark.parametrize(("loss", "theirs"), [("mse", functional.mse_loss), ("l1", functional.l1_loss)])
def test_distances(loss, theirs):
    x, target = random(3, 2, 5), random(3, 2, 5, seed=1)
    assert_matches(scored(loss)(x, target=target), theirs(torch.tensor(x), torch.tensor(target)))


def test_cross_entropy():
    loss, x, labels = scored("cross_entropy"), 100 * random(3, 2, 5), np.array([[0, 4], [-100, 2], [1, 1]])
    x[0, 0, 1] = -np.inf
    assert_matches(loss(x, labels), functional.cross_entropy(torch.tensor(x).mT, torch.tensor(labels)))
    assert loss(x, np.full((3, 2), -1)) == 0
    with pytest.raises(tw.Error, match=r"cross_entropy.*index 5 is out of range"):
        loss(x, labels + 1)


@pytest.mark.parametrize(
    ("slots", "weights", "name"),
    [
        (["gradient"], ["w"], "w/gradient"),
        ([], ["w", "w/gradient"], "w/gradient"),
        (["a", "a"], ["w"], "w/a"),
    ],
)
def test_no_value_of_an_update_takes_anothers_name(slots, weights, name):
    optimizer = type("Own", (SGD,), {"slots": slots})()
    with pytest.raises(tw.Error, match=f'two values named "{name}"'):
        optimizer.function(dict.fromkeys(weights, graph.Tensor((2,))))
