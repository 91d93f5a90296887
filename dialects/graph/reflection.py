"""The names and declared attributes of the graph ops, for code that treats all ops alike."""

import difflib
from collections.abc import Iterable, Mapping

from mlir import ir

from tilewright.dialects.attributes import AttributeKind
from tilewright.dialects.graph import ops
from tilewright.errors import Error

_KINDS = {f"graph.{signature.name}": signature.attributes for signature in ops.signatures()}


def attribute_kinds(op: ir.Operation) -> Mapping[str, AttributeKind]:
    return _KINDS.get(op.name, {})


def no_such_op(name: object, names: Iterable[str]) -> Error:
    near = difflib.get_close_matches(str(name), list(names), cutoff=0.4)
    hint = f"; the nearest are {', '.join(near)}" if near else ""
    return Error(f'the graph dialect has no op "{name}"{hint}')
