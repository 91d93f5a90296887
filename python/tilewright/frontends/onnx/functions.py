"""Ops that ONNX defines by other ops, and the attributes that pass into functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto, TypeProto, defs, helper

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.broadcasting import repeated_if_one
from tilewright.frontends.containers import FixedList, Held, LinkedList
from tilewright.frontends.onnx.tensors import read_tensor
from tilewright.frontends.values import Value

# These are imported as the function that the installed onnx package gives for them.
EXPANDED = (
    *("BlackmanWindow", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul"),
    *("HammingWindow", "HannWindow", "LinearAttention", "MeanVarianceNormalization"),
    *("NegativeLogLikelihoodLoss", "Pack", "SoftmaxCrossEntropyLoss", "SwiGLU", "Unpack"),
    "ai.onnx.preview.FlexAttention",
)


def standard_body(
    node: NodeProto, domain: str, opset: int, inputs: Sequence[Held | None]
) -> tuple[FunctionProto, dict[str, AttributeProto]]:
    """The function, and the defaults of its attributes."""
    schema: Any = defs.get_schema(node.op_type, opset, domain)
    depends = schema.has_context_dependent_function
    versions = schema.context_dependent_function_opset_versions if depends else schema.function_opset_versions
    problem = f"ONNX has no definition of {node.op_type} for these inputs and attributes"
    expect(bool(versions), problem)
    version = max([each for each in versions if each <= opset] or [min(versions)])
    try:
        if depends:
            types = [_type_proto(value).SerializeToString() for value in inputs]
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        else:
            data = schema.get_function_with_opset_version(version)
    except Exception as error:  # The bindings turn C++ exceptions into types that share no other base.
        raise Error(f"{problem}: {error}") from None
    function = FunctionProto.FromString(data)
    expect(len(function.node) > 0, problem)
    return function, {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}


def body_inputs(node: NodeProto, inputs: Sequence[Held | None]) -> Sequence[Held | None]:
    """LinearAttention's decay is for each head or for each key. If only the call tells, make it the latter.

    The body leaves that to broadcasting by a quotient of sizes, which is never taken to be 1.
    """
    if node.op_type != "LinearAttention" or len(inputs) < 5:
        return inputs
    query, decay, counts = inputs[0], inputs[4], {each.name: each.i for each in node.attribute}
    heads, query_heads = counts.get("v_num_heads") or counts["kv_num_heads"], counts["q_num_heads"]
    if not (isinstance(query, Value) and isinstance(decay, Value) and query.rank == decay.rank == 3):
        return inputs
    *rows, width = decay.shape
    if isinstance(width, int) or min(heads, query_heads) < 1:
        return inputs
    keys = query.shape[2] // query_heads
    decay = repeated_if_one(decay.reshape([*rows, heads, width // heads]), 3, keys)
    return [*inputs[:4], decay.reshape([*rows, heads * keys]), *inputs[5:]]


def _type_proto(value: Held | None) -> TypeProto:
    assert not isinstance(value, FixedList | LinkedList)
    if not isinstance(value, Value):
        return TypeProto()
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)), shape)


def with_attributes_bound(node: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    """An attribute that refers to one that is not given is left out."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            bound.attribute.append(source)
            bound.attribute[-1].name = attribute.name
    return bound


def plain_attributes(node: NodeProto, model_path: Path | None) -> dict[str, Any]:
    """As numbers, strings, arrays and lists of them."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return read_tensor(value, model_path) if isinstance(value, TensorProto) else value

    for attribute in node.attribute:
        expect(
            bool(attribute.type) and not attribute.ref_attr_name,
            f'the attribute "{attribute.name}" has no value',
        )
    return {attribute.name: plain(helper.get_attribute_value(attribute)) for attribute in node.attribute}
