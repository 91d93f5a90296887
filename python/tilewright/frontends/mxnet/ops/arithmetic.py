"""Elementwise ops. Most binary ones have three names: for equal shapes, broadcasting and a scalar."""

import math
import operator
from collections.abc import Callable
from functools import partial

from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.activations import clamped, hard_sigmoid, sign, softsign, truncated
from tilewright.frontends.arrays import along, as_wide_float, equal, full, where
from tilewright.frontends.mxnet.node import Converter, Node
from tilewright.frontends.training_marks import without_gradient
from tilewright.frontends.values import Value, apply, scalar
from tilewright.frontends.wrappers import broadcasting
from tilewright.tensor_type import FLOATS, itemsize

_Unary = Callable[[Value], Value]
_Binary = Callable[[Value, Value], Value]


def _logical(rule: _Binary) -> _Binary:
    return lambda a, b: rule(a.astype("bool"), b.astype("bool"))


_BINARY: dict[str, _Binary] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "mod": lambda a, b: where(equal(b, 0), 0, apply(elementwise.remainder, a, b)),
    "power": partial(apply, elementwise.power),
    "maximum": partial(apply, elementwise.maximum),
    "minimum": partial(apply, elementwise.minimum),
    "hypot": lambda a, b: apply(
        elementwise.sqrt, (x := a.astype("float64")) * x + (y := b.astype("float64")) * y
    ),
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "lesser": operator.lt,
    "lesser_equal": operator.le,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(partial(apply, elementwise.logical_xor)),
}
_SCALAR_NAMES = {"add": "plus", "sub": "minus"}


def _on_tensors(rule: _Binary) -> Converter:
    """Even a comparison has the element type of its operands."""
    return lambda node, a, b: rule(a, b).astype(a.dtype)


def _with_scalar(rule: _Binary, reflected: bool = False) -> Converter:
    def convert(node: Node, x: Value) -> Value:
        node.ignore("is_int")
        number = node.real("scalar")
        if x.dtype not in FLOATS:
            expect(math.isfinite(number), f"{number} is not a value of {x.dtype}")
            number = math.trunc(number)
        other = scalar(number, x.dtype)
        return (rule(other, x) if reflected else rule(x, other)).astype(x.dtype)

    return convert


def _binary_converters() -> dict[str, Converter]:
    table: dict[str, Converter] = {}
    for name, rule in _BINARY.items():
        plain = f"elemwise_{name}" if name in ("add", "sub", "mul", "div") else f"_{name}"
        table[plain], table[f"broadcast_{name}"] = _on_tensors(rule), broadcasting(_on_tensors(rule))
        table[f"_{_SCALAR_NAMES.get(name, name)}_scalar"] = _with_scalar(rule)
        if name in ("sub", "div", "mod", "power"):
            table[f"_r{_SCALAR_NAMES.get(name, name)}_scalar"] = _with_scalar(rule, reflected=True)
    # Files from before MXNet 0.9 have these.
    for old in "Plus", "Minus", "Mul", "Div":
        name = {"Plus": "add", "Minus": "sub"}.get(old, old.lower())
        table[f"_{old}"], table[f"_{old}Scalar"] = _on_tensors(_BINARY[name]), _with_scalar(_BINARY[name])
    return table


def _rounded_away(x: Value) -> Value:
    whole = truncated(x)
    return where(apply(elementwise.absolute, x - whole) >= 0.5, whole + sign(x), whole)


def _rounded_down(x: Value) -> Value:
    """MXNet's rint takes a tie down, not to the even number."""
    below, above = apply(elementwise.floor, x), apply(elementwise.ceil, x)
    return where(x - below <= above - x, below, above)


def _cube_root(x: Value) -> Value:
    return sign(x) * apply(elementwise.power, apply(elementwise.absolute, x), 1 / 3)


_SAME_NAMES = "ceil cos cosh erf exp expm1 floor log log1p sigmoid sin sinh sqrt tan tanh"
_ON_FLOATS: dict[str, _Unary] = {
    **{name: partial(apply, getattr(elementwise, name)) for name in _SAME_NAMES.split()},
    **{
        f"arc{name}": partial(apply, getattr(elementwise, f"a{name}"))
        for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
    },
    "cbrt": _cube_root,
    "degrees": lambda x: x * (180 / math.pi),
    "fix": truncated,
    "log10": lambda x: apply(elementwise.log, x) / math.log(10),
    "log2": lambda x: apply(elementwise.log, x.astype("float64")) / math.log(2),
    "radians": lambda x: x * (math.pi / 180),
    "rcbrt": lambda x: 1 / _cube_root(x),
    "reciprocal": lambda x: 1 / x,
    "rint": _rounded_down,
    "round": _rounded_away,
    "rsqrt": lambda x: 1 / apply(elementwise.sqrt, x),
    "softsign": softsign,
    "trunc": truncated,
}


def _through_floats(rule: _Unary) -> Converter:
    return lambda node, x: rule(as_wide_float(x)).astype(x.dtype)


def _clip(node: Node, x: Value) -> Value:
    bounds = [node.real(name) for name in ("a_min", "a_max")]
    low, high = (
        scalar(bound, "float64").astype(x.dtype) if x.dtype not in FLOATS else bound for bound in bounds
    )
    return clamped(x, low, high)


def _where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    """A vector chooses whole rows."""
    return where((along(condition, 0, a.rank) if condition.rank == 1 else condition).astype("bool"), a, b)


def _smooth_l1(node: Node, x: Value) -> Value:
    square, size = node.real("scalar", 1) ** 2, apply(elementwise.absolute, x)
    expect(square > 0, "scalar can't be 0")
    return where(size > 1 / square, size - 0.5 / square, x * x * (0.5 * square))


def _common_cast(node: Node, first: Value, *rest: Value) -> list[Value]:
    node.ignore("num_outputs")
    dtype = (min if node.flag("cast_narrow") else max)((x.dtype for x in (first, *rest)), key=itemsize)
    return [x.astype(dtype) for x in (first, *rest)]


CONVERTERS: dict[str, Converter] = {
    **_binary_converters(),
    **{name: _through_floats(rule) for name, rule in _ON_FLOATS.items()},
    **dict.fromkeys(["_copy", "make_loss"], lambda node, x: x),
    "BlockGrad": lambda node, x: without_gradient(x),
    **dict.fromkeys(["Cast", "amp_cast"], lambda node, x: x.astype(node.dtype())),
    **dict.fromkeys(["ElementWiseSum", "add_n"], lambda node, first, *rest: sum(rest, first)),
    "abs": lambda node, x: apply(elementwise.absolute, x),
    "amp_multicast": _common_cast,
    "clip": _clip,
    "hard_sigmoid": lambda node, x: hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5)),
    "logical_not": lambda node, x: equal(x, 0).astype(x.dtype),
    "negative": lambda node, x: -x,
    "ones_like": lambda node, x: full(x.shape, 1, x.dtype),
    "relu": lambda node, x: apply(elementwise.relu, x),
    "sign": lambda node, x: sign(x),
    "smooth_l1": _smooth_l1,
    "square": lambda node, x: x * x,
    "where": _where,
    "zeros_like": lambda node, x: full(x.shape, 0, x.dtype),
}
