"""A node's attributes as Python values, and what its op's definition says of it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.tensorflow.source import failures_of
from tilewright.tensor_type import check_dtype


def dtype_name(code: Any) -> str:
    try:
        return str(tf.as_dtype(code).base_dtype.name)
    except (TypeError, KeyError):
        return f"number {code}"


def shape_of(proto: Any) -> list[int | None] | None:
    return None if proto.unknown_rank else [None if dim.size < 0 else dim.size for dim in proto.dim]


def array_of(proto: Any) -> Array:
    dtype = check_dtype(dtype_name(proto.dtype))
    with failures_of("read the tensor"):
        return np.asarray(tf.make_ndarray(proto), dtype)


def captured_array(tensor: Any, dtype: str | None = None) -> Array:
    """A copy of an eager tensor, or with a `dtype` of the variable that it is the handle of."""
    with failures_of("read a captured tensor"), tf.init_scope():
        value = tensor if dtype is None else tf.raw_ops.ReadVariableOp(resource=tensor, dtype=dtype)
        return np.array(value, check_dtype(dtype_name(value.dtype)))


_DECODERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="replace"),
    "type": dtype_name,
    "shape": shape_of,
    "tensor": array_of,
    "func": lambda function: function.name,
}


def decoded(value: Any) -> Any:
    """Element types and functions become their names, and shapes become lists."""
    kind = value.WhichOneof("value")
    if kind != "list":
        return kind and _DECODERS.get(kind, lambda plain: plain)(getattr(value, kind))
    fields = [(field.name, entries) for field, entries in value.list.ListFields()]
    return [_DECODERS.get(kind, lambda plain: plain)(each) for kind, entries in fields for each in entries]


@cache
def _registered(op: str) -> Any:
    return tf.Graph().op_def_for_type(op)


def definition(op: str) -> Any:
    """TensorFlow's OpDef, or None for an op whose library is not loaded yet."""
    try:
        return _registered(op)
    except (tf.errors.NotFoundError, RuntimeError):
        return None


def defaults(op: str) -> dict[str, Any]:
    declared = definition(op).attr if definition(op) else ()
    return {each.name: each.default_value for each in declared if each.HasField("default_value")}


def attribute(proto: Any, name: str) -> Any:
    value = proto.attr[name] if name in proto.attr else defaults(proto.op).get(name)
    if value is None:
        raise Error(f'{proto.op} needs the attribute "{name}"')
    return decoded(value)


def counts(proto: Any, arguments: Sequence[Any]) -> dict[str, int]:
    """How many tensors each of an op's inputs, or each of its outputs, stands for."""

    def count(argument: Any) -> int:
        if argument.type_list_attr:
            return len(attribute(proto, argument.type_list_attr))
        return int(attribute(proto, argument.number_attr)) if argument.number_attr else 1

    return {argument.name: count(argument) for argument in arguments}


def settings(proto: Any) -> set[str]:
    """The attributes that differ from their defaults, apart from element types."""
    usual = defaults(proto.op)
    changed = {name for name in usual if name in proto.attr and proto.attr[name] != usual[name]}
    return {name for name in changed if proto.attr[name].WhichOneof("value") != "type"}
