"""Node cases of each op, with their operands as constants, as inputs and with symbolic shapes."""

import functools

import pytest

import tilewright as tw
from frontends.conformance import as_values, compare
from frontends.onnx_forms import shapes_of, symbolic_shapes, with_constants
from frontends.test_onnx_conformance import accepted, expected_outputs
from frontends.test_onnx_ops import CASES
from tilewright.frontends.onnx import survey

CASES_AN_OP, SAMPLE_STRIDE = 3, 90
# Their operands are scalars or shapes, or they have none.
NOTHING_TO_MAKE_SYMBOLIC = "BlackmanWindow Constant ConstantOfShape HammingWindow HannWindow If Range"


def ops_in(model):
    return set(map(survey.op_name, model.graph.node))


@functools.cache
def chosen_cases():
    """For each op, cases from the one with the most inputs down to the one with the fewest."""
    by_op = {}
    for case in accepted():
        for op in ops_in(case.model) if "_expanded" not in case.name else ():
            by_op.setdefault(op, []).append(case)
    for op, cases in by_op.items():
        cases = [case for case in cases if len(case.model.graph.node) == 1] or cases
        cases.sort(key=lambda case: -len(case.model.graph.input))
        places = {k * (len(cases) - 1) // (CASES_AN_OP - 1) for k in range(CASES_AN_OP)}
        by_op[op] = [cases[k] for k in sorted(places)]
    return by_op


def compile_time_operands(node):
    """The axis of a DFT, and whether and by what ratio a Dropout trains."""
    return {"DFT": node.input[2:], "Dropout": node.input[2:] and node.input[1:]}.get(node.op_type, [])


def prepared(case):
    """The model, its inputs by name, and the outputs that are expected."""
    inputs, outputs = map(as_values, case.data_sets[0])
    values = {each.name: x for each, x in zip(case.model.graph.input, inputs, strict=True)}
    # An empty sequence has no tensor to show its rank, and ONNX's case declares a wrong one.
    empty = [name for name, x in values.items() if isinstance(x, list) and not x]
    fixed = {name: values.pop(name) for name in [*empty, *compile_time_operands(case.model.graph.node[0])]}
    return with_constants(case.model, fixed), values, expected_outputs(case, inputs, outputs)


def as_constants(model, values):
    return tw.from_onnx(with_constants(model, values)), {}


def as_inputs(model, values):
    return tw.from_onnx(model, shape=shapes_of(model, values)), values


def with_symbols(model, values):
    return tw.from_onnx(model, shape=symbolic_shapes(model, values)), values


@pytest.mark.parametrize("form", [as_constants, as_inputs, with_symbols])
@pytest.mark.parametrize("stride", [SAMPLE_STRIDE, pytest.param(1, marks=pytest.mark.models)])
def test_each_op(form, stride, subtests):
    cases = {case.name: case for _, cases in sorted(chosen_cases().items()) for case in cases}
    for case in list(cases.values())[::stride]:
        with subtests.test(case.name):
            model, values, expected = prepared(case)
            module, inputs = form(model, values)
            results = tw.compile(module, threads=1)(**inputs)
            compare(results if isinstance(results, tuple) else [results], expected, case.rtol, case.atol)


def test_every_op_is_tested_in_every_form():
    """An op with no node case, such as ONNX Runtime's own, has a row that test_onnx_ops.py runs so."""

    def gets_symbols(case):
        return any(None in shape for shape in symbolic_shapes(*prepared(case)[:2]).values())

    def has_symbols(row):
        return any(isinstance(size, str) for x in row.inputs.values() for size in x.shape)

    by_rows = {op for row in CASES if has_symbols(row) for op in ops_in(row.model)}
    assert by_rows | chosen_cases().keys() >= set(survey.SUPPORTED)
    static = {op for op, cases in chosen_cases().items() if op not in by_rows and not gets_symbols(cases[0])}
    assert static <= set(NOTHING_TO_MAKE_SYMBOLIC.split())
