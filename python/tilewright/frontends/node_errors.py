"""Puts the errors of an import in the model's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from tilewright.dialects.diagnostics import LocatedError, error_at, node_location
from tilewright.dialects.graph.structure import enclosing_module
from tilewright.dialects.walk import nested
from tilewright.errors import Error

# The compiler's own names for sizes. What is in quotes is a name from the model.
_UNNAMED_SIZE = re.compile(r'"[^"]*"|\b(_(?:s\d+)?)\b')


@contextmanager
def at_node(source: str, name: str) -> Iterator[None]:
    """The ops that are built inside are this node's, and so are the errors that have no place yet."""
    with node_location(source, name) as place:
        try:
            yield
        except LocatedError:
            raise
        except Error as error:
            raise error_at(place, _explained(str(error))) from None


def _explained(reason: str) -> str:
    if not (symbols := [symbol for symbol in _UNNAMED_SIZE.findall(reason) if symbol]):
        return reason
    reason = _UNNAMED_SIZE.sub(lambda found: "?" if found[1] else found[0], reason)
    nodes = " or ".join(f'"{node}"' for node in dict.fromkeys(map(_origin, symbols)) if node)
    return f"{reason}; ? is a size that {f'node {nodes} decides' if nodes else 'is only known'} at run time"


def _origin(symbol: str) -> str | None:
    """The node that first has this size."""
    for op in nested(enclosing_module(ir.InsertionPoint.current.block.owner.operation)):
        if any(re.search(rf"\b{symbol}\b", str(result.type)) for result in op.results):
            return str(op.location.name_str) if op.location.is_a_name() else None
    return None
