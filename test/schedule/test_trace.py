"""Instructions and traces: their API, their JSON and Python forms, and traces that can't be replayed."""

import re

import pytest

import tilewright as tw
from support.schedules import chain, check, loops_of, matmul, outline, refused, row_sums
from tilewright.schedule import BlockRV, Instruction, InstructionKind, LoopRV, Trace

GET_BLOCK = ["GetBlock", [], ["C", "main"], ["b0"]]
GET_LOOPS = ["GetLoops", ["b0"], [], ["l1", "l2"]]


def written_by_hand():
    block, loops = BlockRV(), [LoopRV(), LoopRV()]
    return Trace(
        [
            Instruction(InstructionKind.get("GetBlock"), inputs=[], attrs=["C", "main"], outputs=[block]),
            Instruction(InstructionKind.get("GetLoops"), inputs=[block], attrs=[], outputs=loops),
        ],
        {},
    )


def sampled():
    """A split by a sampled tiling, and then a step of postprocessing."""
    sch = row_sums(48).schedule()
    i, _ = loops_of(sch, "C")
    outer, _ = sch.split(i, sch.sample_perfect_tile(i, 2, decision=[6, 8]))
    sch.enter_postproc()
    sch.parallel(outer)
    return sch.trace


def kinds(trace):
    return [inst.kind.name for inst in trace.insts]


def test_the_forms_are_tvms(capsys):
    sch = (program := chain()).schedule()
    loops_of(sch, "C")
    for trace in sch.trace, written_by_hand():
        assert trace.as_python() == [
            'b0 = sch.get_block(name="C", func_name="main")',
            "l1, l2 = sch.get_loops(block=b0)",
        ]
        trace.show()
        assert capsys.readouterr().out.splitlines() == trace.as_python()
        assert trace.as_json() == [[GET_BLOCK, GET_LOOPS], []]
    check(sch, program)


def test_the_forms_of_decisions():
    assert sampled().as_python()[2:] == [
        "v3, v4 = sch.sample_perfect_tile(loop=l1, n=2, max_innermost_factor=16, decision=[6, 8])",
        "l5, l6 = sch.split(loop=l1, factors=[v3, v4], preserve_unit_iters=True, disable_predication=False)",
        "sch.enter_postproc()",
        "sch.parallel(loop=l5)",
    ]
    steps, decisions = sampled().as_json(remove_postproc=True)
    assert steps[2:] == [
        ["SamplePerfectTile", ["l1"], [2, 16], ["v3", "v4"]],
        ["Split", ["l1", "v3", "v4"], [True, False], ["l5", "l6"]],
    ]
    assert decisions == [[2, [6, 8]]]


def test_a_list_of_one_is_unpacked():
    sch = chain().schedule()
    sch.get_producers(sch.get_block("C"))
    assert sch.trace.as_python()[1] == "b1, = sch.get_producers(block=b0)"


def test_tvms_newer_spelling():
    from_json, from_python = chain().schedule(), chain().schedule()
    Trace.apply_json_to_schedule([[["GetSBlock", *GET_BLOCK[1:]], GET_LOOPS], []], from_json)
    from_python.get_loops(from_python.get_sblock(name="C", func_name="main"))
    assert from_json.trace.as_json() == from_python.trace.as_json() == [[GET_BLOCK, GET_LOOPS], []]


def test_json_as_tvm_writes_it():
    """It has 0 and 1 for flags, and its older versions have fewer attributes."""
    sch = (program := chain()).schedule()
    steps = [["Split", ["l1", None, 4], [1], ["l3", "l4"]], ["Fuse", ["l4", "l2"], [1], ["l5"]]]
    Trace.apply_json_to_schedule([[GET_BLOCK, GET_LOOPS, *steps], []], sch)
    assert outline(sch).endswith(" i_0:3(i_1_j_fused:64(C))")
    check(sch, program)


