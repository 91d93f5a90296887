"""The pieces that all importers share, against numpy."""

import numpy as np
import pytest

from support.graphs import check, random
from tilewright.frontends import arrays, control, recurrent, resampling
from tilewright.frontends.einsum import einsum
from tilewright.frontends.transposed_conv import conv_transpose
from tilewright.frontends.values import from_ir


def on_values(function):
    def build(*operands):
        results = function(*map(from_ir, operands))
        return tuple(x.mlir for x in results) if isinstance(results, list) else results.mlir

    return build


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(2, 1, 3, 5), (4, 5, 2)]),
        ("iji,jk,k->ki", [(3, 5, 3), (5, 2), (2,)]),
        ("a,b", [(5,), (3,)]),
        ("ij,ij->", [(5, 3), (1, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [random(*shape) for shape in shapes]
    function = on_values(lambda *xs: einsum(equation, xs))
    check(function, lambda *xs: np.einsum(equation, *xs), *operands, symbolic=[5])


def test_padding_modes():
    modes = ["edge", "reflect", "symmetric", "wrap"]
    function = on_values(lambda x: [arrays.padded(x, [0, 7], [0, 12], mode) for mode in modes])
    check(
        function, lambda x: tuple(np.pad(x, [(0, 0), (7, 12)], m) for m in modes), random(2, 5), symbolic=[5]
    )


def test_conv_transpose():
    def oracle(x, w):
        full = np.zeros((1, 6, 4 * 3 + 5 + 1), "float32")
        for c, at, k in np.ndindex(4, 5, 3):
            full[0, c // 2 * 3 : c // 2 * 3 + 3, at * 3 + k * 2] += x[0, c, at] * w[c, :, k]
        return full[..., 2:]

    geometry = {"strides": [3], "dilations": [2], "before": [2], "after": [-1], "groups": 2}
    function = on_values(lambda x, w: conv_transpose(x, w, **geometry))
    check(function, oracle, random(1, 4, 5), random(4, 3, 3), symbolic=[5])


def test_linear_resize():
    def function(x):
        return resampling.resized(x, {0: resampling.source_places(9, x.shape[0], "align_corners")}, "linear")

    def oracle(x):
        return np.interp(np.linspace(0, 4, 9), np.arange(5), x).astype("float32")

    check(on_values(function), oracle, random(5), symbolic=[5])


@pytest.mark.parametrize("steps", [0, 5])
def test_a_recurrence_backward_over_rows_of_different_lengths(steps):
    def function(x, start, lengths):
        outputs, last = recurrent.recur(lambda x, state: [state[0] * 2 + x], x, [start], True, lengths)
        return [outputs, *last]

    def oracle(x, state, lengths):
        outputs = np.zeros_like(x)
        for time in reversed(range(steps)):
            live = (time < lengths)[:, None]
            state = np.where(live, state * 2 + x[time], state)
            outputs[time] = state * live
        return outputs, state

    check(on_values(function), oracle, random(steps, 2, 3), random(2, 3), np.array([5, 2]), symbolic=[steps])


def test_a_loop_whose_state_grows_in_a_branch():
    def step(turn, state):
        return control.branch(turn < 2, lambda: [arrays.concatenate(state * 2, 0)], lambda: [-state[0]])

    check(on_values(lambda x: control.loop(step, [x], 3)[0]), lambda x: -np.tile(x, 4), random(3))
