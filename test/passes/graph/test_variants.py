"""One compiled model runs other kernels at small sizes than at large ones, and each gives what numpy does."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, build, random
from support.programs import module_of
from tilewright import graph, passes
from tilewright.backend.tracing import tracing
from tilewright.dialects.graph.elementwise import add, negative, relu
from tilewright.dialects.graph.variants import choose, first_rows
from tilewright.symbolic import evaluate, symbol
from tilewright.tensor_type import TensorType

N = symbol("n")


def traced(module):
    """The executable, and a function that gives the names of the kernels that a call of it runs."""
    with tracing() as tracer:
        executable = tw.compile(module, threads=2)

    def kernels(*arrays):
        return [tracer.sites[site].name for site in tracer.record(lambda: executable(*arrays))["site"]]

    return executable, kernels


@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_is_only_packed_for_many_rows(transposed):
    def code(_, x, w, bias, rest):
        y = graph.matmul(x, w, transpose_b=transposed) + bias
        return y * graph.sigmoid(y) + rest

    shapes = {"x": ("b", "s", 512), "w": (520, 512) if transposed else (512, 520), "bias": (520,)}
    types = {name: graph.Tensor(shape) for name, shape in (shapes | {"rest": ("b", "s", 520)}).items()}
    executable, kernels = traced(module_of(code, **types))
    w, bias = random(*shapes["w"]) / 16, random(520)
    for batch, length in (1, 0), (1, 1), (2, 1), (1, 3), (2, 2), (1, 5), (3, 7):
        x, rest = random(batch, length, 512), random(batch, length, 520)
        y = x @ (w.T if transposed else w) + bias
        assert_matches(executable(x, w, bias, rest), y / (1 + np.exp(-y)) + rest)
        names = kernels(x, w, bias, rest)
        assert ["pack" in name for name in names] == ([False] if batch * length <= 4 else [True, True])


def test_what_gains_nothing_has_one_kernel():
    def has_variants(rows, size, weight=None):
        types = {"x": graph.Tensor((rows, size)), "w": graph.Tensor((size, size))}
        module = module_of(lambda _, x, w: x @ (w if weight is None else weight), **types)
        return "graph.choose" in str(passes.run(module, "optimize"))

    assert has_variants("n", 512) and has_variants("n", 512, random(512, 512))
    assert not (has_variants(9, 512) or has_variants("n", 64) or has_variants("n", 64, random(64, 64)))


def test_one_row_has_its_own_kernel_for_a_weight_and_both_keep_what_was_fused():
    w, bias = random(512, 528) / 16, random(528)

    def code(_, x, rest):
        return graph.relu(x[:, 8:] @ w + bias) + graph.tanh(rest)

    executable, kernels = traced(module_of(code, x=graph.Tensor(("n", 520)), rest=graph.Tensor(("n", 528))))
    names = {}
    for rows in 0, 1, 2, 9:
        x, rest = random(rows, 520), random(rows, 528)
        assert_matches(executable(x, rest), np.maximum(x[:, 8:] @ w + bias, 0) + np.tanh(rest))
        (names[rows],) = kernels(x, rest)
    assert names[1] != names[2] == names[9]


def test_sides_that_are_inputs_or_are_needed_elsewhere():
    def function(x, y):
        shared = add(x, y)
        inner = choose(first_rows(shared, 2), y, size=N, most=2)
        known = choose(x, y, size=7, most=2)
        return choose(inner, negative(shared), size=N, most=4), shared, relu(known)

    module = build(function, *[TensorType((N, 3), "float32")] * 2)
    executable = tw.compile(tw.parse(str(module)))
    for n in range(7):
        x, y = random(n, 3), random(n, 3, seed=1)
        wanted = x + y if n <= 2 else y if n <= 4 else -(x + y), x + y, np.maximum(y, 0)
        for found, each in zip(executable(x, y), wanted, strict=True):
            assert_matches(found, each)
    lowered = passes.run(module, "lower-graph")
    assert str(tw.parse(str(lowered))) == str(lowered)


def test_a_variant_by_a_size_from_data():
    def code(bb, x, w, count):
        turned = graph.transpose(w, (1, 0)) * 2
        bb.match_shape(graph.tensor_to_shape(count), ("count",))
        return graph.sum(x[:"count"] @ turned, axis=0)

    types = {"x": graph.Tensor((9, 512)), "w": graph.Tensor((512, 512)), "count": graph.Tensor((), "int64")}
    module = module_of(code, **types)
    assert "graph.choose" in str(passes.run(module, "optimize"))
    executable, x, w = tw.compile(module), random(9, 512), random(512, 512) / 32
    for count in 2, 9:
        assert_matches(executable(x, w, count), (x[:count] @ w.T * 2).sum(0))


def test_sides_of_other_shapes_are_refused():
    with pytest.raises(tw.Error, match="can't choose between"):
        build(lambda x: choose(first_rows(x, 2), x, size=N, most=3), TensorType((N, 3), "float32"))


@pytest.mark.parametrize("form", ["weight", "input", "transposed"])
@pytest.mark.parametrize("rows", [N // 320, N - 200], ids=str)
def test_rows_that_are_far_fewer_than_their_symbol(rows, form):
    weight = random(512, 512) / 16

    def code(_, x, w):
        return graph.matmul(x[:rows], weight if form == "weight" else w, transpose_b=form == "transposed")

    executable = tw.compile(module_of(code, x=graph.Tensor((N, 512)), w=graph.Tensor((512, 512))))
    for n in 201, 320, 700:
        x = random(n, 512)
        expected = x[: evaluate(rows, {"n": n})] @ (weight.T if form == "transposed" else weight)
        assert_matches(executable(x, weight), expected)
