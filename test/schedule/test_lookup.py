"""Finding blocks and loops, and what handles stand for."""

import pytest

import tilewright as tw
from support.schedules import chain, check, loops_of, matmul, outline, refused, softmax
from tilewright.schedule import BlockRV, LoopRV


def names(handles):
    return [repr(handle).strip('"') for handle in handles]


def test_blocks_and_their_neighbours():
    sch = (program := softmax()).schedule()
    E = sch.get_block("E")
    assert isinstance(E, BlockRV)
    assert names(sch.get_producers(E)) == ["M"]
    assert names(sch.get_consumers(E)) == ["S", "Y"]
    assert sch.get_producers(sch.get_block("M")) == sch.get_consumers(sch.get_block("Y")) == []
    assert names(sch.get_child_blocks(sch.get_block("root"))) == ["M", "E", "S", "Y"]
    assert sch.get_child_blocks(E) == []
    check(sch, program)


def test_loops_and_children_follow_compute_at():
    sch = (program := matmul(relu=True)).schedule()
    i, j = loops_of(sch, "D")
    assert isinstance(i, LoopRV)
    sch.compute_at(sch.get_block("C"), i)
    assert names(loops_of(sch, "C")) == ["i", "j", "k"]
    assert names(sch.get_child_blocks(i)) == ["C", "D"]
    assert names(sch.get_child_blocks(j)) == ["D"]
    check(sch, program)


def test_a_name_stands_for_its_block():
    sch = (program := chain()).schedule()
    sch.compute_at("B", sch.get_loops("C")[0])
    assert outline(sch) == "i:12(j:16(B) j:16(C))"
    assert sch.trace.as_python()[2:] == [
        'b3 = sch.get_block(name="B", func_name="main")',
        "sch.compute_at(block=b3, loop=l1, preserve_unit_loops=False, index=-1)",
    ]
    with refused(sch, 'sch.compute_inline("C")', "is an output"):
        sch.compute_inline("C")
    with refused(sch, 'sch.get_loops("Z")', "the blocks are B, C"):
        sch.get_loops("Z")
    check(sch, program)


def test_unknown_names():
    sch = chain().schedule()
    with refused(sch, 'sch.get_block("Z"): there is no such block; the blocks are B, C'):
        sch.get_block("Z")
    with refused(sch, "there is no such loop function; the module has main"):
        sch.get_block("B", func_name="other")


@pytest.mark.parametrize("step", ["get_loops", "get_producers", "get_consumers", "get_child_blocks"])
def test_a_stale_block(step):
    sch = chain().schedule()
    sch.compute_inline(B := sch.get_block("B"))
    with refused(sch, f'sch.{step}("B"): block "B" is stale'):
        getattr(sch, step)(B)


def test_a_stale_block_stays_stale_when_its_name_returns():
    sch = chain().schedule()
    B = sch.get_block("B")
    sch.compute_inline(first := sch.cache_read(B, 0, "local"))
    assert repr(sch.cache_read(B, 0, "local")) == repr(first)
    with refused(sch, "is stale"):
        sch.get_loops(first)


def test_a_stale_loop():
    sch = chain().schedule()
    i, _ = loops_of(sch, "C")
    sch.split(i, [None, 4])
    with refused(sch, "sch.parallel(i): loop i is stale"):
        sch.parallel(i)


def test_handles_of_the_wrong_sort():
    sch = (program := chain()).schedule()
    B, root, (foreign, _) = sch.get_block("B"), sch.get_block("root"), loops_of(program.schedule(), "B")
    with refused(sch, 'expected a loop, not "B"'):
        sch.parallel(B)
    with refused(sch, "i belongs to another schedule"):
        sch.parallel(foreign)
    with refused(sch, "the root block is the whole function"):
        sch.get_loops(root)


def test_a_schedule_needs_a_module():
    with pytest.raises(tw.Error, match="Schedule takes a Module, not str"):
        tw.Schedule("func.func @main()")


def test_the_module_that_was_given_is_left_alone():
    before = str((program := chain()).module)
    sch = program.schedule()
    sch.compute_inline(sch.get_block("B"))
    assert str(sch.mod) != before == str(program.module)
