"""The tests of the ops on the CPU, with their oracles and tolerances, run again on the emulated GPU."""

from functools import partial

import pytest

import tilewright as tw
from dialects.graph import test_halves as halves
from dialects.graph import test_ops as table
from dialects.graph import test_updates as updates
from graph import test_ops as public
from support.graphs import check

# The first row of each op. The default run takes every other one.
SAMPLE = {row.id.partition("-")[0]: row for row in table.ROWS[::-1]}


@pytest.fixture(autouse=True)
def emulated(monkeypatch):
    monkeypatch.setattr(tw, "compile", partial(tw.compile, target="cuda-emulated"))


@pytest.mark.parametrize(("function", "oracle", "arrays"), [*SAMPLE.values()][::2])
def test_a_sample_of_the_ops(function, oracle, arrays):
    check(function, oracle, *arrays, symbolic=table.SYMBOLIC)


def again(module, names):
    """A class of these tests, with their parameters."""
    marks = [pytest.mark.models, *([module.pytestmark] if hasattr(module, "pytestmark") else [])]
    tests = {f"test_{name}": staticmethod(getattr(module, f"test_{name}")) for name in names.split()}
    return type("Again", (), tests | {"pytestmark": marks})


TestTable = again(
    table,
    "op unary binary integers_wrap_and_never_trap cast cast_to_integers_saturates sizes_as_data "
    "concatenate_many",
)
TestHalves = again(halves, "op elementwise float64_is_rounded_once sums_accumulate_in_float32")
TestUpdates = again(updates, "math bits bitcast scatters_combine_repeated_and_negative_indices cumulative")
TestPublicOps = again(
    public,
    "like_numpy every_dtype layers windows matmul_layouts matmul_out_dtype sizes_from_data "
    "dropout_in_training",
)
