"""The manual's examples run and print what it shows, and its lists and links are up to date."""

import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tilewright.dialects.graph.declare import OPS
from tilewright.passes import custom
from tilewright.passes.registry import all_passes
from tilewright.schedule import TensorIntrin

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
# A `text` block right after an example is its output. Fragments that can't run are `py` blocks.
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
    text, namespace = read(page), {}
    for example in EXAMPLE.finditer(text):
        # So that a traceback has the page's line numbers.
        blank_lines = "\n" * text.count("\n", 0, example.start("code"))
        exec(compile(blank_lines + example["code"], page, "exec"), namespace)
        printed = capsys.readouterr().out
        if example["output"] is not None:
            assert printed.strip() == example["output"].strip()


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
