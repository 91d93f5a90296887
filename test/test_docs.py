"""The manual's examples run and print what it shows, and its lists and links are up to date."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tilewright as tw
from tilewright.cli import main, opt
from tilewright.dialects.graph.declare import OPS
from tilewright.passes import custom
from tilewright.passes.registry import all_passes
from tilewright.schedule import TensorIntrin

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
# A `text` block right after an example is its output. What can't run in this process is a `py` block.
EXAMPLE = re.compile(r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<output>.*?)^```\n)?", re.M | re.S)


def read(page):
    return page.read_text(encoding="utf-8")


def section(page, title):
    return read(DOCS / page).split(f"\n## {title}\n")[1].split("\n## ")[0]


def quoted(text):
    return re.findall(r"`([\w-]+)[` ]", text)


def small_model():
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])],
        "small",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 16])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 4])],
        [numpy_helper.from_array(np.arange(64, dtype="float32").reshape(16, 4), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@each_page
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TensorIntrin, "_registry", {})
    onnx.save(small_model(), "model.onnx")
    for ending in "symbol.json", "0000.params":
        shutil.copy(ROOT / f"test/frontends/mxnet/fixtures/blocks-{ending}", f"net-{ending}")
    text, namespace = read(page), {}
    for example in EXAMPLE.finditer(text):
        # So that a traceback has the page's line numbers.
        blank_lines = "\n" * text.count("\n", 0, example.start("code"))
        exec(compile(blank_lines + example["code"], page, "exec"), namespace)
        printed = capsys.readouterr().out
        if example["output"] is not None:
            assert printed.strip() == example["output"].strip()


def blocks(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.M | re.S)


def test_an_op_and_a_pass_in_the_repository():
    """An op has to be declared before its dialect is loaded, so this takes a process of its own."""
    use = """
import tilewright as tw
module = tw.parse('''func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = "graph.scale"(%x) {factor = 1.0} : (tensor<f32>) -> tensor<f32>
  %1 = "graph.scale"(%0) {factor = 3.0} : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}''')
module = tw.passes.run(module, "drop-unit-scales")
print(str(module).count("graph.scale"), *tw.compile(tw.gradient(module))(2))
"""
    # The workers don't know the op, and need not: they only get loop functions.
    code = "\n".join([*blocks("py", DOCS / "passes.md"), use])
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1 6.0 3.0\n", done.stderr


def test_only_the_example_that_needs_a_gpu_is_not_run():
    assert {page.name for page in DOCS.glob("*.md") if blocks("py", page)} <= {"passes.md", "gpus.md"}


@each_page
def test_commands_have_the_flags_and_the_scripts_exist(page):
    for line in "".join(blocks("sh", page)).splitlines():
        match shlex.split(line, comments=True):
            case ["tilewright", *words]:
                assert main._parser().parse_args(words).command == words[0]
            case ["tilewright-opt", *words]:
                assert opt._parser().parse_args(opt._spell_out(words)).pipeline
    for path in re.findall(r"\b(?:benchmarks|examples|tools|test)/[\w/]+\.py\b", read(page)):
        assert (ROOT / path).exists()


@pytest.mark.parametrize("page", ["models.md", "deployment.md", "profiling.md", "ir.md", "passes.md"])
def test_the_commands_that_need_only_a_small_model_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_model(), "model.onnx")
    Path("model.mlir").write_text(str(tw.from_onnx("model.onnx")), encoding="utf-8")
    Path("examples").symlink_to(ROOT / "examples")
    np.save("x.npy", np.ones((3, 16), "float32"))
    # One page runs what it has compiled, and another clears the cache.
    text = "".join(blocks("sh", DOCS / page)).replace("cpu:x86-64-v3", "cpu")
    environment = os.environ | {"TILEWRIGHT_CACHE": str(tmp_path / "cache")}
    commands = [
        shlex.split(line, comments=True) for line in text.splitlines() if line.startswith("tilewright")
    ]
    assert commands
    for program, *words in commands:
        path = Path(sys.executable).with_name(program)
        done = subprocess.run([path, *words], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_onnx_ops_are_those_of_the_importer():
    updated = runpy.run_path(str(ROOT / "tools/onnx_op_table.py"))["updated"]
    assert updated(read(DOCS / "onnx.md")) == read(DOCS / "onnx.md"), "run tools/onnx_op_table.py"


def test_every_graph_op_and_pass_is_named():
    assert {op.name for op in OPS.values()} <= set(quoted(section("ir.md", "The graph dialect")))
    built_in = all_passes().keys() - custom._defined
    assert built_in <= set(quoted(section("ir.md", "The pipelines")))
