"""What an importer computes with: IR values, and shape arithmetic that has not become IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import checks, constants, elementwise, movement
from tilewright.dialects.graph.declare import GraphOp, Requirement, expect
from tilewright.dialects.graph.ops import concatenate
from tilewright.dialects.graph.slices import is_beyond_any_size
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import defining_op
from tilewright.dialects.weights import Array
from tilewright.frontends.folding import RULES
from tilewright.symbolic import Dim, Expr
from tilewright.tensor_type import FLOATS, NARROW, TensorType

# Enough for the pads of any real tensor. Anything larger is data, not a shape.
_FOLDED_ELEMENTS = 32
_EXACT_IN_FLOAT32 = 2**24
# Arithmetic on sizes can double an expression at each step. Past these it is left for run time.
_FOLDED_TERMS, _FOLDED_TEXT = 64, 4000


@dataclass(frozen=True)
class Call:
    op: GraphOp
    operands: Sequence[Value]
    attributes: dict[str, Any]


def _operator(op: GraphOp, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda self, other: apply(op, other, self) if reflected else apply(op, self, other)


class Value:
    """A tensor. If its `elements` are known, as an object array of `Dim`s, its IR is built on first use.

    `call` is the op that would have folded, had its operands been known.
    """

    def __init__(self, tensor: TensorType, mlir: ir.Value | None = None, elements: Array | None = None):
        self.type, self._mlir, self.elements = tensor, mlir, elements
        self.shape, self.dtype, self.rank = tensor.shape, tensor.dtype, tensor.rank
        self.call: Call | None = None

    @property
    def mlir(self) -> ir.Value:
        if self._mlir is not None:
            return self._mlir
        assert self.elements is not None
        built = _materialize(self.elements, self.dtype)
        # What a branch or a loop builds can't be used after it.
        if ir.InsertionPoint.current.block.owner.operation.name == "func.func":
            self._mlir = built
        return built

    __add__, __radd__ = _operator(elementwise.add), _operator(elementwise.add, True)
    __sub__, __rsub__ = _operator(elementwise.subtract), _operator(elementwise.subtract, True)
    __mul__, __rmul__ = _operator(elementwise.multiply), _operator(elementwise.multiply, True)
    __truediv__, __rtruediv__ = _operator(elementwise.divide), _operator(elementwise.divide, True)
    __lt__, __gt__ = _operator(elementwise.less), _operator(elementwise.less, True)
    __le__, __ge__ = _operator(elementwise.less_equal), _operator(elementwise.less_equal, True)
    __or__, __and__ = _operator(elementwise.logical_or), _operator(elementwise.logical_and)

    def __invert__(self) -> Value:
        return apply(elementwise.logical_not, self)

    def __neg__(self) -> Value:
        return apply(elementwise.negative, self)

    def astype(self, dtype: str) -> Value:
        return self if dtype == self.dtype else apply(elementwise.cast, self, dtype=dtype)

    def reshape(self, shape: Sequence[Dim]) -> Value:
        return self if tuple(shape) == self.shape else apply(movement.reshape, self, shape=shape)


Operand: TypeAlias = Value | Expr | float


def from_ir(value: ir.Value) -> Value:
    return Value(type_of(value), value)


def from_array(array: Array, store: dict[str, Array]) -> Value:
    """A constant. A large array goes into `store`, and must not change afterwards."""
    tensor = TensorType(array.shape, array.dtype.name)
    if tensor.dtype in FLOATS or not _is_small(tensor):
        return from_ir(constants.constant(array, store))
    return Value(tensor, elements=as_elements(array))


def from_weight(array: Array, store: dict[str, Array], name: str, is_buffer: bool = False) -> Value:
    """A constant that keeps the name that the model has for it, if it can have a gradient."""
    value = from_array(array, store)
    if value.dtype in FLOATS:
        constants.set_name(defining_op(value.mlir), name, is_buffer)
    return value


def from_sizes(sizes: Sequence[Dim]) -> Value:
    return Value(TensorType((len(sizes),), "int64"), elements=np.array(sizes, object))


def as_elements(array: Array) -> Array:
    return (array.astype(np.uint8) if array.dtype == bool else array).astype(object)


def scalar(number: Expr | float, dtype: str) -> Value:
    if isinstance(number, Expr):
        return from_sizes([number]).reshape(()).astype(dtype)
    if dtype in NARROW:
        return scalar(number, "float32").astype(dtype)
    if dtype in FLOATS:
        return from_ir(constants.scalar(number, dtype))
    expect(number % 1 == 0 and _wrap(int(number), dtype) == number, f"{number} is not a value of {dtype}")
    return Value(TensorType((), dtype), elements=np.array(int(number), object))


def apply(op: GraphOp, *operands: Operand, **attributes: Any) -> Value:
    """Fold or build a graph op. Numbers among the operands take the element type of the last tensor."""
    tensors = [operand for operand in operands if isinstance(operand, Value)]
    values = [x if isinstance(x, Value) else scalar(x, tensors[-1].dtype) for x in operands]
    plain = {key: tuple(v) if isinstance(v, list | range) else v for key, v in attributes.items()}
    call = Call(op, values, plain)
    tensor, _ = op.infer([value.type for value in values], plain)
    foldable = (
        op in RULES and _is_small(tensor) and not any(value.dtype in FLOATS + NARROW for value in values)
    )
    if foldable and (elements := fold(call, tensor)) is not None:
        return Value(tensor, elements=elements)
    result = Value(tensor, op(*(value.mlir for value in values), **plain))
    result.call = call if foldable else None
    return result


def require_at_most(a: Dim, b: Dim, problem: str) -> None:
    """Refuse now if it can't hold, or check at run time if it may not."""
    expect(not sym.prove_less(b, a), problem)
    if not sym.prove_nonnegative(b - a):
        checks.require(Requirement(a, "<=", b))


