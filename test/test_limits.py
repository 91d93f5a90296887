"""Past a limit a model is refused, with little memory and time. At the limit it still runs."""

import re

import numpy as np
import pytest

import tilewright as tw
from frontends.onnx_models import floats, integers, program
from support.past_limits import PAST, VECTOR, attempt, branches, onnx_branches, wrapped
from support.programs import module_of
from tilewright import graph, limits


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(capped, name):
    with pytest.raises(tw.Error, match=re.escape(PAST[name][0])):
        capped.call(attempt, name, seconds=10)


def test_a_module_from_anywhere_has_its_nodes_counted(monkeypatch):
    module = module_of(lambda _, x: wrapped(x, 4, graph.exp), x=VECTOR)
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    with pytest.raises(tw.Error, match="more nodes than the limit of 3"):
        tw.compile(module)


X = np.array([1, 2], "float32")


@pytest.mark.models
@pytest.mark.parametrize(
    "make",
    [lambda: branches(limits.MAX_NESTING), lambda: tw.from_onnx(onnx_branches(limits.MAX_ONNX_NESTING))],
    ids=["builder", "ONNX"],
)
def test_branches_at_the_limit(make):
    model = tw.compile(tw.parse(str(make())))
    assert [model(c=np.array(c), x=X).tolist() for c in (True, False)] == [[-1, -2], [1, 2]]


def test_rank_and_types_at_the_limit():
    # One level goes to the tuple that a function's signature is.
    depth, x = limits.MAX_NESTING - 1, X.reshape([1] * 63 + [2])
    module = module_of(lambda _, x: wrapped(-x, depth, lambda inner: (inner,)), x=graph.Tensor(x.shape))
    result = tw.compile(tw.parse(str(module)))(x)
    np.testing.assert_array_equal(wrapped(result, depth, lambda outer: outer[0]), -x, strict=True)


def test_arithmetic_on_sizes_that_keeps_growing_is_left_for_run_time():
    steps = " ".join(f"a{k} = Add (v{k}, v0) v{k + 1} = Mul (a{k}, a{k})" for k in range(30))
    model = tw.compile(
        tw.from_onnx(program("", f"v0 = Shape (x) {steps} y = Neg (v30)", x=floats("n")).model)
    )
    expected = wrapped(np.array([2]), 30, lambda v: (v + 2) * (v + 2))
    assert model(X).tolist() == (-expected).tolist()


# Sizes that only a run knows


def onnx_model(text, **operands):
    return tw.compile(tw.from_onnx(program("", text, **operands).model))


@pytest.mark.parametrize("size", [2**32, 2**40])
def test_a_product_of_sizes_does_not_wrap_around_to_zero(size):
    """Nothing of this size is allocated: the sum reads the one element again and again."""
    model = onnx_model(
        "a = Expand (x, shape) b = Reshape (a, flat) y = ReduceSum (b)",
        x=floats(1, 1),
        shape=integers(2),
        flat=[-1],
    )
    assert model(X[:1, None], [3, 5]).tolist() == [15]
    with pytest.raises(tw.Error, match=r'node "\w+": a size would be larger than the limit of 2\*\*48'):
        model(X[:1, None], [size, size])


def test_nor_does_one_of_the_inputs_sizes():
    def code(_, x):
        return graph.sum(graph.reshape(graph.broadcast_to(x, ("n",) * 4), ("n*n*n*n",)))

    model = tw.compile(module_of(code, x=graph.Tensor(("n",))))
    assert model(X) == 3 * 8
    with pytest.raises(tw.Error, match=r"need [\d,]+ bytes, past the limit of 2\*\*48"):
        model(np.ones(2**16, "float32"))


def test_a_reshape_is_checked_in_exact_numbers_and_says_so_plainly():
    model = onnx_model("y = Reshape <allowzero = 1> (x, shape)", x=floats("n"), shape=integers(3))
    assert model(X[:0], [2**20, 0, 2**20]).shape == (2**20, 0, 2**20)
    for x, shape, message in [
        (X[:0], [2**32, 2**32, 1], "larger than the limit"),
        (X[:0], [2**40, 0, 2**40], "limit|out of memory"),
        (X, [3, 5, 1], "needs a size of (2|15) to be equal to (2|15)"),
    ]:
        with pytest.raises(tw.Error, match=message) as caught:
            model(x, shape)
        assert not re.search(r"_s\d", str(caught.value))


def test_a_size_that_doubles_in_a_loop_stops_at_the_limit():
    def code(bb, count):
        def step(state):
            doubled = bb.match_shape(state[1], ("k",)).shape[0] * 2
            return state[0] + 1, graph.shape(doubled)

        kind = graph.Tuple(graph.Tensor((), "int64"), graph.Shape((None,)))
        return graph.while_loop(lambda state: state[0] < count, step, (0, (1,)), kind)[1]

    model = tw.compile(module_of(code, count=graph.Tensor((), "int64")))
    assert model(48) == (2**48,)
    with pytest.raises(tw.Error, match=f"{2**49} can't be a size"):
        model(64)


def test_an_empty_input_has_sizes_within_the_limit_too():
    model = tw.compile(module_of(lambda _, x: graph.shape("4*n"), x=graph.Tensor(("n", 0), "int8")))
    with pytest.raises(tw.Error, match="""in axis 0 of "x" can't be a size"""):
        model(np.empty((2**62, 0), "int8"))
