"""The declared attributes of any graph op, for code that treats all ops alike."""

from collections.abc import Mapping

from mlir import ir

from tilewright.dialects.attributes import AttributeKind
from tilewright.dialects.graph import ops

_KINDS = {f"graph.{signature.name}": signature.attributes for signature in ops.signatures()}


def attribute_kinds(op: ir.Operation) -> Mapping[str, AttributeKind]:
    return _KINDS.get(op.name, {})
