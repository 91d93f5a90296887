"""Real models assemble with no spills, and MiniLM gives the right numbers under emulation."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import tilewright as tw
from frontends.onnx_models import assert_same, reference
from frontends.test_minilm import sentences
from support.ptxas import assemble

pytestmark = pytest.mark.models
zoo = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/zoo.py")))


def path_of(name, dtype):
    model = zoo.fetch(name, zoo.FOLDER)
    return (zoo.in_float16(model, zoo.FOLDER) if dtype == "float16" else model).path


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["minilm", "resnet50", "distilgpt2"])
def test_ptxas_takes_every_kernel_with_no_spills(name, dtype, chip):
    kernels = tw.compile(tw.from_onnx(path_of(name, dtype)), f"cuda:{chip}")._image.device.kernels
    assert all(f".target {chip}" in kernel.text for kernel in kernels)
    assert any("mma.sync" in kernel.text for kernel in kernels) == (dtype == "float16")
    usages = [(kernel.name, usage) for kernel in kernels for usage in assemble(kernel.text).values()]
    assert len(usages) == sum(len(kernel.plan.launches) for kernel in kernels) > 5
    assert [(name, usage) for name, usage in usages if usage.spilled_bytes] == []


# Both are compared with the float32 model.
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float16", 2e-2)])
def test_minilm_matches_onnx_runtime(dtype, tolerance):
    feeds = sentences(1, 8)
    minilm = tw.compile(tw.from_onnx(path_of("minilm", dtype)), "cuda-emulated")
    expected = reference(path_of("minilm", "float32")).run(None, feeds)
    assert_same(minilm(**feeds), expected, rtol=0, atol=tolerance)
