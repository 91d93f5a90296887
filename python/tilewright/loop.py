"""Write a kernel in Python, element by element.

A = loop.placeholder((128, 64), "float32", name="A")
k = loop.reduce_axis(64)
C = loop.compute((128,), lambda i: loop.sum(A[i, k], k), name="C")
module = loop.function([A], [C])
"""

import inspect
from collections.abc import Callable, Iterable, Sequence

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.loop import scalar, tensors
from tilewright.dialects.loop.bounds import check_bounds
from tilewright.dialects.loop.emit import emit_blocks
from tilewright.dialects.loop.explicit import Destination, Explicit, as_condition, serial, when
from tilewright.dialects.loop.scalar import Scalar, ScalarLike
from tilewright.dialects.loop.tensors import Computed, Reducer, Reduction, Tensor
from tilewright.dialects.loop.tensors import reduce_max as max
from tilewright.dialects.loop.tensors import reduce_min as min
from tilewright.dialects.loop.tensors import reduce_sum as sum
from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.symbolic import Dim
from tilewright.tensor_type import TensorType

__all__ = [
    "cast",
    "ceil",
    "compute",
    "cos",
    "erf",
    "exp",
    "explicit",
    "floor",
    "function",
    "log",
    "max",
    "maximum",
    "min",
    "minimum",
    "placeholder",
    "reduce_axis",
    "reducer",
    "select",
    "serial",
    "sin",
    "sqrt",
    "sum",
    "tanh",
    "when",
]


def placeholder(shape: Iterable[Dim | str], dtype: str = "float32", name: str = "input") -> Tensor:
    """An input of a loop function. A string in the shape, such as "n" or "n + 2", is a symbolic size.

    To be compiled as main, a function needs each symbol to be a whole dimension of some input.
    """
    return Tensor(TensorType(tensors.as_shape(shape), dtype), name)


def compute(
    shape: Iterable[Dim | str], rule: Callable[..., ScalarLike | Reduction], name: str = "compute"
) -> Tensor:
    """The tensor whose element at (i, j, ...) is `rule(i, j, ...)`. Its loops take the parameters' names."""
    sizes = tensors.as_shape(shape)
    try:
        bound = inspect.signature(rule).bind(*sizes).arguments
    except TypeError:
        raise Error(
            f"{name} has {len(sizes)} dimensions, so its rule must take {len(sizes)} indices"
        ) from None
    names = [
        each
        for key, value in bound.items()
        for each in ([f"{key}{k}" for k in range(len(value))] if isinstance(value, tuple) else [key])
    ]
    return Computed(sizes, lambda *indices: rule(*map(scalar.index, indices)), name, names)


def explicit(
    shape: Iterable[Dim | str], dtype: str, fill: Callable[[Destination], object], name: str = "explicit"
) -> Tensor:
    """The tensor that `fill(out)` stores into, with `serial` and `when`. It starts as zeros."""
    if not callable(fill):
        raise Error(f"{name} needs a function that fills it")
    return Explicit(TensorType(tensors.as_shape(shape), dtype), fill, name)


def reduce_axis(extent: Dim | str | tuple[int, Dim | str], name: str = "k") -> Scalar:
    """An axis over [0, extent) for `sum`, `max`, `min` or a `reducer`. TVM's `(0, extent)` is taken too."""
    if isinstance(extent, tuple):
        if len(extent) != 2 or scalar.as_dim(extent[0]) != 0:
            raise Error("a reduction axis starts at 0; add the start to it where it is used")
        extent = extent[1]
    if not isinstance(name, str):
        raise Error(f"an axis's name must be a string, not {name!r}")
    return scalar.index(tensors.reduce_axis(tensors.as_size(extent), name))


def reducer(combine: Callable[[Scalar, Scalar], ScalarLike], identity: float) -> Reducer:
    """A reduction like `sum`. Schedules trust `combine` to be associative and commutative."""
    if not callable(combine):
        raise Error("a reducer needs a function of two values")
    if not isinstance(identity, int | float):
        raise Error(f"a reducer's identity must be a number, not {type(identity).__name__}")
    return tensors.reducer(combine, lambda dtype: scalar.constant(identity, dtype))


def select(condition: Scalar, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Only the side taken is computed, so the condition can guard an index."""
    return scalar.branch(as_condition(condition), then, otherwise)


def cast(value: ScalarLike, dtype: str) -> Scalar:
    """The same as `value.astype(dtype)`, for numbers too."""
    is_exact = isinstance(value, int) and dtype != "bool"
    source = "float64" if isinstance(value, float) else dtype if is_exact else None
    return scalar.as_scalar(value, source).astype(dtype)


def maximum(a: ScalarLike, b: ScalarLike) -> Scalar:
    return scalar.apply("max", a, b)


def minimum(a: ScalarLike, b: ScalarLike) -> Scalar:
    return scalar.apply("min", a, b)


def _on_floats(name: str) -> Callable[[ScalarLike], Scalar]:
    return lambda value: scalar.apply(name, float(value) if isinstance(value, int) else value)


exp, log, sqrt, tanh, erf = map(_on_floats, ["exp", "log", "sqrt", "tanh", "erf"])
sin, cos, floor, ceil = map(_on_floats, ["sin", "cos", "floor", "ceil"])


def function(inputs: Sequence[Tensor], outputs: Sequence[Tensor], name: str = "main") -> Module:
    """A module with one function, which computes the outputs from the inputs, which are placeholders."""
    for given in inputs, outputs:
        if not isinstance(given, Sequence) or not all(isinstance(tensor, Tensor) for tensor in given):
            raise Error("loop.function takes a list of input tensors and a list of output tensors")
    if any(type(tensor) is not Tensor for tensor in inputs) or len(set(inputs)) != len(inputs):
        raise Error("each input of loop.function must be a placeholder, and be listed once")
    if not outputs:
        raise Error("loop.function needs at least one output")
    module = Module()
    with mlir_context():
        with ir.InsertionPoint(module.mlir.body):
            kernel = begin_function(name, [tensor.type for tensor in inputs])
        end_function(kernel, emit_blocks(kernel, inputs, outputs))
        set_names(kernel, _distinct_names(inputs), _distinct_names(outputs))
        check_bounds(kernel)
    return module


def _distinct_names(given: Sequence[Tensor]) -> list[str]:
    names: list[str] = []
    for tensor in given:
        names.append(fresh_name(tensor.name, names))
    return names
