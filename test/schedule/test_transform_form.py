"""A trace as a transform script: its knobs, upstream's interpreter, and scripts that can't be replayed."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import tilewright as tw
from support.schedules import apply_script, blur, chain, loops_of, matmul, row_sums
from tilewright import passes

KNOB = 'transform.tune.knob<"step2"> = 1 : i64 from options = [0, 1, 2]'


def tiled(program, block, decision=1):
    sch = program.schedule()
    i, j, *rest = loops_of(sch, block)
    io, ii = sch.split(i, [None, sch.sample_categorical([2, 5, 8], [1, 1, 1], decision)])
    jo, ji = sch.split(j, [None, 8])
    sch.reorder(io, jo, *rest, ii, ji)
    for producer in sch.get_producers(sch.get_block(block)):
        sch.compute_at(producer, jo)
    sch.parallel(io)
    sch.vectorize(ji)
    return sch


def without(script, sequence):
    edited, count = re.subn(rf"(?s)  transform.named_sequence @{sequence}\(.*?\n  }}\n", "", script)
    assert count == 1
    return edited


@pytest.mark.parametrize(
    ("program", "block"), [(matmul, "C"), (lambda: matmul("n", 19, relu=True), "D"), (blur, "Y")]
)
def test_upstreams_interpreter_runs_the_loop_steps(program, block, tmp_path):
    sch = tiled(program := program(), block)
    (path := tmp_path / "script.mlir").write_text(sch.trace.as_transform())
    # In a process of its own, since a preloaded script stays in MLIR's context.
    command = [
        Path(sysconfig.get_path("scripts")) / "tilewright-opt",
        "--loop-to-linalg",
        f"--transform-preload-library=transform-library-paths={path}",
        "--transform-interpreter",
    ]
    upstream = tw.parse(subprocess.check_output(command, input=str(program.module), text=True))
    assert str(upstream) == str(sch.mod)
    program.assert_computed_by(upstream)


def test_the_loop_steps_replay_without_the_trace():
    sch = tiled(program := matmul(), "C")
    assert str(apply_script(program.module, without(sch.trace.as_transform(), "trace"))) == str(sch.mod)


def test_editing_a_knob():
    script = tiled(program := matmul(), "C").trace.as_transform()
    assert KNOB in script
    edited = apply_script(program.module, script.replace(KNOB, KNOB.replace("= 1", "= 2")))
    assert str(edited) == str(tiled(program, "C", decision=2).mod) != str(tiled(program, "C").mod)
    program.assert_computed_by(edited)


def test_editing_the_knob_of_a_tiling():
    def schedule(decision):
        sch = program.schedule()
        i, _ = loops_of(sch, "C")
        sch.split(i, sch.sample_perfect_tile(i, 2, decision=decision))
        return sch

    program = row_sums(48)
    script = schedule([6, 8]).trace.as_transform()
    assert str(apply_script(program.module, script.replace("[6, 8]", "[3, 16]"))) == str(
        schedule([3, 16]).mod
    )
    with pytest.raises(tw.Error, match=r"step 2 of the trace: .* must multiply to 48"):
        apply_script(program.module, script.replace("[6, 8]", "[5, 8]"))


def test_a_trace_that_was_changed_leaves_out_the_old_loop_steps():
    trace = tiled(program := matmul(), "C").trace
    script = trace.with_decision(trace.insts[2], 0).as_transform()
    assert "tile_using_for" not in script
    assert str(apply_script(program.module, script)) == str(tiled(program, "C", decision=0).mod)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda s: s.replace("tile_sizes [5]", "tile_sizes [6]"), "@__transform_main was edited"),
        (lambda s: s.replace("trace_version = 1", "trace_version = 2"), "format version 2"),
        (lambda s: s.replace("trace_version = 1 : i64", 'trace_version = "1"'), "script.mlir"),
        (lambda s: re.sub(r'tw.loop_steps = "\w+"', "tw.loop_steps", s), "@__transform_main was edited"),
        (lambda s: s.replace('"Parallel"', '"Spread"'), "step 8 of the trace: there is no instruction"),
        (lambda s: s.replace('["Parallel", ["l', '["Parallel", ["x'), "step 8 of the trace: no earlier"),
        (lambda s: without(without(s, "trace"), "__transform_main"), "no sequence named @__transform_main"),
        (lambda s: s[: len(s) // 2], "script.mlir:"),
    ],
)
def test_a_script_that_was_spoiled(edit, reason):
    script = tiled(program := matmul(), "C").trace.as_transform()
    with pytest.raises(tw.Error, match=reason):
        apply_script(program.module, edit(script))


def test_a_script_for_another_program():
    with pytest.raises(tw.Error, match=r"script\.mlir: step 1 of the trace: GetLoops gives 2 results"):
        apply_script(chain().module, tiled(matmul(), "C").trace.as_transform())


def test_a_script_that_is_missing(tmp_path):
    with pytest.raises(tw.Error, match="No such file"):
        passes.run(chain().module, f"apply-schedule{{{tmp_path}/none.mlir}}")
    with pytest.raises(tw.Error, match="apply-schedule needs a script"):
        passes.run(chain().module, "apply-schedule")
