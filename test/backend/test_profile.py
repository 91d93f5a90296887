"""The counts, the times and the ceilings behind `tilewright profile`."""

import re
import time

import numpy as np
import pytest

import tilewright as tw
from support.graphs import assert_matches, random
from support.programs import module_of
from tilewright import graph, loop
from tilewright.backend import roofline, tracing
from tilewright.cli import profile
from tilewright.graph import Tensor
from tilewright.runtime.object_code import assembly
from tilewright.targets import parse_target
from tilewright.tensor_type import TensorType


def traced(module, *inputs):
    with tracing.tracing() as tracer:
        exe = tw.compile(module)
    results = []
    launches = tracer.record(lambda: results.append(exe(*inputs)))
    return tracer.sites, launches, results[0]


def test_a_product_counts_its_arithmetic_and_each_tensor_once():
    a, b, k = loop.placeholder(("n", 6), name="A"), loop.placeholder((6, 4), name="B"), loop.reduce_axis(6)
    c = loop.compute((a.shape[0], 4), lambda i, j: loop.sum(a[i, k] * b[k, j], k), name="C")
    _, launches, result = traced(loop.function([a, b], [c]), random(7, 6), random(6, 4))
    assert_matches(result, random(7, 6) @ random(6, 4))
    assert launches[["flops", "bytes"]].tolist() == [(2 * 7 * 6 * 4, 4 * (7 * 6 + 6 * 4 + 7 * 4))]


def test_a_lookup_counts_only_the_rows_that_it_reads():
    module = module_of(
        lambda _, table, ids: graph.take(table, ids, 0), table=Tensor((999, 8)), ids=Tensor(("n",), "int64")
    )
    _, launches, _ = traced(module, random(999, 8), [5, 6])
    assert launches[["flops", "bytes"]].tolist() == [(0, 2 * (32 + 8 + 32))]


@pytest.fixture(scope="module")
def looping():
    def nap(x):
        time.sleep(0.002)
        return x + 1

    def code(_, count):
        def step(state):
            return graph.call_extern("nap", state, result=Tensor((), "int64"), pure=True)

        return graph.while_loop(lambda state: state < count, step, 0)

    graph.register_extern("nap", nap, override=True)
    return module_of(code, count=Tensor((), "int64"))


def test_each_turn_of_a_loop_is_timed_on_the_system_clock(looping):
    start = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    sites, launches, result = traced(looping, 3)
    times = [
        start,
        *np.ravel(launches[["start", "end"]].tolist()),
        time.clock_gettime_ns(time.CLOCK_MONOTONIC),
    ]
    assert result == 3
    assert times == sorted(times)
    (naps,) = [row for row in profile.rows(sites, [launches]) if row.sites[0].name == "nap"]
    assert naps.calls == 3
    assert naps.seconds >= 0.006


def test_too_many_launches_are_refused(looping, monkeypatch):
    monkeypatch.setattr(tracing, "MAX_LAUNCHES", 4)
    with pytest.raises(tw.Error, match="a profile holds 4; use smaller inputs"):
        traced(looping, 5)


def test_the_table_has_medians_and_the_nearer_ceiling():
    buffers = (TensorType((2, 3), "float32"),)
    sites = [
        tracing.Site(name, (f"node{k}",), buffers) for k, name in enumerate(["copy", "dot", "dot", "unused"])
    ]
    runs = [
        np.array([(0, 0, 5000, 0, 1000), (1, 10**5, 30, 0, slow), (2, 5 * 10**4, 0, 0, 1000)], tracing.LAUNCH)
        for slow in (2000, 90_000, 1000)
    ]
    lines = profile.table(profile.rows(sites, runs), profile.Roofline(100e9, 20e9))
    assert [" ".join(line.split()) for line in lines][1:] == [
        "75.0% 3 us 2 50.0 0.0 50% flops dot float32(2,3)",
        "node1, node2",
        "25.0% 1 us 1 - 5.0 25% memory copy float32(2,3)",
        "node0",
        "100.0% 4 us 3 37.5 1.3 38% flops all kernels",
    ]


@pytest.mark.parametrize("name", ["cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:neoverse-n1"])
def test_the_peak_is_measured_with_every_multiply_add_that_it_counts(name):
    target = parse_target(name)
    text = assembly(roofline._arithmetic(target, 12).llvm_ir, target)
    assert len(re.findall(r"vfmadd|fmla", text)) == 12


def test_the_ceilings_come_from_the_best_time(monkeypatch):
    monkeypatch.setattr(roofline, "_STREAMED_BYTES", 1 << 22)
    monkeypatch.setattr(roofline.time, "perf_counter", iter(range(0, 1000, 2)).__next__)
    assert roofline.memory_bandwidth("cpu", 2) == 1 << 21
    assert roofline.peak_flops("cpu", 2) == 2 * roofline.peak_flops("cpu", 1)
