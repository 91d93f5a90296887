"""Functions, subgraphs, sequences and optional values at a model's edge, and users' converters."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewright as tw
from frontends.onnx_models import Input, assert_same, floats, make_model, op, program, reference
from tilewright import graph

X = np.float32([1, -2, 3])


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]>\n{text}')


def function(signature, body):
    return f'<domain: "own", opset_import: ["": 21, "own": 1]>\n{signature} {{ {body} }}\n'


def test_functions_nest_and_pass_attributes_into_subgraphs():
    model = parsed(
        "g (float[n] x, bool c) => (float[n] y, float[n] z)"
        + "{ y = own.Outer <k = 0.5> (x, c)  z = own.Leak (x) }"
        + function("Leak <slope: float = 0.25> (a) => (b)", "b = LeakyRelu <alpha: float = @slope> (a)")
        + function(
            "Outer <k> (a, c) => (b)",
            """b = If <then_branch = t () => (float[n] p) { p = own.Leak <slope: float = @k> (a) },
                       else_branch = e () => (float[n] q) { q = Neg (a) }> (c)""",
        )
    )
    compiled = tw.compile(tw.from_onnx(model))
    for c in np.array(True), np.array(False):
        assert_same(compiled(X, c), reference(model).run(None, {"x": X, "c": c}))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("b = own.F (a)", "nest deeper than the limit of 40"),
        ("b = Bernoulli (a)", 'Bernoulli: node "F_0/Bernoulli_0"'),
        ("b = MatMul (a, a, a)", 'node "F_0/MatMul_0": MatMul has at most 2 inputs'),
    ],
)
def test_a_fault_in_a_function_is_located(body, message):
    with pytest.raises(tw.Error, match=message):
        tw.from_onnx(parsed("g (float[3] x) => (y) { y = own.F (x) }" + function("F (a) => (b)", body)))


def test_a_known_condition_picks_a_branch_and_an_unknown_one_needs_one_rank():
    text = """s = Shape (x)  c = Equal (s, one)
              y = If <then_branch = t () => (p) { p = Squeeze (x, zero) },
                      else_branch = e () => (q) { q = Neg (x) }> (c)"""
    model = program("", text, x=floats("n"), one=[1], zero=[0]).model
    assert tw.compile(tw.from_onnx(model, dims={"n": 1}))(X[:1]).shape == ()
    with pytest.raises(tw.Error, match="rank are fixed at compile time"):
        tw.from_onnx(model)


def test_sequences_and_optional_values_are_lists_and_none():
    model = parsed(
        """g (seq(float[k]) items, optional(float[3]) extra, int64 at) => (more, last, again) {
               c = OptionalHasElement (extra)  again = Identity (extra)  last = SequenceAt (items, at)
               more = If <then_branch = t () => (p) { v = OptionalGetElement (extra)
                                                      p = SequenceInsert (items, v) },
                          else_branch = e () => (q) { q = Identity (items) }> (c) }"""
    )
    compiled = tw.compile(tw.from_onnx(model))
    assert_same(compiled([X[:1], X[1:]], X, -1), [[X[:1], X[1:], X], X[1:], X])
    more, _, again = compiled([X], None, 0)
    assert (len(more), again) == (1, None)
    for items, at in ([X], 1), ([X], -2), ([], 0):
        with pytest.raises(tw.Error, match=r"SequenceAt.*out of range"):
            compiled(items, None, at)


def test_shape_gives_an_input_its_rank():
    model = make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": Input(None)})
    assert (
        str(tw.compile(tw.from_onnx(model, shape={"x": ("b", None, 3)})).inputs["x"])
        == "float32(b, x_dim1, 3)"
    )
    for shapes in {"z": (1,)}, {"x": 3}, {"x": (1.5,)}, "n":
        with pytest.raises(tw.Error, match=r"shape|size|no input"):
            tw.from_onnx(model, shape=shapes)


def test_a_converter_serves_one_import_only():
    def affine(node, x, absent, shift):
        assert (node.op, node.name, absent, node.attributes["mode"]) == ("acme.Affine", "it", None, "fast")
        return x * node.attributes["factor"] + shift, graph.sum(x)

    model = op(
        "Affine", floats("n"), None, np.float32(1), domain="acme", factor=2.0, mode="fast", outputs=2
    ).model
    assert_same(tw.compile(tw.from_onnx(model, converters={"acme.Affine": affine}))(X), [2 * X + 1, X.sum()])
    with pytest.raises(tw.Error, match=r"acme\.Affine"):
        tw.from_onnx(model)


def test_a_converter_replaces_ours():
    module = tw.from_onnx(
        op("Relu", floats("n")).model, converters={"Relu": lambda node, x: graph.clip(x, 0, 2)}
    )
    assert tw.compile(module)(X).tolist() == [1, 0, 2]
