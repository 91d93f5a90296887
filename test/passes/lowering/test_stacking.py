import itertools
import random

import pytest

from tilewright import symbolic as sym
from tilewright.passes.lowering.stacking import stack
from tilewright.symbolic.bounds import prove_nonnegative as prove

SIZES = ["0", "3", "7*n", "n*m", "m*m", "2*(n // 3)*k", "min(n, 5)", "k + 1", "n - 4", "5*m"]


@pytest.mark.parametrize(("most_cases", "alignment"), [(2, 1), (2, 64), (32, 8)])
@pytest.mark.parametrize("seed", range(5))
def test_buffers_that_live_at_once_never_overlap(seed, most_cases, alignment, monkeypatch):
    monkeypatch.setattr("tilewright.passes.lowering.stacking._MAX_CASES", most_cases)
    rng = random.Random(seed)
    spans = [(start := rng.randrange(30), start + rng.randrange(12)) for _ in range(30)]
    sizes = [sym.parse_dim(rng.choice(SIZES)) for _ in spans]
    offsets, total = stack(spans, sizes, alignment)
    for _ in range(10):
        values = {name: rng.choice([0, 1, 2, 9, 64, 1000]) for name in "nmk"}
        starts = [sym.evaluate(offset, values) for offset in offsets]
        ends = [start + max(sym.evaluate(n, values), 0) for start, n in zip(starts, sizes, strict=True)]
        assert all(start >= 0 and start % alignment == 0 for start in starts)
        assert max(ends) <= sym.evaluate(total, values)
        for a, b in itertools.combinations(range(len(spans)), 2):
            if spans[a][0] <= spans[b][1] and spans[b][0] <= spans[a][1]:
                assert ends[a] <= starts[b] or ends[b] <= starts[a]


def test_small_buffers_share_the_place_of_a_large_one():
    n = sym.symbol("n")
    assert stack([(0, 1), (2, 4), (3, 4), (4, 5), (0, 5)], [3 * n, n, n, n, n], 1)[1] == 4 * n


def test_heights_that_cross_are_not_put_to_the_prover(monkeypatch):
    """Its failures took minutes for a training step with a symbolic batch and length."""
    sizes = map(sym.parse_dim, ["4096*((n + 31) // 32)*b", "192*b*n", "64*((b*n*n + 3) // 4)"])
    arguments, asked = ([(0, 0), (1, 1), (2, 2)], list(sizes), 1), []
    monkeypatch.setattr(
        "tilewright.symbolic.algebra.prove_nonnegative", lambda x: asked.append(x) or prove(x)
    )
    assert sym.evaluate(stack(*arguments)[1], {"b": 1, "n": 32}) == 16384
    assert all(len(sym.terms(each)) == 1 for each in asked)


def test_the_plan_stays_short_however_many_sizes_are_rounded():
    """A term for each rounded size made a second gradient's plan take minutes."""
    n, m = sym.symbol("n"), sym.symbol("m")
    sizes = [size for k in range(1, 30) for size in (4 * k * n, 4 * k * n * m, 4 * k * n * (m - 1))]
    offsets, total = stack([(k, k + 20) for k in range(len(sizes))], sizes, 64)
    assert max(len(str(each)) for each in (*offsets, total)) < 1000