def require_equal(a: Dim, b: Dim, problem: str) -> None:
    expect(not sym.prove_less(a, b) and not sym.prove_less(b, a), problem)
    if a != b:
        checks.require(Requirement(a, "==", b))


def fold(call: Call, result: TensorType) -> Array | None:
    if any(operand.elements is None for operand in call.operands):
        return None
    exact = np.array(RULES[call.op](*(x.elements for x in call.operands), **call.attributes), object)
    elements = [None if element is None else _stored(element, result.dtype) for element in exact.flat]
    return None if None in elements else np.array(elements, object).reshape(result.static_shape)


def _is_small(tensor: TensorType) -> bool:
    if not tensor.is_static or tensor.rank > _FOLDED_ELEMENTS or tensor.dtype in NARROW:
        return False
    return max(sym.interval(size)[1] for size in (tensor.size, *tensor.shape)) <= _FOLDED_ELEMENTS


def _stored(element: Dim, dtype: str) -> Dim | None:
    """What an exact result becomes in an element type, if a `Dim` can say so."""
    if len(sym.terms(element)) > _FOLDED_TERMS or len(str(element)) > _FOLDED_TEXT:
        return None
    if dtype in FLOATS:
        return None if isinstance(element, int) and abs(element) > _EXACT_IN_FLOAT32 else element
    if isinstance(element, int):
        return _wrap(element, dtype)
    if dtype == "bool":
        return element
    if _has_huge_constant(element):
        return None
    if dtype == "int64":
        return element
    least, greatest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    low, high = sym.interval(element)
    if dtype == "int32" and low <= greatest and least <= high:
        # TensorFlow's exports compute all shapes in int32, so this has to fold.
        require_at_most(least, element, f"{element} overflows int32")
        require_at_most(element, greatest, f"{element} overflows int32")
        return element
    return element if least <= low and high <= greatest else None


def _has_huge_constant(element: Dim) -> bool:
    return any(
        is_beyond_any_size(coefficient) or any(_has_huge_constant(x) for atom in atoms for x in atom.args)
        for atoms, coefficient in sym.terms(element)
    )


def _wrap(number: int, dtype: str) -> int:
    least, greatest = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return (number - least) % (greatest - least + 1) + least


def _materialize(elements: Array, dtype: str) -> ir.Value:
    if all(isinstance(element, int) for element in elements.flat):
        return constants.literal(elements.astype(dtype))
    pieces = [_materialize_one(element, dtype) for element in elements.flat]
    if elements.ndim == 0:
        return pieces[0]
    flat = concatenate([movement.reshape(piece, shape=(1,)) for piece in pieces], axis=0)
    return flat if elements.ndim == 1 else movement.reshape(flat, shape=elements.shape)


def _materialize_one(element: Dim, dtype: str) -> ir.Value:
    if isinstance(element, int):
        return constants.scalar(element, dtype)
    size = movement.size_value(value=element)
    return size if dtype == "int64" else elementwise.cast(size, dtype=dtype)
