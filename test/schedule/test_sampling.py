"""The samplers, and how copy and seed steer them."""

import math

import pytest

import tilewright as tw
from support.schedules import chain, check, loops_of, matmul, outline, refused, row_sums
from tilewright.schedule import ExprRV


def draw(sch):
    return [sch.get(sch.sample_categorical(range(100), [1] * 100)) for _ in range(5)]


def test_perfect_tiles_vary_and_multiply_to_the_extent():
    sch = (program := row_sums(48)).schedule()
    i, _ = loops_of(sch, "C")
    samples = [sch.sample_perfect_tile(i, n=3, max_innermost_factor=4) for _ in range(20)]
    tilings = [tuple(map(sch.get, sample)) for sample in samples]
    assert isinstance(samples[0][0], ExprRV)
    assert len(set(tilings)) > 5
    assert all(math.prod(tiling) == 48 and tiling[-1] <= 4 for tiling in tilings)
    sch.split(i, factors=samples[0])
    assert outline(sch).startswith("i_0:{}(i_1:{}(i_2:{}(".format(*tilings[0]))
    check(sch, program)


def test_a_perfect_tile_of_a_symbolic_extent():
    sch = (program := row_sums("n")).schedule()
    i, _ = loops_of(sch, "C")
    rest, inner = sch.sample_perfect_tile(i, 2)
    assert sch.get(rest) is None
    sch.split(i, [rest, inner])
    assert f"(i_1:{sch.get(inner)}(" in outline(sch)
    check(sch, program)


def test_categorical_follows_its_probabilities():
    sch = (program := row_sums()).schedule()
    assert {sch.get(sch.sample_categorical([2, 4, 8], [0.5, 0, 0.5])) for _ in range(20)} == {2, 8}
    value = sch.sample_categorical([2, 4, 8], [0.2, 0.3, 0.5], decision=1)
    _, inner = sch.split(loops_of(sch, "C")[1], [None, value])
    sch.annotate(inner, "width", value)
    assert "for k_1 in range(4):  # width=4" in str(sch)
    check(sch, program)


@pytest.mark.parametrize(
    ("decision", "loops"),
    [(-2, "i:12(j:16(C))"), (-1, "i:12(j:16(B)) i:12(j:16(C))"), (0, "i:12(j:16(B) j:16(C))")],
)
def test_compute_location(decision, loops):
    sch = (program := chain()).schedule()
    B = sch.get_block("B")
    sch.compute_at(B, sch.sample_compute_location(B, decision=decision))
    assert outline(sch) == loops
    check(sch, program)


def test_only_legal_locations_are_drawn():
    sch = (program := matmul(relu=True)).schedule()
    C = sch.get_block("C")
    sch.vectorize(loops_of(sch, "D")[1])
    assert {repr(sch.sample_compute_location(C)) for _ in range(20)} == {"root", "i"}
    check(sch, program)


def test_samplers_refuse():
    sch = matmul(relu=True).schedule()
    C, (i, _, _) = sch.get_block("C"), loops_of(sch, "C")
    root = sch.sample_compute_location(C, decision=-1)
    for step, arguments, reason in [
        (sch.sample_perfect_tile, (i, 0), "n must be from 1 to 64"),
        (sch.sample_perfect_tile, (i, 2, 16, [5, 2]), "its factors must multiply to 12"),
        (sch.sample_perfect_tile, (i, 2, 16, [12]), "a list of 2 integers"),
        (sch.sample_categorical, ([1, 2], [1.0]), "a probability for each"),
        (sch.sample_categorical, ([1, 2], [0, 0]), "can't be negative, or all 0"),
        (sch.sample_categorical, ([1, 2], [1, 1], 2), "a position from 0 to 1"),
        (sch.sample_compute_location, (C, -2), "only at one of [-1, 0, 1]"),
        (sch.parallel, (root,), "a sampled location that is no loop"),
    ]:
        with refused(sch, f"sch.{step.__name__}(", reason):
            step(*arguments)


def test_seed():
    program = chain()
    first = draw(sch := program.schedule(seed=7))
    assert first == draw(program.schedule(seed=7)) != draw(program.schedule(seed=8))
    assert draw(sch) != first
    sch.seed(7)
    assert draw(sch) == first
    with pytest.raises(tw.Error, match="a seed is an integer or None, not str"):
        sch.seed("7")


def test_copies_draw_apart_but_reproducibly():
    sch, twin = chain().schedule(seed=7), chain().schedule(seed=7)
    assert draw(sch.copy()) == draw(twin.copy()) != draw(sch.copy())


def test_a_copy_goes_on_by_itself():
    sch = (program := chain()).schedule()
    B, (i, _) = sch.get_block("B"), loops_of(sch, "C")
    other = sch.copy()
    sch.compute_inline(B)
    other.compute_at(B, i)
    outer, _ = sch.split(i, [None, 4])
    assert outline(sch) == "i_0:3(i_1:4(j:16(C)))"
    assert outline(other) == "i:12(j:16(B) j:16(C))"
    with refused(other, "belongs to another schedule"):
        other.parallel(outer)
    check(sch, program)
    check(other, program)
