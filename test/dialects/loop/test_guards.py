import numpy as np
import pytest

import tilewright as tw
from tilewright import loop


def shifted(rule):
    a = loop.placeholder(("n",), name="A")
    return loop.function([a], [loop.compute(("n",), lambda i: rule(a, i))])


@pytest.mark.parametrize(
    "rule", [lambda a, i: loop.select(i == 0, 0, a[i - 1]), lambda a, i: loop.select(i != 0, a[i - 1], 0)]
)
def test_equality_at_the_edge_guards_a_read(rule):
    assert tw.compile(shifted(rule))(np.array([1, 2, 3], "float32")).tolist() == [0, 1, 2]


def test_equality_elsewhere_does_not():
    with pytest.raises(tw.Error, match="may reach outside"):
        shifted(lambda a, i: loop.select(i != 1, a[i - 1], 0))
