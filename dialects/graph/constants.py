"""Constants. A small one is written in the IR; a large one is a weight, named there by its digest."""

import re

import numpy as np
from mlir import ir

from tilewright.dialects import weights
from tilewright.dialects.attributes import ELEMENTS, STRING
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.types import element_type, to_mlir, type_of
from tilewright.dialects.walk import create, nested, producer
from tilewright.dialects.weights import Array
from tilewright.tensor_type import DTYPES, TensorType, check_dtype

SIGNATURES = (
    OpSignature("constant", attributes={"value": ELEMENTS}),
    OpSignature("weight", attributes={"key": STRING}),
)
NAMES = ("graph.constant", "graph.weight")
_INLINE_ELEMENTS = 16
# What a model calls a weight, and a mark on those that its framework doesn't train.
_NAME, BUFFER = "tw.name", "tw.buffer"


def constant(array: Array, store: dict[str, Array]) -> ir.Value:
    """Build a constant. A large array is kept in `store`, not copied, and must not change afterwards."""
    if array.size <= _INLINE_ELEMENTS and array.dtype.name in DTYPES:
        return literal(array)
    result = to_mlir(TensorType(array.shape, array.dtype.name))
    key, data = weights.register(weights.as_bytes(array.astype(array.dtype.newbyteorder("="), copy=False)))
    store[key] = data
    return create("graph.weight", result, key=STRING.encode(key))


def set_name(op: ir.Operation, name: str, is_buffer: bool = False) -> None:
    op.attributes[_NAME] = STRING.encode(name.encode(errors="replace").decode())
    if is_buffer:
        op.attributes[BUFFER] = ir.UnitAttr.get()


def name_of(op: ir.Operation) -> str | None:
    name = op.attributes.get(_NAME)
    return name.value if isinstance(name, ir.StringAttr) else None


def forget_name(op: ir.Operation) -> None:
    for key in _NAME, BUFFER:
        if key in op.attributes:
            del op.attributes[key]


def literal(array: Array) -> ir.Value:
    """Build a constant that is written in the IR."""
    dtype = array.dtype.name
    result = to_mlir(TensorType(array.shape, dtype))
    if dtype == "bool" and array.size:
        value = ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(bit)) for bit in array.flat], result)
    elif array.size:
        # Python's buffers have no format for bfloat16.
        data = np.array(array, dtype, order="C").view("uint16" if dtype == "bfloat16" else dtype)
        value = ir.DenseElementsAttr.get(data, type=element_type(dtype), shape=array.shape)
    else:
        value = ir.Attribute.parse(f"dense<> : {result}")
    return create("graph.constant", result, value=value)


def scalar(value: float, dtype: str) -> ir.Value:
    return literal(np.array(value, check_dtype(dtype)))


def literal_value(value: ir.Value) -> Array | None:
    """The contents of a constant that is written in the IR."""
    op = producer(value)
    if op is None or op.name != "graph.constant":
        return None
    tensor, elements = type_of(value), op.attributes["value"]
    if tensor.size == 0:
        return np.empty(tensor.static_shape, tensor.dtype)
    if tensor.dtype == "bool":
        return np.array([bool(bit) for bit in elements]).reshape(tensor.static_shape)
    if tensor.dtype == "bfloat16":
        return np.resize(_bfloat16_elements(elements), tensor.static_shape)
    return np.asarray(elements).astype(tensor.dtype).reshape(tensor.static_shape)


def _bfloat16_elements(elements: ir.Attribute) -> Array:
    """The bindings only give these as text: numbers, bit patterns, or one string of bytes."""
    text = str(elements).removeprefix("dense<").partition(">")[0]
    if text.startswith('"'):
        return np.frombuffer(bytes.fromhex(text.strip('"').removeprefix("0x")), "<u2").view("bfloat16")
    bits = [
        int(word, 16) if word.startswith("0x") else np.array(float(word), "bfloat16").view("uint16")
        for word in re.findall(r"[-+.\w]+", text)
    ]
    return np.array(bits, "uint16").view("bfloat16")


def scalar_value(value: ir.Value) -> float | None:
    """The number in a constant of one element."""
    array = literal_value(value) if type_of(value).size == 1 else None
    return None if array is None else array.item()


def is_available(op: ir.Operation, store: dict[str, Array]) -> bool:
    return op.name in NAMES and not is_missing(op, store)


def is_missing(op: ir.Operation, store: dict[str, Array]) -> bool:
    """Whether it is a weight whose data was left out of the text."""
    return bool(op.name == "graph.weight" and op.attributes["key"].value not in store)


def contents(op: ir.Operation, store: dict[str, Array]) -> Array:
    """The data of either kind of constant."""
    tensor = type_of(op.result)
    try:
        if (array := literal_value(op.result)) is not None:
            return array
    except MemoryError:  # One number in the text can stand for any amount of data.
        raise error_at(op.location, f"out of memory: can't hold a constant of {tensor}") from None
    key = op.attributes["key"].value
    if key not in store:
        raise error_at(
            op.location, f"the data of weight {key} is missing: save IR with module.text(weights=True)"
        )
    if store[key].nbytes != tensor.nbytes:
        raise error_at(op.location, f"weight {key} has {store[key].nbytes} bytes, which is not a {tensor}")
    return store[key].view(tensor.dtype).reshape(tensor.static_shape)


def weight_keys(root: ir.Operation) -> list[str]:
    return [op.attributes["key"].value for op in nested(root, "graph.weight")]
