"""Elementwise ops. Operands broadcast as in numpy, and must have one element type."""

import math
from collections.abc import Callable

from tilewright.dialects.attributes import String
from tilewright.dialects.graph.adjoints import FLAT, GRADIENTS, Gradients, Term, emit, gradient_of
from tilewright.dialects.graph.declare import GraphOp, Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.loop.scalar import Scalar, apply, constant, floored_remainder, reinterpreted, select
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.symbolic import Dim, Shape, format_shape
from tilewright.tensor_type import DTYPES, FLOATS, INTEGERS, NUMBERS, STORED, check_dtype, itemsize

BOOL = ("bool",)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Only a size that is 1 at compile time stretches. Other sizes have to be equal."""
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size != 1:
                problem = f"can't broadcast {' with '.join(map(format_shape, shapes))}"
                result[axis] = require_equal(result[axis], size, problem)
    return tuple(result)


def broadcast_index(shape: Shape, indices: Shape) -> Shape:
    """Where a tensor of this shape is read for the element at `indices` of a larger one."""
    own = indices[len(indices) - len(shape) :]
    return tuple(0 if size == 1 else index for size, index in zip(shape, own, strict=True))


def _map(name: str, rule: Callable[..., Scalar], *tensors: Tensor) -> Tensor:
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return compute(shape, lambda *i: rule(*(t[broadcast_index(t.shape, i)] for t in tensors)), name)


def _unary(name: str, dtypes: tuple[str, ...], rule: str | Callable[[Scalar], Scalar]) -> GraphOp:
    def definition(x: Tensor) -> Tensor:
        expect_dtype(name, dtypes, x)
        return _map(name, _as_rule(rule), x)

    return declare(Kind.ELEMENTWISE, name)(definition)


def _binary(name: str, dtypes: tuple[str, ...], rule: str | Callable[[Scalar, Scalar], Scalar]) -> GraphOp:
    def definition(a: Tensor, b: Tensor) -> Tensor:
        expect_dtype(name, dtypes, a, b)
        return _map(name, _as_rule(rule), a, b)

    return declare(Kind.ELEMENTWISE, name)(definition)


def _as_rule(rule: str | Callable[..., Scalar]) -> Callable[..., Scalar]:
    return (lambda *values: apply(rule, *values)) if isinstance(rule, str) else rule


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if base.dtype in FLOATS:
        return apply("pow", base, exponent)
    result, square, rest = constant(1, base.dtype), base, exponent
    for _ in range(8 * itemsize(base.dtype)):
        result = select((rest & 1) != 0, result * square, result)
        square, rest = square * square, apply("div", rest, 2)
    return select((exponent < 0) & (abs(base) != 1), 0, result)


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + apply("exp", -x))


def _gelu_tanh(x: Scalar) -> Scalar:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which costs one exp.
    scale = 2 * math.sqrt(2 / math.pi)
    return x / (1 + apply("exp", x * (-scale - 0.044715 * scale * (x * x))))


def log_one_plus(x: Scalar) -> Scalar:
    # log(u) / (u - 1) hardly changes with u, so the rounding of u cancels.
    u = 1 + x
    return select((u == 1) | (u == math.inf), x, apply("log", u) * (x / (u - 1)))


def _expm1(x: Scalar) -> Scalar:
    u = apply("exp", x)
    return select(abs(x) < 0.5, select(u == 1, x, (u - 1) * (x / apply("log", u))), u - 1)


add = _binary("add", NUMBERS, "add")
subtract = _binary("subtract", NUMBERS, "sub")
multiply = _binary("multiply", NUMBERS, "mul")
divide = _binary("divide", NUMBERS, "div")  # Integers round toward zero.
floor_divide = _binary("floor_divide", NUMBERS, "floordiv")
fmod = _binary("fmod", NUMBERS, "rem")  # The sign of the dividend.
remainder = _binary("remainder", NUMBERS, floored_remainder)  # The sign of the divisor.
power = _binary("power", NUMBERS, _power)  # Integers round toward zero.
maximum = _binary("maximum", NUMBERS, "max")
minimum = _binary("minimum", NUMBERS, "min")

equal = _binary("equal", DTYPES, "eq")
less = _binary("less", NUMBERS, "lt")
less_equal = _binary("less_equal", NUMBERS, "le")
logical_and = _binary("logical_and", BOOL, "and")
logical_or = _binary("logical_or", BOOL, "or")
logical_xor = _binary("logical_xor", BOOL, "xor")
logical_not = _unary("logical_not", BOOL, lambda x: apply("xor", x, True))
isnan = _unary("isnan", FLOATS, lambda x: apply("ne", x, x))

bitwise_and = _binary("bitwise_and", INTEGERS, "and")
bitwise_or = _binary("bitwise_or", INTEGERS, "or")
bitwise_xor = _binary("bitwise_xor", INTEGERS, "xor")
bitwise_not = _unary("bitwise_not", INTEGERS, lambda x: ~x)
left_shift = _binary("left_shift", INTEGERS, "shl")
right_shift = _binary("right_shift", INTEGERS, "shr")  # A signed integer keeps its sign.

negative = _unary("negative", NUMBERS, "neg")
absolute = _unary("absolute", NUMBERS, "abs")
relu = _unary("relu", NUMBERS, lambda x: apply("max", x, 0))
floor = _unary("floor", FLOATS, "floor")
ceil = _unary("ceil", FLOATS, "ceil")
rint = _unary("rint", FLOATS, "roundeven")
sqrt = _unary("sqrt", FLOATS, "sqrt")
exp = _unary("exp", FLOATS, "exp")
log = _unary("log", FLOATS, "log")
sin = _unary("sin", FLOATS, "sin")
cos = _unary("cos", FLOATS, "cos")
tanh = _unary("tanh", FLOATS, "tanh")
log1p = _unary("log1p", FLOATS, log_one_plus)
expm1 = _unary("expm1", FLOATS, _expm1)
tan = _unary("tan", FLOATS, "tan")
asin = _unary("asin", FLOATS, "asin")
acos = _unary("acos", FLOATS, "acos")
atan = _unary("atan", FLOATS, "atan")
sinh = _unary("sinh", FLOATS, "sinh")
cosh = _unary("cosh", FLOATS, "cosh")
asinh = _unary("asinh", FLOATS, "asinh")
acosh = _unary("acosh", FLOATS, "acosh")
atanh = _unary("atanh", FLOATS, "atanh")
atan2 = _binary("atan2", FLOATS, "atan2")
erf = _unary("erf", FLOATS, "erf")
sigmoid = _unary("sigmoid", FLOATS, _sigmoid)
gelu = _unary("gelu", FLOATS, lambda x: 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5))))
gelu_tanh = _unary("gelu_tanh", FLOATS, _gelu_tanh)


@declare(Kind.ELEMENTWISE)
def ewise_fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """a*b + c, with the product not rounded."""
    expect_dtype("ewise_fma", NUMBERS, a, b, c)
    return _map("ewise_fma", _as_rule("fma") if a.dtype in FLOATS else lambda x, y, z: x * y + z, a, b, c)


@declare(Kind.ELEMENTWISE, widens=False)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    expect(condition.dtype == "bool", f"where needs a bool condition, not {condition.dtype}")
    expect_dtype("where", STORED, a, b)
    return _map("where", select, condition, a, b)


@declare(Kind.ELEMENTWISE, widens=False)
def cast(x: Tensor, *, dtype: String) -> Tensor:
    """Floats become integers by rounding toward zero, and saturate."""
    return _map("cast", lambda value: value.astype(dtype), x)


@declare(Kind.ELEMENTWISE, widens=False)
def bitcast(x: Tensor, *, dtype: String) -> Tensor:
    """The same bits, as another type of that width."""
    fits = itemsize(check_dtype(dtype)) == itemsize(x.dtype) and "bool" not in (dtype, x.dtype)
    expect(fits, f"can't read the bits of {x.dtype} as {dtype}")
    return _map("bitcast", lambda value: reinterpreted(value, dtype), x)


@declare(Kind.ELEMENTWISE, widens=False)
def stop_gradient(x: Tensor) -> Tensor:
    """`x`, as a constant for whatever differentiates it."""
    return _map("stop_gradient", lambda value: value, x)


@gradient_of(cast)
def _cast_gradient(g: Term, _: Term, x: Term, *, dtype: str) -> Gradients:
    return [g.astype(x.dtype)]


@gradient_of(power)
def _power_gradient(g: Term, y: Term, a: Term, b: Term) -> Gradients:
    """a ** 0 and 0 ** b are constants. The operands are replaced, so that no gradient of this meets a NaN."""
    lower = emit(power, a, emit(where, b.equals(0) & a.equals(0), 0, b - 1))
    return [g * b * lower, g * y * emit(log, emit(where, a.equals(0), 1, a))]


@gradient_of(atan2)
def _atan2_gradient(g: Term, _: Term, a: Term, b: Term) -> Gradients:
    """At the origin it is 0."""
    square = a * a + b * b
    share = g / emit(where, square.equals(0), 1, square)
    return [share * b, -(share * a)]


def _to_the_chosen(g: Term, a: Term, b: Term, is_b_chosen: Term, is_a_chosen: Term) -> Gradients:
    """A tie is shared evenly."""
    shared = emit(where, a.equals(b), g * 0.5, g)
    return [emit(where, is_b_chosen, 0, shared), emit(where, is_a_chosen, 0, shared)]


@gradient_of(gelu)
def _gelu_gradient(g: Term, _: Term, x: Term) -> Gradients:
    density = emit(exp, x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return [g * (0.5 + 0.5 * emit(erf, x * math.sqrt(0.5)) + x * density)]


@gradient_of(gelu_tanh)
def _gelu_tanh_gradient(g: Term, _: Term, x: Term) -> Gradients:
    scale, square = 2 * math.sqrt(2 / math.pi), x * x
    gate = emit(sigmoid, x * (scale + 0.044715 * scale * square))
    return [g * (gate + x * gate * (1 - gate) * (scale + 3 * 0.044715 * scale * square))]


FLAT.update([floor, ceil, rint, floor_divide, stop_gradient])
# Where the result is enough, the rule leaves the operand alone, which then needn't be kept.
GRADIENTS.update(
    {
        add: lambda g, y, a, b: [g, g],
        subtract: lambda g, y, a, b: [g, -g],
        multiply: lambda g, y, a, b: [g * (a + a), None] if a.value == b.value else [g * b, g * a],
        divide: lambda g, y, a, b: [(share := g / b), -(share * y)],
        fmod: lambda g, y, a, b: [g, g * emit(rint, (y - a) / b)],
        remainder: lambda g, y, a, b: [g, -(g * emit(floor_divide, a, b))],
        maximum: lambda g, y, a, b: _to_the_chosen(g, a, b, a < b, b < a),
        minimum: lambda g, y, a, b: _to_the_chosen(g, a, b, b < a, a < b),
        ewise_fma: lambda g, y, a, b, c: [g * b, g * a, g],
        where: lambda g, y, test, a, b: [None, emit(where, test, g, 0), emit(where, test, 0, g)],
        negative: lambda g, y, x: [-g],
        absolute: lambda g, y, x: [g * ((x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))],
        relu: lambda g, y, x: [emit(where, y <= 0, 0, g)],
        sqrt: lambda g, y, x: [g / (y + y)],
        exp: lambda g, y, x: [g * y],
        expm1: lambda g, y, x: [g * emit(exp, x)],
        log: lambda g, y, x: [g / x],
        log1p: lambda g, y, x: [g / (1 + x)],
        sin: lambda g, y, x: [g * emit(cos, x)],
        cos: lambda g, y, x: [-(g * emit(sin, x))],
        tan: lambda g, y, x: [g * (1 + y * y)],
        asin: lambda g, y, x: [g / emit(sqrt, (1 - x) * (1 + x))],
        acos: lambda g, y, x: [-g / emit(sqrt, (1 - x) * (1 + x))],
        atan: lambda g, y, x: [g / (1 + x * x)],
        sinh: lambda g, y, x: [g * emit(cosh, x)],
        cosh: lambda g, y, x: [g * emit(sinh, x)],
        tanh: lambda g, y, x: [g * (1 - y * y)],
        asinh: lambda g, y, x: [g / emit(cosh, y)],
        acosh: lambda g, y, x: [g / emit(sinh, y)],
        atanh: lambda g, y, x: [g / ((1 - x) * (1 + x))],
        erf: lambda g, y, x: [g * (2 / math.sqrt(math.pi)) * emit(exp, -(x * x))],
        sigmoid: lambda g, y, x: [g * (y * (1 - y))],
    }
)
