"""`tilewright run` and `tilewright bench`."""

import functools
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.programs import module_of
from tilewright import graph
from tilewright.cli import commands, reference
from tilewright.cli.main import main

IR = """// Text, whatever the file is called.
func.func @main(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]> {
  %y = "graph.negative"(%x) : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]>
  return %y : tensor<?xf32, ["n"]>
}
"""


def save_model(path, ops, element=TensorProto.FLOAT):
    """A model with one output, named by its key, for each binary op of the inputs a and b."""

    def value(name):
        return helper.make_tensor_value_info(name, element, ["batch", "width"])

    nodes = [helper.make_node(op, ["a", "b"], [name]) for name, op in ops.items()]
    graph = helper.make_graph(nodes, "test", [value("a"), value("b")], list(map(value, ops)))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


@pytest.fixture
def tilewright(invoke, monkeypatch):
    for budget in "_RUN_SECONDS", "_WARM_UP_SECONDS", "_BENCH_SECONDS":
        monkeypatch.setattr(commands, budget, 0)
    save_model("add.onnx", {"sum": "Add"})
    save_model("two.onnx", {"file": "Add", "nested/name": "Mul"})
    Path("neg.mlir").write_text(IR)
    np.save("a.npy", np.arange(6, dtype=np.float32).reshape(2, 3))
    np.save("row.npy", np.arange(3, dtype=np.float32))
    return functools.partial(invoke, main)


def test_version(tilewright):
    assert tilewright("--version").out.startswith("tilewright 0.")


def test_the_built_in_network_matches_onnxruntime(tilewright):
    outcome = tilewright("run", "--check", "--threads", "2", "--dim", "batch=3")
    assert (outcome.status, outcome.err) == (0, "")
    assert "with 2 threads" in outcome.out
    assert "probabilities: float32(3, 10)" in outcome.out
    assert "matches ONNX Runtime: the largest difference is" in outcome.out


def test_check_falls_back_to_the_reference_evaluator(tilewright, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "matches ONNX's reference evaluator" in tilewright("run", "--check").out


def test_check_says_why_no_reference_ran(tilewright, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(reference, "_run_evaluator", lambda *_: 1 / 0)
    message = tilewright("run", "add.onnx", "--check").refusal()
    assert "pip install onnxruntime" in message
    assert "evaluator failed: division by zero" in message


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: y + np.float32(0.5), "6 of 6 values differ; the largest difference is 0.5"),
        (lambda y: np.where(y == 4, np.nan, y), "1 of 6 values differ"),
        (lambda y: np.where(y == 4, np.inf, y), "1 of 6 values differ"),
        (lambda y: y[:1], "it is float32(2, 3), not float32(1, 3)"),
    ],
)
def test_check_fails_on_a_mismatch(tilewright, monkeypatch, spoil, message):
    monkeypatch.setattr(reference, "_run_onnxruntime", lambda _, given: [spoil(given["a"] + given["b"])])
    refusal = tilewright("run", "add.onnx", "--check", "--input=a=a.npy", "--input=b=a.npy").refusal()
    assert f'output "sum" does not match ONNX Runtime: {message}' in refusal


def test_check_accepts_equal_nans_and_infinities(tilewright):
    np.save("odd.npy", np.array([[np.nan, np.inf, -np.inf, 1, 2]], np.float32))
    outcome = tilewright("run", "add.onnx", "--check", "--input", "a=odd.npy")
    assert outcome.status == 0
    assert "3 NaN or infinite" in outcome.out


def test_default_sizes_are_stated(tilewright):
    assert "batch=1, width=32 by default" in tilewright("run", "add.onnx").out
    assert "sizes    batch=1 by default" in tilewright("run", "add.onnx", "--dim", "width=5").out


def test_an_input_decides_the_sizes_of_the_others(tilewright):
    outcome = tilewright("run", "add.onnx", "--input", "b=a.npy")
    assert "a: float32(2, 3)  random" in outcome.out
    assert "by default" not in outcome.out


def test_an_empty_output(tilewright):
    assert "sum: float32(0, 32)  []" in tilewright("run", "add.onnx", "--dim", "batch=0", "--check").out


def test_random_inputs_repeat_and_integers_are_0_or_1(tilewright):
    save_model("ints.onnx", {"product": "Mul"}, TensorProto.INT64)
    for name in "first.npy", "second.npy":
        assert tilewright("run", "ints.onnx", "--check", "-o", name).status == 0
    np.testing.assert_array_equal(np.load("first.npy"), np.load("second.npy"))
    assert set(np.load("first.npy").flat) == {0, 1}


def test_several_outputs_are_saved_by_name(tilewright):
    assert tilewright("run", "two.onnx", "--input=a=a.npy", "--input=b=a.npy", "-o", "out.npz").status == 0
    a = np.load("a.npy")
    with np.load("out.npz") as saved:
        np.testing.assert_equal(dict(saved), {"file": a + a, "nested/name": a * a})


def test_the_kind_of_model_is_told_by_content(tilewright):
    Path("neg.mlir").rename("text.onnx")
    Path("add.onnx").rename("binary.mlir")
    assert "[-0, -1, -2]" in tilewright("run", "text.onnx", "--input", "input0=row.npy").out
    assert "output0: float32(7)" in tilewright("run", "text.onnx", "--dim", "n=7").out
    assert tilewright("run", "binary.mlir", "--check").status == 0


def test_a_result_that_is_no_tensor(tilewright):
    pair = graph.Tuple(graph.Tensor((2,)), graph.Tensor((2,)))
    Path("pair.mlir").write_text(str(module_of(lambda _, x: (x[0], x), x=pair)))
    assert "only passes tensors, not tuple<" in tilewright("run", "pair.mlir").refusal()


