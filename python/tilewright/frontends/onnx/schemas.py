"""Checks of a node against ONNX's own description of its op, so that converters needn't repeat them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, defs, helper

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.values import Value
from tilewright.tensor_type import DTYPES

OLDEST_OPSET = 7
# A later version of an op may mean something that its converter doesn't know.
NEWEST_OPSET = 29

_SPELLINGS = {
    dtype: f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()})"
    for dtype in DTYPES
}


@dataclass(frozen=True)
class Parameter:
    name: str
    optional: bool
    dtypes: tuple[str, ...]
    type_variable: str


@dataclass(frozen=True)
class Schema:
    """What is needed of `onnx.defs.OpSchema`, whose every access copies from C++."""

    op: str
    version: int
    inputs: tuple[Parameter, ...]
    input_counts: range
    output_counts: range
    attribute_types: dict[str, int]
    required: tuple[str, ...]
    defaults: dict[str, Any]

    def parameter(self, position: int) -> Parameter:
        return self.inputs[min(position, len(self.inputs) - 1)]


@lru_cache(maxsize=1 << 10)
def find_schema(op: str, opset: int) -> Schema:
    try:
        schema: Any = defs.get_schema(op, opset)
    except defs.SchemaError:
        raise Error(f"{op} is not part of opset {opset}, which the model declares") from None
    version, attributes = schema.since_version, schema.attributes
    expect(version <= NEWEST_OPSET, f"{op} of opset {version} is too new: export at {NEWEST_OPSET} or lower")
    return Schema(
        op,
        version,
        tuple(map(_parameter, schema.inputs)),
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        {name: int(attribute.type) for name, attribute in attributes.items()},
        tuple(name for name, attribute in attributes.items() if attribute.required),
        {
            name: helper.get_attribute_value(attribute.default_value)
            for name, attribute in attributes.items()
            if attribute.default_value.type
        },
    )


def _parameter(formal: Any) -> Parameter:
    dtypes = tuple(dtype for dtype in DTYPES if _SPELLINGS[dtype] in formal.types)
    optional = formal.option == defs.OpSchema.FormalParameterOption.Optional
    return Parameter(formal.name, optional, dtypes, formal.type_str)


def check_node(proto: NodeProto, schema: Schema, inputs: Sequence[Value | None]) -> None:
    _check_count(schema.op, "input", len(inputs), schema.input_counts)
    _check_count(schema.op, "output", len(proto.output), schema.output_counts)
    _check_inputs(schema, inputs)
    _check_attributes(schema, proto.attribute)


def _check_count(op: str, noun: str, found: int, allowed: range) -> None:
    if found < allowed[0]:
        raise Error(f"{op} needs {allowed[0]} {noun}{'s' * (allowed[0] != 1)}, but the node has {found}")
    if found > allowed[-1]:
        raise Error(
            f"{op} has at most {allowed[-1]} {noun}{'s' * (allowed[-1] != 1)}, but the node has {found}"
        )


def _check_inputs(schema: Schema, inputs: Sequence[Value | None]) -> None:
    bound: dict[str, str] = {}
    for position, value in enumerate(inputs):
        formal = schema.parameter(position)
        place = f'the input "{formal.name}" of {schema.op}'
        if value is None:
            expect(formal.optional, f"{place} is missing")
            continue
        expect(
            value.dtype in formal.dtypes, f"{place} must be {' or '.join(formal.dtypes)}, not {value.dtype}"
        )
        earlier = bound.setdefault(formal.type_variable, value.dtype)
        expect(earlier == value.dtype, f"{schema.op} needs one element type, not {earlier} and {value.dtype}")


def _check_attributes(schema: Schema, attributes: Sequence[AttributeProto]) -> None:
    names = [attribute.name for attribute in attributes]
    for name in schema.required:
        expect(name in names, f'{schema.op} needs the attribute "{name}"')
    for attribute in attributes:
        name, wanted = attribute.name, schema.attribute_types.get(attribute.name)
        if wanted is None:
            raise Error(f'{schema.op} has no attribute "{name}" in the model\'s opset')
        expect(names.count(name) == 1, f'the attribute "{name}" is given twice')
        expect(not attribute.ref_attr_name, f'the attribute "{name}" is a reference, outside any function')
        if attribute.type != wanted:
            kinds = [AttributeProto.AttributeType.Name(kind) for kind in (wanted, attribute.type)]
            raise Error(f'the attribute "{name}" must be of type {kinds[0]}, not {kinds[1]}')
