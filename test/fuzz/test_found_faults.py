"""What random graphs have found."""

import pytest

import tilewright as tw
from frontends.onnx_models import assert_same, floats, program, reference, weights

each_target = pytest.mark.parametrize("target", ["cpu", "cuda-emulated"])


def check(case, target, *sizes):
    compiled, session = tw.compile(tw.from_onnx(case.model), target), reference(case.model)
    for assignment in sizes:
        feeds = case.feeds(assignment)
        assert_same(compiled(**feeds), session.run(None, feeds))


@each_target
@pytest.mark.parametrize("limit", [2**62, 5000])
def test_tiles_of_an_axis_whose_size_only_a_proof_bounds(target, limit):
    """The last rows but one are at most three, though no term of their number says so."""
    text = """
        head = Slice (x, zero, limit)
        y0 = Slice (head, start, end)
        y1 = MatMul (y0, w)
    """
    operands = {"zero": [0], "limit": [limit], "start": [-4], "end": [-1], "w": weights(3, 5)}
    check(program("slice", text, x=floats("n", 3), **operands), target, {"n": 2}, {"n": 9})
