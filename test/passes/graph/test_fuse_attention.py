"""Fused attention gives what numpy does, and holds no tensor of queries by keys."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from support import oracles
from support.graphs import random
from support.programs import module_of
from tilewright import graph, passes, tuning
from tilewright.symbolic import evaluate

# More keys than any CPU's cache holds the scores of.
LONG = 20011


def tensor(*shape, dtype="float32"):
    return graph.Tensor(shape, dtype)


def scores_of(q, k):
    return q @ graph.transpose(k, (0, 1, 3, 2))


def is_fused(module):
    return "attention_values" in str(passes.run(module, "optimize"))


def kernels_at(module, **sizes):
    """The names of those that run."""
    return " ".join(task.name for task in tuning.extract_tasks(module, dims=sizes))


def largest_tensor(module, **sizes):
    tasks = tuning.extract_tasks(module, dims=sizes)
    return max(evaluate(each.type.size, task.sizes[0]) for task in tasks for each in task.args_info)


def qkv(queries, keys, heads=3, shared=3, depth=20, dtype="float32"):
    shapes = (2, heads, queries, 8), (2, shared, keys, 8), (2, shared, keys, depth)
    return [random(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def types(queries="n", keys="t", heads=3, shared=3, depth=20, dtype="float32"):
    shapes = (2, heads, queries, 8), (2, shared, keys, 8), (2, shared, keys, depth)
    return {name: tensor(*shape, dtype=dtype) for name, shape in zip("qkv", shapes, strict=True)}


def expected(q, k, v, change=lambda scores: scores):
    with np.errstate(invalid="ignore"):
        return oracles.softmax(change(q @ k.swapaxes(2, 3)), 3) @ v


def test_a_padding_mask_at_every_length():
    def code(_, q, k, v, mask):
        return graph.softmax(scores_of(q, k) / 3 + mask) @ v

    module = module_of(code, **types(), mask=tensor(2, 1, 1, "t"))
    assert is_fused(module)
    executable = tw.compile(module, threads=2)
    for queries, keys in (1, 1), (33, 7), (64, 300), (0, 5), (5, 1100), (2, LONG), (19, LONG):
        arrays, mask = qkv(queries, keys), random(2, 1, 1, keys)
        mask[0, ..., 1::2] = -np.inf
        wanted = expected(*arrays, lambda scores, mask=mask: scores / 3 + mask)
        np.testing.assert_allclose(executable(*arrays, mask), wanted, atol=2e-5)
    assert not executable(*qkv(4, 0), random(2, 1, 1, 0)).any()


@pytest.mark.parametrize(
    "spelling",
    [
        lambda rows, columns: columns <= rows,
        lambda rows, columns: graph.transpose((columns >= rows)[None], (0, 2, 1)),
    ],
    ids=["plain", "through views"],
)
def test_causal_grouped_attention_needs_only_linear_memory(spelling):
    def repeated(x, length, depth):
        spread = graph.broadcast_to(graph.reshape(x, (2, 2, 1, length, depth)), (2, 2, 3, length, depth))
        return graph.reshape(spread, (2, 6, length, depth))

    def code(_, q, k, v):
        n = q.shape[2]
        sees = spelling(graph.reshape(graph.arange(n), (n, 1)), graph.arange(n))
        for _ in range(2):  # The layers share the mask.
            scores = scores_of(q, repeated(k, n, 8) * 0.5)
            q = graph.softmax(graph.where(sees, scores, -np.inf)) @ repeated(v, n, 8)
        return q

    module = module_of(code, **types("n", "n", heads=6, shared=2, depth=8))
    assert largest_tensor(module, n=1 << 16) == 2 * 6 * 8 << 16
    assert "group = 3" in str(passes.run(module, "optimize"))
    q, k, v = qkv(45, 45, heads=6, shared=2, depth=8)
    wanted = q
    for _ in range(2):
        wanted = expected(
            wanted, k.repeat(3, 1) / 2, v.repeat(3, 1), lambda s: np.where(np.tri(45), s, -np.inf)
        )
    np.testing.assert_allclose(tw.compile(module)(q, k, v), wanted, atol=2e-5)


@pytest.mark.parametrize(("guarded", "dtype"), [(False, "float32"), (True, "float64")])
def test_a_full_mask_a_cap_and_rows_that_are_not_numbers(guarded, dtype):
    def code(_, q, k, v, bias):
        weights = graph.softmax(graph.tanh(scores_of(q, k) * 0.1) * 10 + bias)
        return (graph.where(graph.isnan(weights), 0, weights) if guarded else weights) @ v

    module = module_of(
        code, **types(37, 21, shared=1, depth=70, dtype=dtype), bias=tensor(37, 21, dtype=dtype)
    )
    assert is_fused(module)
    arrays, bias = qkv(37, 21, shared=1, depth=70, dtype=dtype), random(37, 21, dtype=dtype)
    bias[3], bias[5, 0], bias[6, 20], bias[7, 2] = -np.inf, np.nan, np.nan, np.inf
    wanted = expected(*arrays, lambda scores: np.tanh(scores * 0.1) * 10 + bias)
    assert np.isnan(wanted[:, :, [3, 5, 6, 7]]).all()
    found = tw.compile(module)(*arrays, bias)
    np.testing.assert_allclose(found, np.nan_to_num(wanted) if guarded else wanted, atol=2e-5)


@pytest.mark.parametrize("guarded", [False, True])
def test_the_online_softmax_wherever_the_top_score_is(guarded):
    def code(_, q, k, v, bias):
        weights = graph.softmax(scores_of(q, k) + bias)
        return (graph.where(graph.isnan(weights), 0, weights) if guarded else weights) @ v

    module = module_of(code, **types(13, LONG, shared=1), bias=tensor(13, LONG))
    assert "attention_online" in (text := str(passes.run(module, "optimize"))) and "choose" not in text
    arrays, bias = qkv(13, LONG, shared=1), np.zeros((13, LONG), "float32")
    bias[0], bias[1] = np.linspace(-200, 0, LONG), np.linspace(0, -200, LONG)
    bias[2, :-1] = bias[3, 1:] = bias[4, 3:-3] = bias[5] = -np.inf
    bias[6], bias[7, :9000], bias[8, 9000] = np.finfo("float32").min, np.finfo("float32").min, 1e30
    bias[9, 0], bias[10, -1], bias[11, 9000] = np.nan, np.nan, np.inf
    wanted = expected(*arrays, lambda scores: scores + bias)
    assert np.isnan(wanted[0, 0, :, 0]).nonzero()[0].tolist() == [5, 9, 10, 11]
    found = tw.compile(module)(*arrays, bias)
    np.testing.assert_allclose(found, np.nan_to_num(wanted) if guarded else wanted, atol=2e-5)


def test_a_tile_of_the_online_softmax_needs_the_same_memory_at_any_length():
    module = module_of(lambda _, q, k, v: graph.softmax(scores_of(q, k)) @ v, **types("n", "n"))
    assert "chunk" not in kernels_at(module, n=512)
    tasks = tuning.extract_tasks(module, "cpu:haswell", dims={"n": LONG})
    (task,) = (task for task in tasks if "attention" in task.name)
    pipeline = "default-schedule,bufferize-kernels,remap-loops,flatten-buffers"
    text = str(passes.run(task.mod, pipeline, target="cpu:haswell"))
    assert "memref.alloca" in text and "memref.alloc(" not in text


@pytest.mark.models
def test_the_online_softmax_can_be_tuned(tmp_path):
    module = module_of(lambda _, q, k, v: graph.softmax(scores_of(q, k)) @ v, **types(32, LONG))
    options = {"threads": 1, "database": tmp_path / "tuning.db"}
    result = tw.tune(module, seconds=600, strategy=tuning.ReplayTrace(4, 4), seed=0, show=False, **options)
    (online,) = (each for each in result.tasks if "online" in each.task.name)
    assert online.trials - online.failures > 1
    arrays = qkv(32, LONG)
    np.testing.assert_allclose(tw.compile(module, **options)(*arrays), expected(*arrays), atol=2e-5)


def test_causal_grouped_attention_over_a_written_cache():
    def code(bb, q, new, cache, start):
        bb.match_shape(graph.tensor_to_shape(start), ("start",))
        filled = graph.write(cache, new, (0, 0, "start", 0))
        k, v = (filled[part, :, None, :"start + n"] for part in (0, 1))
        sees = graph.arange(bb.emit(k).shape[2]) <= (graph.arange("n") + start)[:, None]
        return graph.softmax(graph.where(sees, scores_of(q, k), -np.inf)) @ v

    shapes = {"q": (2, 3, "n", 8), "new": (2, 2, "n", 8), "cache": (2, 2, "capacity", 8)}
    module = module_of(
        code, **{k: tensor(*shape) for k, shape in shapes.items()}, start=tensor(dtype="int64")
    )
    assert "attention" not in kernels_at(module, n=1, start=9, capacity=64)
    assert largest_tensor(module, n=1 << 14, start=1, capacity=1 << 15) == 2 * 2 * 8 << 15
    executable, cache = tw.compile(module), random(2, 2, LONG, 8)
    for start, count in (0, 37), (37, 1), (38, 4), (LONG - 35, 34), (LONG - 1, 1):
        q, new = random(2, 3, count, 8), random(2, 2, count, 8)
        found, sees = executable(q, new, cache, start), np.tri(count, start + count, start)
        wanted = expected(q, *cache[:, :, None, : start + count], lambda s, m=sees: np.where(m, s, -np.inf))
        np.testing.assert_allclose(found, wanted, atol=2e-5)


def test_what_is_not_attention_alone_stays_as_it_is():
    def with_weights(_, q, k, v):
        return (weights := graph.softmax(scores_of(q, k))) @ v, weights

    def plain(_, q, k, v):
        return graph.softmax(scores_of(q, k)) @ v

    assert is_fused(module_of(plain, **types()))
    assert not is_fused(module_of(plain, **types(queries=1)))
    assert not is_fused(module_of(with_weights, **types()))
    assert not is_fused(module_of(lambda _, q, k, v: graph.softmax(scores_of(q, k), axis=2) @ v, **types()))


def test_onnx_causal_attention_needs_only_linear_memory():
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 2, "n", 8]) for name in "qkvy"]
    node = helper.make_node("Attention", list("qkv"), ["y"], is_causal=1)
    body = helper.make_graph([node], "causal", values[:3], values[3:])
    module = tw.from_onnx(helper.make_model(body, opset_imports=[helper.make_opsetid("", 23)]))
    assert largest_tensor(module, n=1 << 16) == 2 * 8 << 16
