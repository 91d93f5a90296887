"""Any sequence of steps gives the right result, or is refused."""

import pytest

from support.random_schedules import check_seed


@pytest.mark.parametrize(
    "first", [pytest.param(first, marks=[pytest.mark.models] * (first >= 80)) for first in range(0, 240, 40)]
)
def test_random_sequences(first):
    accepted = 0
    for seed in range(first, first + 40):
        accepted += sum(count for (_, taken), count in check_seed(seed).items() if taken)
    # A schedule that refused everything would be right too.
    assert accepted > 40 * 4


def test_copies_of_a_producer_that_get_merged():
    assert check_seed(1377)["compute_at", True] > 0


def test_a_ragged_band_inside_another():
    assert check_seed(3426)["decompose_reduction", True] > 0