def test_bench(tilewright):
    outcome = tilewright("bench", "add.onnx", "--threads", "1")
    assert outcome.status == 0
    assert "the median of 5 calls" in outcome.out
    assert "10th to 90th percentile" in outcome.out


def test_names_are_printed_as_plain_text(tilewright):
    save_model("names.onnx", {"[red]\x1b[2J\n": "Add"})
    assert r"output   [red]\x1b[2J\n: float32" in tilewright("run", "names.onnx").out
    assert r'no input "\x1b[2J"' in tilewright("run", "add.onnx", "--input", "\x1b[2J=a.npy").refusal()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a command"),
        ("walk", "invalid choice"),
        ("run --thread 2", "unrecognized arguments"),
        ("bench --check", "unrecognized arguments"),
        ("run missing.onnx", "missing.onnx: No such file"),
        ("run .", "Is a directory"),
        ("run a.npy", "a.npy: not an ONNX model"),
        ("run --threads 0", "threads must be"),
        ("run --target gpu", "unknown target"),
        ("run --dim batch", "expected a name and a size"),
        ("run --dim batch=-1", "expected a name and a size"),
        ("run --dim batch=1 --dim batch=2", '--dim gives "batch" twice'),
        ("run --dim seq=4", 'there is no dimension "seq"; the model\'s symbols are batch'),
        ("run neg.mlir --dim seq=4", 'there is no dimension "seq"; the model\'s symbols are n'),
        ("run neg.mlir --dim n=99999999999999999999", "larger than the limit"),
        ("run neg.mlir --dim n=4 --input input0=row.npy", 'n is 4 by --dim, but 3 in the input "input0"'),
        ("run neg.mlir --check", "--check needs an ONNX model"),
        ("run add.onnx --input a.npy", "expected a name and a file"),
        ("run add.onnx --input c=a.npy", 'there is no input "c"; the inputs are a, b'),
        ("run add.onnx --input a=missing.npy", "missing.npy: No such file"),
        ("run add.onnx --input a=add.onnx", "add.onnx: not a .npy or .npz file"),
        ("run add.onnx --input a=row.npy", 'input "a" must have 2 dimensions'),
        ("run add.onnx --input a=a.npy --dim batch=4", 'input "a" must have the shape'),
        ("run add.onnx -o nowhere/out.npy", "nowhere/out.npy: can't write it"),
        ("run two.onnx -o out.npy", "has 2 outputs, so name a .npz file"),
    ],
)
def test_bad_command_lines(tilewright, line, message):
    assert message in tilewright(*line.split()).refusal()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "model: not an ONNX model: it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"func.func @main(", "model:1:"),
        (b"// \xff", "neither an ONNX model nor IR"),
        (b"module {}", 'needs a function named "main"'),
    ],
)
def test_bad_models(tilewright, contents, message):
    Path("model").write_bytes(contents)
    assert message in tilewright("run", "model").refusal()


def test_bad_arrays(tilewright):
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    np.save("double.npy", np.ones((2, 3)))
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    for file, message in ("pickled", "not a .npy"), ("short", "damaged"), ("double", "must be float32"):
        assert message in tilewright("run", "add.onnx", "--input", f"a={file}.npy").refusal()


def test_a_failure_leaves_the_output_file_alone(tilewright):
    Path("out.npy").write_text("precious")
    before = set(Path().iterdir())
    tilewright("run", "add.onnx", "--input", "a=row.npy", "-o", "out.npy").refusal()
    assert Path("out.npy").read_text() == "precious"
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("words", "role"),
    [
        ("run add.onnx -o ./add.onnx", "model"),
        ("profile add.onnx -o add.onnx", "model"),
        ("tune add.onnx --report add.onnx", "model"),
        ("run neg.mlir --database add.onnx -o add.onnx", "database"),
    ],
)
def test_an_output_never_replaces_the_model_or_the_database(tilewright, words, role):
    before = Path("add.onnx").read_bytes()
    assert f"add.onnx: that is the {role}" in tilewright(*words.split()).refusal()
    assert Path("add.onnx").read_bytes() == before


def test_a_saved_bfloat16_output_can_be_an_input(tilewright):
    Path("half.mlir").write_text(IR.replace("f32", "bf16"))
    np.save("x.npy", np.array([1.5, -2], graph.Tensor((), "bfloat16").dtype))
    assert "[-1.5, 2]" in tilewright("run", "half.mlir", "--input", "input0=x.npy", "-o", "y.npy").out
    assert "[1.5, -2]" in tilewright("run", "half.mlir", "--input", "input0=y.npy").out


@pytest.mark.parametrize(
    ("dtype", "file"), [("float8_e5m2", "y.npy"), ("float8_e5m2", "y.npz"), ("int4", "y.npy")]
)
def test_a_saved_narrow_output_can_be_an_input(tilewright, dtype, file):
    kind = graph.Tensor((6,), dtype)
    Path("reverse.mlir").write_text(str(module_of(lambda _, x: x[::-1], x=kind)))
    x = np.array([1, -2, 3, -4, 5, 0]).astype(dtype)
    np.save("x.npy", x.view("V1"))
    for source, result in ("x.npy", file), (file, "z.npy"):
        outcome = tilewright("run", "reverse.mlir", "--input", f"x={source}", "-o", result)
        assert (outcome.status, outcome.err) == (0, "")
    assert np.load("z.npy").view(dtype).tolist() == x.tolist()
