"""Shape arithmetic folds symbolically, and means what it would at run time."""

import itertools

import numpy as np
import pytest

import tilewright as tw
from frontends.onnx_models import check, floats, op, program, reference
from tilewright import symbolic as sym
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import result_types
from tilewright.dialects.module import functions

END, START = 2**63 - 1, -(2**63)
X = floats("n", "m", 6)


def shapes(label, text, **constants):
    """A program that starts with the shape `s` of `x`, and its sizes `n` and `m` as vectors."""
    prologue = "s = Shape (x)  n = Gather (s, zero)  m = Gather (s, one) "
    return program(label, prologue + text, x=X, zero=[0], one=[1], **constants)


def result_shapes(model):
    module = tw.from_onnx(model)
    with mlir_context():
        return [tensor.shape for tensor in result_types(functions(module)["main"])]


SPLIT_HEADS = shapes("heads", "t = Concat<axis=0> (n, m, heads)  y = Reshape (x, t)", heads=[2, -1])
TORCH_EXPAND = shapes(
    "expand",
    """t = Concat<axis=0> (m, free, m, free)  k = Shape (t)
       ones = ConstantOfShape<value = int64[1] {1}> (k)  minus = Mul (ones, free)
       same = Equal (t, minus)  u = Where (same, ones, t)  y = Expand (x, u)""",
    free=[-1],
)
THROUGH_FLOATS = shapes(
    "through-floats",
    """c = Gather (s, two)  f = Cast<to=1> (c)  r = Sqrt (f)  k = Cast<to=7> (r)
       t = Concat<axis=0> (n, k, free)  y = Reshape (x, t)""",
    two=[2],
    free=[-1],
)
TORCH_PAD = shapes(
    "pad",
    """p = Concat<axis=0> (one, n, zero, one, zero, zero)  q = Reshape (p, pairs)
       r = Slice (q, last, start, zero, last)  t = Transpose (r)  u = Reshape (t, last)  y = Pad (x, u)""",
    pairs=[-1, 2],
    last=[-1],
    start=[START],
)

PROGRAMS = [
    SPLIT_HEADS,
    TORCH_EXPAND,
    THROUGH_FLOATS,
    TORCH_PAD,
    shapes("int32", "t = Cast<to=6> (s)  p = ReduceProd (t)  u = Cast<to=7> (p)  y = Reshape (x, u)"),
    shapes(
        "range",
        "a = Squeeze (n)  b = Squeeze (m)  y0 = Range (a, b, up)  y1 = Range (b, a, down)",
        up=2,
        down=-3,
    ),
    shapes(
        "float-range", "a = Squeeze (m)  b = Cast<to=1> (a)  y = Range (unit, b, unit)", unit=np.float32(1)
    ),
    shapes("last-n", "k = Neg (n)  y = Slice (x, k, end, one)", end=[END]),
    shapes("unknown-sign", "k = Sub (n, m)  y = Slice (x, zero, k, one)"),
    shapes("tile", "t = Concat<axis=0> (one, n, one)  y = Tile (x, t)"),
    shapes("as-data", "f = Cast<to=1> (m)  y0 = Div (x, f)  y1 = Concat<axis=0> (s, one)  y2 = Less (n, m)"),
    shapes(
        "rounding", "d = Sub (n, m)  y0 = Div (d, k)  y1 = Mod (d, k)  y2 = Mod<fmod=1> (d, k)", k=[3, -3]
    ),
    shapes("widths", "t = Mul (s, big)  y0 = Cast<to=3> (t)  k = Neg (s)  y1 = Cast<to=2> (k)", big=100),
    shapes("overflow", "y0 = Add (s, end)  y1 = Min (s, end)  y2 = Mul (end, end)", end=END),
]


@pytest.mark.parametrize("case", PROGRAMS, ids=str)
def test_matches_onnx_runtime(case):
    check(case, {"n": 2, "m": 9}, {"n": 7, "m": 3}, {"n": 1, "m": 1})


def test_folded_shapes_are_simple_and_leave_no_ops():
    n, m = sym.symbol("n"), sym.symbol("m")
    assert result_shapes(SPLIT_HEADS.model) == [(n, m, 2, 3)]
    assert result_shapes(TORCH_EXPAND.model) == [(m, n, m, 6)]
    assert result_shapes(THROUGH_FLOATS.model) == [(n, 2, 3 * m)]
    for case in SPLIT_HEADS, TORCH_EXPAND:
        assert str(tw.from_onnx(case.model)).count('"graph.') == 1


@pytest.mark.parametrize("step", [1, 3, -1, -2, END, START])
def test_a_slice_has_the_right_length_for_every_extent(step):
    for start, end in itertools.product([START, -4, -1, 0, 2], [START, -3, 0, 1, 5]):
        case = op("Slice", floats("n"), [start], [end], [0], [step])
        ((length,),), session = result_shapes(case.model), reference(case.model)
        for n in range(7):
            assert sym.evaluate(length, {"n": n}) == len(session.run(None, case.feeds({"n": n}))[0])


@pytest.mark.parametrize(
    ("case", "good", "bad"),
    [
        (op("Squeeze", floats("n", 1)), 2, 1),
        (op("Split", floats("n"), opset=13, outputs=2), 4, 5),
        (op("Reshape", floats("n"), [-1, 2]), 4, 5),
        (op("Expand", floats("n"), [3]), 3, 2),
    ],
    ids=str,
)
def test_what_the_import_assumed_is_checked_at_run_time(case, good, bad):
    executable = tw.compile(tw.from_onnx(case.model))
    executable(**case.feeds({"n": good}))
    with pytest.raises(tw.Error, match=f'node "it".*n = {bad}'):
        executable(**case.feeds({"n": bad}))
