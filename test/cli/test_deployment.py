"""`tilewright compile` and `tilewright profile`, and the other commands on a compiled model."""

import functools
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from tilewright.backend import roofline
from tilewright.cli import commands
from tilewright.cli.main import main

IR = """
func.func @main(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]> {
  %y = "graph.negative"(%x) : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]>
  return %y : tensor<?xf32, ["n"]>
}
"""


@pytest.fixture
def tilewright(invoke, monkeypatch):
    for budget in "_RUN_SECONDS", "_WARM_UP_SECONDS", "_BENCH_SECONDS", "_PROFILE_SECONDS":
        monkeypatch.setattr(commands, budget, 0)
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"], name="add"),
        helper.make_node("Relu", ["sum"], ["y"], name="clip"),
    ]
    a, b, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 3]) for name in "aby")
    graph = helper.make_graph(nodes, "test", [a, b], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "add.onnx")
    Path("neg.mlir").write_text(IR)
    np.save("a.npy", np.array([[1, -2, 3]], np.float32))
    return functools.partial(invoke, main)


def test_a_compiled_model_runs_at_any_size(tilewright):
    outcome = tilewright("compile", "add.onnx", "-o", "add.tw", "--threads", "3")
    assert (outcome.status, outcome.err) == (0, "")
    assert "input    a: float32(batch, 3)" in outcome.out
    outcome = tilewright("run", "add.tw", "--input", "a=a.npy", "--input", "b=a.npy", "-o", "y.npy")
    assert "with 3 threads" in outcome.out
    assert np.load("y.npy").tolist() == [[2, 0, 6]]
    Path("add.tw").rename("any name")
    outcome = tilewright("bench", "any name", "--dim", "batch=5", "--threads", "1")
    assert re.search(r"a: float32\(5, 3\).*with 1 thread\n.*spread", outcome.out, re.S)


def test_dim_fixes_a_size(tilewright):
    tilewright("compile", "add.onnx", "-o", "add.tw", "--dim", "batch=2")
    assert str(tw.load("add.tw").inputs["a"]) == "float32(2, 3)"


def test_refusals(tilewright):
    tilewright("compile", "neg.mlir", "-o", "neg.tw")
    Path("short.tw").write_bytes(Path("neg.tw").read_bytes()[:-1])
    Path("empty.tw").touch()
    for command, message in {
        "compile add.onnx": "required: -o",
        "compile add.onnx -o out.onnx": "name a .tw file for tw.load, or a .so file",
        "compile add.onnx -o absent/add.tw": "there is no folder absent",
        "compile neg.mlir -o out.tw --dim n=2": "--dim can't fix the sizes of",
        "compile neg.tw -o out.so --dim n=2": "already compiled, so --dim can't change it",
        "compile neg.tw -o out.so --threads 0": "threads must be a whole number",
        "run neg.tw --target cpu:znver3": "already compiled, so --target can't change it",
        "run neg.tw --check": "--check needs the model that this was compiled from",
        "profile neg.tw": "profile needs the model that this was compiled from",
        "tune neg.tw": "tune needs the model that this was compiled from",
        "run neg.tw --weights int8": "already compiled, so --weights can't change it",
        "run short.tw": "short.tw: the file is damaged",
        "bench empty.tw": "empty.tw: the file is damaged",
    }.items():
        assert message in tilewright(*command.split()).refusal()
    assert not list(Path().glob("out.*"))


def test_profile_names_the_nodes_and_writes_a_trace(tilewright, monkeypatch):
    monkeypatch.setattr(roofline, "_STREAMED_BYTES", 1 << 22)
    outcome = tilewright("profile", "add.onnx", "--dim", "batch=1000", "-o", "trace.json")
    assert (outcome.status, outcome.err) == (0, "")
    assert re.search(r"roofline [\d.]+ GFLOP/s in float32, [\d.]+ GB/s", outcome.out)
    figures = r"100.0% +[\d.]+ .?s +1 +[\d.]+ +[\d.]+ +\d+% \w+"
    assert re.search(figures + r" +fused_add_relu( float32\(1000,3\)){3}\n +clip, add\n", outcome.out)
    (event,) = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (event["name"], event["ph"], event["ts"]) == ("fused_add_relu", "X", 0)
    assert (event["args"]["nodes"], event["args"]["bytes"]) == (["clip", "add"], 3 * 12_000)