def test_the_registry():
    pure = "GetBlock GetLoops GetProducers GetConsumers GetChildBlocks SamplePerfectTile SampleCategorical"
    for name in [*pure.split(), "SampleComputeLocation"]:
        assert (InstructionKind.get(name).name, InstructionKind.get(name).is_pure) == (name, True)
    for name in "Split", "ComputeAt", "Annotate", "EnterPostproc":
        assert not InstructionKind.get(name).is_pure
    with pytest.raises(tw.ScheduleError, match='there is no instruction "Tile"; there are GetBlock'):
        InstructionKind.get("Tile")


def test_an_instruction_holds_the_handles_of_its_step():
    sch = chain().schedule()
    i, _ = loops_of(sch, "C")
    parts = sch.split(i, [None, 4])
    inst = sch.trace.insts[-1]
    assert inst.kind is InstructionKind.get("Split")
    assert (inst.inputs, inst.attrs, inst.outputs) == ([i, None, 4], [True, False], parts)


def test_append_and_pop():
    whole, trace = sampled(), Trace()
    assert trace.pop() is None
    for inst in whole.insts:
        trace.append(inst, whole.get_decision(inst))
    assert trace.as_json() == whole.as_json()
    assert [trace.pop() for _ in whole.insts] == whole.insts[::-1]
    assert (trace.pop(), trace.insts, trace.decisions) == (None, [], {})


def test_changing_a_trace_leaves_its_schedule_alone():
    sch = chain().schedule()
    sch.get_block("C")
    sch.trace.pop()
    assert kinds(sch.trace) == ["GetBlock"]


def test_with_decision():
    trace = sampled()
    get_block, _, sample, *_ = trace.insts
    changed = trace.with_decision(sample, [12, 4], remove_postproc=True)
    assert [t.get_decision(sample) for t in (trace, changed)] == [[6, 8], [12, 4]]
    assert trace.get_decision(get_block) is None
    changed.apply_to_schedule(sch := (program := row_sums(48)).schedule(), remove_postproc=False)
    assert outline(sch).endswith(" i_0:12(i_1:4(k:20(C)))")
    check(sch, program)
    with pytest.raises(tw.ScheduleError, match="only a sampling instruction"):
        trace.with_decision(get_block, 1)


def test_simplified():
    sch = (program := chain()).schedule()
    sch.sample_perfect_tile(loops_of(sch, "B")[0], 2)
    i, j = loops_of(sch, "C")
    sch.split(i, [None, sch.sample_categorical([2, 4], [0.5, 0.5], decision=1)])
    sch.enter_postproc()
    sch.annotate(j, "note", sch.sample_categorical([1], [1]))
    kept = ["GetBlock", "GetLoops", "SampleCategorical", "Split"]
    assert kinds(sch.trace.simplified(remove_postproc=True)) == kept
    simplified = sch.trace.simplified(remove_postproc=False)
    assert kinds(simplified) == [*kept, "EnterPostproc", "SampleCategorical", "Annotate"]
    assert simplified.as_json()[1] == [[2, 1], [5, 0]]
    simplified.apply_to_schedule(replayed := program.schedule())
    assert str(replayed.mod) == str(sch.mod)
    check(replayed, program)


@pytest.mark.parametrize(("remove_postproc", "outer"), [(False, "parallel 6"), (True, "6")])
def test_postprocessing(remove_postproc, outer):
    sampled().apply_to_schedule(sch := (program := row_sums(48)).schedule(), remove_postproc)
    assert outline(sch).startswith(f"i_0:{outer}(")
    check(sch, program)


def test_what_has_no_decision_is_sampled_anew():
    undecided, program, found = Trace(sampled().insts, {}), row_sums(48), set()
    for seed in range(8):
        undecided.apply_to_schedule(sch := program.schedule(seed))
        found.add(outline(sch))
    assert len(found) > 2
    check(sch, program)


