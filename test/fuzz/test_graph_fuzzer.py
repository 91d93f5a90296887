"""Random graphs give the right numbers, and the fuzzer would notice if they didn't."""

import contextlib
import json
import re

import pytest

import tilewright as tw
from fuzz import planted
from fuzz.__main__ import main
from fuzz.builds import Build
from fuzz.checker import Checker
from fuzz.drafts import Draft
from fuzz.generator import generate
from fuzz.shrinking import shrink
from tilewright import passes

CRASH = "crash: died (Segmentation fault)"
RAGGED = 19, 35  # A symbol's size in each feed.
MADE_BY_REWRITES = {
    *("matmul_packed", "conv_packed", "conv_padded", "conv_depthwise", "conv_winograd", "winograd_input"),
    *("attention_scores", "attention_online", "choose", "layer_norm", "log_softmax", "gelu", "gelu_tanh"),
}


def test_random_graphs(tmp_path, capsys):
    log = tmp_path / "log"
    log.write_text('{"seed": 2, "failure": null}\n')
    assert main(["--count", "20", "--log", str(log)]) == 0, capsys.readouterr().out
    assert [json.loads(line)["seed"] for line in log.read_text().splitlines()] == [2, 0, 1, *range(3, 20)]


@pytest.mark.models
def test_many_random_graphs(capsys):
    assert main(["--first", "20", "--count", "200"]) == 0, capsys.readouterr().out


@pytest.mark.models
def test_the_graphs_reach_what_the_optimiser_rewrites():
    def ops_in(module):
        return set(re.findall(r"graph\.(\w+)", str(module)))

    missing = set(MADE_BY_REWRITES)
    for seed in range(1000):
        module = tw.from_onnx(generate(seed).model())
        with passes.PassContext(disabled=["fold-constants"]):
            missing -= ops_in(passes.run(module, "optimize")) - ops_in(module)
        if not missing:
            break
    assert not missing


@pytest.fixture(scope="module")
def checker():
    with contextlib.closing(Checker()) as checker:
        yield checker


def case_of(code, *shape):
    g = Draft(0)
    g.traces = g.traces[:2]
    g.pool.append(code(g, g.data(shape, "float32")))
    return g.finish()


def test_a_seed_gives_the_same_graph_in_any_process(checker):
    for seed in range(10):
        assert checker.generate(seed).model() == generate(seed).model()


def test_a_wrong_rewrite_is_found_and_shrunk(checker):
    def code(g, x):
        y = g.op("Sub", g.constant(0, "float32"), g.op("Tanh", g.op("Transpose", x)))
        return g.op("ReduceSum", g.op("Mul", y, g.op("Exp", y)), [0])

    case = case_of(code, 13, 7)
    assert checker.failure(case, [Build()]) is None
    small, failure = shrink(checker, case, checker.failure(case, [planted.DropsNegation()]))
    assert failure.kind == "wrong result"
    assert [node.op_type for node in small.nodes] == ["Sub"]
    assert [[x.shape for x in feed.values()] for feed in small.feeds] == [[(1, 1)]]


def test_a_read_past_an_input_is_caught(checker):
    case = case_of(lambda g, x: g.op("Neg", x), RAGGED)
    assert checker.failure(case, [Build()]) is None
    failure = checker.failure(case, [planted.ReadsPastTails()])
    assert failure.kind == CRASH
    assert "guards after buffers" in failure.details


def test_a_write_past_an_intermediate_tensor_is_caught(checker):
    """In the arena it would land in the tensor's padding."""

    def code(g, x):
        y = g.op("Abs", x)
        return g.op("Add", g.op("ReduceMax", y), g.op("ReduceSum", y))

    case = case_of(code, RAGGED)
    failure = checker.failure(case, [planted.WritesPastTails()])
    assert failure.kind == CRASH
    assert failure.details.endswith("intermediates apart")
    assert checker.failure(case, [Build()]) is None
