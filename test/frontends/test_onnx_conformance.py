"""ONNX's own node cases and light models. A case passes, or is refused and listed in onnx_refusals.txt."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilewright as tw
from frontends.conformance import as_values, compare, node_cases
from frontends.onnx_models import reference
from tilewright import onnx_backend

REFUSED = {
    line for line in Path(__file__).with_name("onnx_refusals.txt").read_text().splitlines() if line[0] != "#"
}
LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
SAMPLE_STRIDE = 59


def expected_outputs(case, inputs, outputs):
    """Two cases hold the rounding noise of an FFT in float32, which is above their own tolerance."""
    if not case.name.startswith("test_dft_inverse"):
        return outputs
    exact = np.fft.ifft(inputs[0].astype("float64") @ [1, 1j], axis=1)
    return [np.stack([exact.real, exact.imag], -1).astype("float32")]


def run(case):
    prepared = onnx_backend.prepare(case.model, threads=1)
    for data_set in case.data_sets:
        inputs, outputs = map(as_values, data_set)
        compare(prepared.run(inputs), expected_outputs(case, inputs, outputs), case.rtol, case.atol)


def passes_in_onnx_runtime(case):
    try:
        session = reference(case.model)
        for inputs, outputs in case.data_sets:
            feeds = {each.name: x for each, x in zip(case.model.graph.input, as_values(inputs), strict=True)}
            compare(session.run(None, feeds), as_values(outputs), case.rtol, case.atol)
    except Exception:
        return False
    return True


def accepted():
    return [case for case in node_cases() if case.name not in REFUSED]


def test_the_listed_cases_are_refused(subtests):
    """One that has begun to pass must leave the list."""
    for case in node_cases():
        if case.name in REFUSED:
            with subtests.test(case.name), pytest.raises(tw.Error):
                run(case)


def test_the_manual_counts_the_cases_that_pass():
    """So the list can't grow unnoticed, or keep a name that is no case's."""
    total, manual = len(node_cases()), (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")
    assert len(accepted()) == total - len(REFUSED)
    assert f"Of the {total:,} node cases" in manual
    assert f"Tilewright passes {len(accepted()):,}," in manual


def test_every_other_case_imports():
    assert [case.name for case in accepted() if not onnx_backend.is_compatible(case.model)] == []


def test_a_sample_passes(subtests):
    for case in accepted()[::SAMPLE_STRIDE]:
        with subtests.test(case.name):
            run(case)


@pytest.mark.models
def test_all_pass_and_more_than_in_onnx_runtime(subtests):
    for case in accepted():
        with subtests.test(case.name):
            run(case)
    ours, theirs, total = len(accepted()), sum(map(passes_in_onnx_runtime, node_cases())), len(node_cases())
    print(f"of {total} cases, Tilewright passes {ours} and ONNX Runtime {theirs}")
    assert ours > max(theirs, 0.85 * total)


@pytest.mark.models
@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_model(path):
    model = tw.compile(tw.from_onnx(path))
    inputs = [np.arange(t.size, dtype="float32").reshape(t.shape) / t.size for t in model.inputs.values()]
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    compare([model(*inputs)], [expected], 2e-3 if "densenet" in path.stem else 1e-3, 1e-7)