def test_a_decision_provider():
    calls = []

    def provider(inst, inputs, attrs, decision):
        calls.append((inst.kind.name, repr(inputs), attrs, decision))
        return decision[::-1]

    sampled().apply_to_schedule(sch := (program := row_sums(48)).schedule(), False, provider)
    assert calls == [("SamplePerfectTile", "[i]", [2, 16], [6, 8])]
    assert outline(sch).startswith("i_0:parallel 8(i_1:6(")
    check(sch, program)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("Split", "an instruction is a list of [kind, inputs, attributes, outputs]"),
        (["Split", ["l1", 4], []], "an instruction is a list of"),
        (["Split", ["l1", None, 4], [], [3, 4]], "an instruction is a list of"),
        (["Tile", [], [], []], 'there is no instruction "Tile"'),
        (["Parallel", ["l9"], [], []], "no earlier step gives l9"),
        (["Parallel", [], [], []], "Parallel takes the inputs ['loop']"),
        (["Parallel", ["l1", "l2"], [], []], "Parallel takes the inputs"),
        (["Parallel", ["l1"], [1], []], "Parallel takes the inputs"),
        (["Parallel", ["b0"], [], []], "expected a loop"),
        (["Parallel", [{"loop": 1}], [], []], "expected a loop"),
        (["Split", ["l1", None, 4], [], ["l3"]], "Split gives 2 results here, but 1 in the trace"),
        (["Split", ["l1", None, [4]], [], ["l3", "l4"]], "each factor must be a positive integer"),
        (["Split", ["l1", None, "2 + 2"], [], ["l3", "l4"]], "no earlier step gives 2 + 2"),
        (["GetBlock", [], [["C"], {}], ["b3"]], "there is no such loop function"),
        (["CacheRead", ["b0", []], [[], {}], ["b3"]], "the storage scope must be"),
        (["Tensorize", ["l1"], [[]], []], "there is no intrinsic"),
        (["TransformLayout", ["b0"], [["write", 0], ["exit(3)", "i1"]], []], "exit(3)"),
    ],
)
def test_a_malformed_step(step, reason):
    sch = chain().schedule()
    with refused(sch, "step 2 of the trace: ", reason):
        Trace.apply_json_to_schedule([[GET_BLOCK, GET_LOOPS, step], []], sch)


@pytest.mark.parametrize(
    ("json_form", "reason"),
    [
        ("[[], []]", "a list of two lists"),
        ([[GET_BLOCK]], "a list of two lists"),
        ([[], [], 2], "format version 2; upgrade"),
        ([[GET_BLOCK], [[0, 1]]], "the decision [0, 1] is not"),
        ([[GET_BLOCK], [[5, 1]]], "the decision [5, 1] is not"),
        ([[["SampleCategorical", [], [[1], [1]], ["v0"]]], [[0, "0"]]], "step 0 of the trace: "),
    ],
)
def test_a_malformed_trace(json_form, reason):
    sch = chain().schedule()
    with refused(sch, reason):
        Trace.apply_json_to_schedule(json_form, sch)


@pytest.mark.parametrize(
    ("program", "number", "reason"),
    [
        (lambda: matmul(48), 1, "GetLoops gives 3 results here, but 2 in the trace"),
        (lambda: row_sums(50), 2, "its factors must multiply to 50"),
    ],
)
def test_a_trace_for_another_program(program, number, reason):
    sch = program().schedule()
    with refused(sch, f"step {number} of the trace: ", reason):
        sampled().apply_to_schedule(sch)


def test_a_trace_applies_to_a_schedule():
    with pytest.raises(tw.Error, match="not to a Module"):
        sampled().apply_to_schedule(chain().module)


def test_a_step_that_a_trace_could_not_hold_is_refused():
    sch = chain().schedule()
    i, _ = loops_of(sch, "C")
    with refused(sch, "a trace holds 64-bit numbers, strings and lists"):
        sch.sample_categorical([1, 2**70], [1, 0])
    with refused(sch, "a trace holds 64-bit numbers, strings and lists"):
        sch.compute_at("B", i, index=object())


def test_a_trace_that_lacks_a_step():
    broken = Trace(written_by_hand().insts[1:])
    for use in broken.as_json, broken.as_python, lambda: broken.apply_to_schedule(chain().schedule()):
        with pytest.raises(tw.ScheduleError, match=re.escape("step 0 of the trace: no earlier step gives")):
            use()
