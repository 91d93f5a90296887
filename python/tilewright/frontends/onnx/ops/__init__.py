"""The converter of each supported op, by its ONNX name. An op of another domain has that before its name."""

from tilewright.frontends.onnx.node import Converter
from tilewright.frontends.onnx.ops import (
    activations,
    attention,
    casts,
    containers,
    contraction,
    control,
    creation,
    elementwise,
    indexing,
    microsoft,
    microsoft_attention,
    movement,
    normalization,
    quantization,
    recurrent,
    reduction,
    resize,
    sampling,
    scatter,
    selection,
    signal,
    slicing,
    transposed_window,
    window,
)
from tilewright.frontends.onnx.schemas import Schema

FAMILIES: dict[str, dict[str, Converter]] = {
    "activations": activations.CONVERTERS,
    "arithmetic and logic": elementwise.CONVERTERS | casts.CONVERTERS,
    "control flow": control.CONVERTERS,
    "creation": creation.CONVERTERS,
    "images": window.CONVERTERS | transposed_window.CONVERTERS | resize.CONVERTERS | sampling.CONVERTERS,
    "indexing": indexing.CONVERTERS | slicing.CONVERTERS | scatter.CONVERTERS | selection.CONVERTERS,
    "layers": attention.CONVERTERS | normalization.CONVERTERS | recurrent.CONVERTERS,
    "products and transforms": contraction.CONVERTERS | signal.CONVERTERS,
    "quantisation": quantization.CONVERTERS,
    "reductions": reduction.CONVERTERS,
    "sequences and optional values": containers.CONVERTERS,
    "shapes": movement.CONVERTERS,
}
_UNPUBLISHED = (*microsoft.OPS, *microsoft_attention.OPS)

# For the ops that the onnx package doesn't describe, or not in every opset that exporters use them in.
OTHER_SCHEMAS: dict[str, Schema] = {schema.op: schema for schema, _ in _UNPUBLISHED}
CONVERTERS: dict[str, Converter] = {
    **{schema.op: converter for schema, converter in _UNPUBLISHED},
    **{name: converter for family in FAMILIES.values() for name, converter in family.items()},
}
