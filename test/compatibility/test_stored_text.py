"""Textual IR and traces that earlier releases wrote. Never write Inputs/ again: a new version adds files."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support import deployed
from support.graphs import assert_matches, random
from support.random_schedules import register_dot
from support.schedules import apply_script, outline
from tilewright import graph

INPUTS = Path(__file__).with_name("Inputs")
# Between them they have every kind of step that version 1 began with. Each is for v1-kernel.mlir.
OUTLINES = {
    "tiles": "i_0:parallel 4(i:3(j:8(S)) j_0:4(i_1_init:unrolled 3(j_1_init:vectorized 4(C_update))",
    "buffers": "i:16(j:16(k_0:2(k_1:4(C_rf))))",
    "intrinsic": "k_0:4",
    "threads": 'thread "threadIdx.x", 32(k:8(C))',
}


def read(name):
    return (INPUTS / name).read_text(encoding="utf-8")


def check_kernel(module, target="cpu"):
    a, b = random(12, 8), random(8, 16, seed=1)
    assert_matches(tw.compile(module, target)(a, b), ((2 * a @ b).clip(min=0) + 1) * 3)


def replayed(name):
    register_dot()
    sch = tw.Schedule(tw.parse(read("v1-kernel.mlir")))
    tw.Trace.apply_json_to_schedule(json.loads(read(f"v1-{name}.json")), sch)
    return sch


def test_a_graph_of_every_kind():
    graph.register_extern("halve", deployed.halve, override=True)
    deployed.check_every_kind(tw.compile(tw.parse(read("v1-every-kind.mlir"))), counts=[3])


def test_a_graph_with_weights_and_locations():
    x, ids = deployed.rows(5), np.array([3, 0, 3])
    results = tw.compile(tw.parse(read("v1-tensors.mlir")))(x, ids)
    for result, expected in zip(results, deployed.tensor_results(x, ids), strict=True):
        assert_matches(result, expected)


def test_a_scheduled_kernel():
    check_kernel(tw.parse(read("v1-tiles-scheduled.mlir")))


@pytest.mark.parametrize("name", OUTLINES)
def test_a_trace(name):
    sch = replayed(name)
    assert OUTLINES[name] in outline(sch)
    check_kernel(sch.mod, "cuda-emulated" if name == "threads" else "cpu")


def test_a_trace_script():
    scheduled = apply_script(tw.parse(read("v1-kernel.mlir")), read("v1-tiles-script.mlir"))
    assert str(scheduled) == str(replayed("tiles").mod)
