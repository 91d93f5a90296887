"""Checks of a node against ONNX's own description of its op, so that converters needn't repeat them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from onnx import AttributeProto, NodeProto, TensorProto, defs, helper

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.containers import FixedList, Held, ListForm, Maybe, MaybeForm, form_of
from tilewright.frontends.onnx.tensors import DTYPE_CODES
from tilewright.tensor_type import FLOATS, INTEGERS, STORED, TensorType

OLDEST_OPSET = 7
# A later version of an op may mean something that its converter doesn't know.
NEWEST_OPSET = 29

_KINDS = {"": "{}", "a sequence of ": "seq({})", "an optional ": "optional({})"}
_KINDS["an optional sequence of "] = "optional(seq({}))"
_SPELLINGS = {
    kind + dtype: pattern.format(f"tensor({TensorProto.DataType.Name(code).lower()})")
    for kind, pattern in _KINDS.items()
    for code, dtype in sorted(DTYPE_CODES.items(), key=lambda pair: STORED.index(pair[1]))
}
_ATTRIBUTE_TYPES: dict[Any, int] = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    bytes: AttributeProto.STRING,
    list[int]: AttributeProto.INTS,
    list[float]: AttributeProto.FLOATS,
}


@dataclass(frozen=True)
class Parameter:
    """Inputs that share a `type_variable` have one type. It is empty where they need not."""

    name: str
    optional: bool
    types: tuple[str, ...]
    type_variable: str


@dataclass(frozen=True, eq=False)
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


def written_schema(op: str, inputs: str, outputs: int = 1, /, **attributes: Any) -> Schema:
    """For an op that the onnx package doesn't describe.

    `inputs` are names, and an optional one ends in "?". Those that start with "*" are floats, of one type,
    and those with "#" are integers. An attribute is given by its default, or else by its type.
    """
    kinds = {"*": (FLOATS, "T"), "#": (INTEGERS, "")}
    parameters = tuple(
        Parameter(word.strip("*#?"), word.endswith("?"), *kinds.get(word[0], (STORED, "")))
        for word in inputs.split()
    )
    defaults = {name: value for name, value in attributes.items() if isinstance(value, int | float | bytes)}
    types = {name: _ATTRIBUTE_TYPES[type(v) if name in defaults else v] for name, v in attributes.items()}
    counts = range(max(k + 1 for k, each in enumerate(parameters) if not each.optional), len(parameters) + 1)
    return Schema(op, 1, parameters, counts, range(1, outputs + 1), types, (), defaults)


def _published(op: str, domain: str, opset: int) -> Any:
    try:
        return defs.get_schema(op, min(opset, 1 << 30), domain) if opset > 0 else None
    except defs.SchemaError:
        return None


@lru_cache(maxsize=1 << 10)
def find_schema(op: str, domain: str, opset: int | None, written: Schema | None = None) -> Schema:
    schema = _published(op, domain, opset or 0)
    if schema is None and written is not None:
        return written
    expect(
        opset is not None,
        f"the model declares no opset of {domain or 'ONNX'}: it may be damaged or cut short",
    )
    expect(schema is not None, f"{op} is not part of opset {opset}, which the model declares")
    if not domain and (opset or 0) < OLDEST_OPSET:
        is_unchanged = schema.since_version == _published(op, domain, OLDEST_OPSET).since_version
        expect(is_unchanged, f"opset {opset} is too old: convert the model to {OLDEST_OPSET} or later")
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
    allowed = formal.types
    types = tuple(name for name, spelling in _SPELLINGS.items() if spelling in allowed)
    optional = formal.option == defs.OpSchema.FormalParameterOption.Optional
    return Parameter(formal.name, optional, types, formal.type_str if formal.is_homogeneous else "")


def _type_name(value: Held) -> str:
    if isinstance(value, FixedList):
        return f"a sequence of {value.dtype}"
    form = form_of(value)
    inner = form.inner if isinstance(form, MaybeForm) else form
    assert isinstance(inner, TensorType | ListForm)
    if isinstance(value, Maybe):
        return f"an optional {'sequence of ' * isinstance(inner, ListForm)}{inner.dtype}"
    return "a sequence of " * isinstance(inner, ListForm) + inner.dtype


def check_node(proto: NodeProto, schema: Schema, inputs: Sequence[Held | None]) -> None:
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


def _check_inputs(schema: Schema, inputs: Sequence[Held | None]) -> None:
    bound: dict[str, str] = {}
    for position, value in enumerate(inputs):
        formal = schema.parameter(position)
        place = f'the input "{formal.name}" of {schema.op}'
        if value is None:
            expect(formal.optional, f"{place} is missing")
            continue
        found = _type_name(value)
        expect(found in formal.types, f"{place} must be {' or '.join(formal.types)}, not {found}")
        earlier = bound.setdefault(formal.type_variable, found) if formal.type_variable else found
        expect(earlier == found, f"{schema.op} needs one element type, not {earlier} and {found}")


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
