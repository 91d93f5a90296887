"""Candidates of the built-in spaces compute what numpy does, and postprocessors reject the bad ones."""

import numpy as np
import pytest

import tilewright as tw
from support.graphs import random
from support.schedules import Program, blur, chain, matmul, row_sums, scan, softmax
from support.tuning import context_for, started
from tilewright import loop, tuning
from tilewright.dialects.context import mlir_context
from tilewright.schedule.defaults import apply_default_rules
from tilewright.tuning.search.features import features
from tilewright.tuning.space.estimates import Estimates


def convolution():
    x, w = loop.placeholder((7, 9, 5), name="x"), loop.placeholder((3, 3, 5, 20), name="w")
    r, s, c = loop.reduce_axis(3), loop.reduce_axis(3), loop.reduce_axis(5)
    y = loop.compute((5, 7, 20), lambda h, v, f: loop.sum(x[h + r, v + s, c] * w[r, s, c, f], [r, s, c]))
    return Program(
        loop.function([x, w], [y]),
        [random(7, 9, 5), random(3, 3, 5, 20, seed=1)],
        lambda x, w: sum(x[r : r + 5, s : s + 7] @ w[r, s] for r in range(3) for s in range(3)),
    )


def candidate_in(context, space):
    return next(filter(None, (context.candidate(tw.Trace(space.trace.insts)) for _ in range(100))))


PROGRAMS = {
    "matmul": lambda: matmul("m", 40, 36, relu=True),
    "convolution": convolution,
    "softmax": softmax,
    "blur": blur,
    "chain": chain,
    "long sum": lambda: row_sums(2, 1100),
    "scan": scan,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_candidate_of_each_space_is_right(name):
    program, generator = PROGRAMS[name](), tuning.PostOrderApply()
    context = context_for(program.module, generator)
    lengths = set()
    for space in generator.generate_design_space(context):
        sch = candidate_in(context, space).sch
        found = tw.compile(sch.mod, threads=2)(*program.arrays)
        np.testing.assert_allclose(found, program.oracle(*program.arrays), rtol=1e-4, atol=1e-4)
        assert "tune." not in str(sch.mod)
        lengths.add(len(features(Estimates(sch, context), context)))
    assert len(lengths) == 1


def steps_of(program):
    context = context_for(program.module, generator := tuning.PostOrderApply())
    return [{inst.kind.name for inst in sch.trace.insts} for sch in generator.generate_design_space(context)]


def test_each_rule_finds_its_kernels():
    assert all("ComputeInline" in steps for steps in steps_of(chain()))
    assert {"ComputeInline" in steps for steps in steps_of(blur())} == {True, False}
    assert {"RFactor" in steps for steps in steps_of(row_sums(2, 1100))} == {True, False}
    assert not any("RFactor" in steps for steps in steps_of(row_sums(64, 1100)))
    assert all("SampleComputeLocation" in steps for steps in steps_of(softmax()))
    assert {"CacheRead" in steps for steps in steps_of(matmul())} == {True, False}


def test_a_rule_of_ones_own():
    class Unroll:
        def apply(self, sch, block, context):
            (other := sch.copy()).unroll(other.get_loops(block)[-1])
            return [sch, other]

    generator = tuning.PostOrderApply([Unroll()], [])
    spaces = generator.generate_design_space(context_for(chain().module, generator))
    assert sorted(str(sch).count("unrolled") for sch in spaces) == [0, 1, 1, 2]


def test_no_rule_is_applied_past_the_deadline():
    applied = []

    class Slow:
        def apply(self, sch, block, context):
            applied.append(block)
            context.deadline = 0
            return [sch, sch.copy()]

    generator = tuning.PostOrderApply([Slow(), Slow()], [])
    assert generator.generate_design_space(context_for(chain().module, generator)) == []
    assert len(applied) == 1


def test_the_default_is_a_point_of_the_space():
    generator = tuning.WithDefaultRules(tuning.PostOrderApply())
    context = context_for(matmul(100, 256, 64, relu=True).module, generator)
    with mlir_context():
        apply_default_rules(default := context.new_schedule(), "main", context.target)
    space = generator.generate_design_space(context)[0]
    assert str(space.mod) == str(default.mod)
    assert len({str(candidate_in(context, space).sch) for _ in range(10)}) > 1


def tiled(rows, columns):
    sch = matmul(64, 1024, 8).schedule()
    i, j, k = sch.get_loops("C")
    (io, ii), (jo, ji) = sch.split(i, [None, rows]), sch.split(j, [None, columns])
    sch.reorder(io, jo, k, ii, ji)
    sch.unroll(ii)
    sch.vectorize(ji)
    return sch


@pytest.mark.parametrize("postproc", [tuning.FitRegisters(), tuning.LimitCodeSize()])
def test_a_tile_too_large_is_rejected(postproc):
    context = context_for(matmul(64, 1024, 8).module, tuning.PostOrderApply())
    assert postproc.apply(tiled(4, 8), context)
    assert not postproc.apply(tiled(64, 32), context)


@pytest.mark.parametrize(("depth", "accepted"), [(0, True), (1, False)])
def test_recomputation_is_rejected(depth, accepted):
    sch = softmax().schedule()
    sch.compute_at("S", sch.get_loops("Y")[depth])
    context = context_for(softmax().module, tuning.PostOrderApply())
    assert tuning.LimitRecomputation().apply(sch, context) == accepted


def test_a_postprocessor_rejects_before_any_build():
    class NoSplitBy2:
        def apply(self, sch, context):
            return "range(2)" not in str(sch)

    def space(sch):
        (i, *_) = sch.get_loops("C")
        sch.split(i, [None, sch.sample_categorical([2, 3, 4], [1, 1, 1])])

    generator = tuning.ScheduleFn(space, [NoSplitBy2()])
    strategy = started(tuning.ReplayTrace(), generator, context_for(matmul().module, generator))
    assert sorted(each.sch.trace.as_json()[1][0][1] for each in strategy.generate_measure_candidates()) == [
        1,
        2,
    ]
