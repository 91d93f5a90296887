"""Puts the errors of an import in the model's terms."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from tilewright.dialects.diagnostics import LocatedError, error_at, node_location
from tilewright.dialects.graph.structure import enclosing_module
from tilewright.dialects.graph.unnamed_sizes import explained
from tilewright.errors import Error


@contextmanager
def at_node(source: str, name: str) -> Iterator[None]:
    """The ops that are built inside are this node's, and so are the errors that have no place yet."""
    with node_location(source, name) as place:
        try:
            yield
        except LocatedError:
            raise
        except Error as error:
            module = enclosing_module(ir.InsertionPoint.current.block.owner.operation)
            raise error_at(place, explained(str(error), module, {})) from None
