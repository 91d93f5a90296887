"""Elementwise ops. Operands broadcast as in numpy, and a Python number takes the tensor's element type."""

from collections.abc import Callable

from mlir import ir

from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import GraphOp, expect
from tilewright.dialects.graph.ops import converted
from tilewright.dialects.types import type_of
from tilewright.graph.expr import Expr, operator
from tilewright.graph.ops.arguments import DType, Operand, as_dtype, tensor, tensors
from tilewright.tensor_type import FLOATS


def _unary(op: GraphOp, summary: str) -> Callable[..., Expr]:
    def function(x: Operand) -> ir.Value:
        return op(tensor(x))

    return _publish(function, op.name, summary)


def _binary(op: GraphOp, summary: str) -> Callable[..., Expr]:
    def function(a: Operand, b: Operand) -> ir.Value:
        return op(*tensors(op.name, a, b))

    return _publish(function, op.name, summary)


def _publish(function: Callable[..., ir.Value], name: str, summary: str) -> Callable[..., Expr]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return operator(function)


add = _binary(elementwise.add, "a + b. Integers wrap around.")
subtract = _binary(elementwise.subtract, "a - b.")
multiply = _binary(elementwise.multiply, "a * b.")
floor_divide = _binary(elementwise.floor_divide, "a // b. An integer divided by 0 gives 0.")
remainder = _binary(elementwise.remainder, "a % b, which has the sign of b.")
power = _binary(elementwise.power, "a ** b. A negative power of an integer rounds toward zero.")
maximum = _binary(elementwise.maximum, "The larger of each pair, or NaN if either is.")
minimum = _binary(elementwise.minimum, "The smaller of each pair, or NaN if either is.")
equal = _binary(elementwise.equal, "a == b.")
less = _binary(elementwise.less, "a < b.")
less_equal = _binary(elementwise.less_equal, "a <= b.")
logical_and = _binary(elementwise.logical_and, "a & b, on bools.")
logical_or = _binary(elementwise.logical_or, "a | b, on bools.")
logical_xor = _binary(elementwise.logical_xor, "a ^ b, on bools.")

logical_not = _unary(elementwise.logical_not, "~x, on bools.")
isnan = _unary(elementwise.isnan, "Whether each element is NaN.")
negative = _unary(elementwise.negative, "-x.")
absolute = _unary(elementwise.absolute, "|x|.")
floor = _unary(elementwise.floor, "Round down.")
ceil = _unary(elementwise.ceil, "Round up.")
rint = _unary(elementwise.rint, "Round to the nearest whole number, and to the even one in a tie.")
sqrt = _unary(elementwise.sqrt, "The square root.")
exp = _unary(elementwise.exp, "e ** x.")
log = _unary(elementwise.log, "The natural logarithm.")
sin = _unary(elementwise.sin, "The sine.")
cos = _unary(elementwise.cos, "The cosine.")
tanh = _unary(elementwise.tanh, "The hyperbolic tangent.")
erf = _unary(elementwise.erf, "The error function.")
relu = _unary(elementwise.relu, "maximum(x, 0).")
sigmoid = _unary(elementwise.sigmoid, "1 / (1 + exp(-x)).")
stop_gradient = _unary(elementwise.stop_gradient, "x, through which no gradient passes.")


@operator
def gelu(x: Operand, approximate: bool = False) -> ir.Value:
    """x * (1 + erf(x / sqrt(2))) / 2, or its approximation with tanh."""
    return (elementwise.gelu_tanh if approximate else elementwise.gelu)(tensor(x))


@operator
def divide(a: Operand, b: Operand) -> ir.Value:
    """a / b, on floats."""
    a, b = tensors("divide", a, b)
    dtype = type_of(a).dtype
    expect(dtype in FLOATS, f"/ is not defined on {dtype}: use //, or convert with astype first")
    return elementwise.divide(a, b)


@operator
def not_equal(a: Operand, b: Operand) -> ir.Value:
    """a != b."""
    return elementwise.logical_not(elementwise.equal(*tensors("not_equal", a, b)))


@operator
def greater(a: Operand, b: Operand) -> ir.Value:
    """a > b."""
    return elementwise.less(*reversed(tensors("greater", a, b)))


@operator
def greater_equal(a: Operand, b: Operand) -> ir.Value:
    """a >= b."""
    return elementwise.less_equal(*reversed(tensors("greater_equal", a, b)))


@operator
def ewise_fma(a: Operand, b: Operand, c: Operand) -> ir.Value:
    """a*b + c, with the product not rounded."""
    return elementwise.ewise_fma(*tensors("ewise_fma", a, b, c))


@operator
def where(condition: Operand, a: Operand, b: Operand) -> ir.Value:
    """`a` where the condition holds, and `b` elsewhere."""
    return elementwise.where(tensor(condition), *tensors("where", a, b))


@operator
def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> ir.Value:
    """Keep within the limits that are given."""
    for op, limit in (elementwise.maximum, min), (elementwise.minimum, max):
        if limit is not None:
            x = op(*tensors("clip", x, limit))
    return tensor(x)


@operator
def astype(x: Operand, dtype: DType) -> ir.Value:
    """Convert. Floats become integers by rounding toward zero, and saturate."""
    # A Python float is a float64, and would lose digits on a way through float32.
    return converted(tensor(x, "float64" if isinstance(x, float) else None), as_dtype(dtype))
