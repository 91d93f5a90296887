"""Fixes inputs of a module."""

from collections.abc import Mapping

from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module, typed_copy, verify
from tilewright.errors import Error
from tilewright.passes.graph.bind_params import bind


def bind_params(module: Module, values: Mapping[str, object]) -> Module:
    """The module with these inputs of main as constants, and with the sizes that they give to symbols."""
    if not isinstance(values, Mapping):
        raise Error(f"bind_params takes a dict from names of inputs to arrays, not {type(values).__name__}")
    result = typed_copy(module)
    with mlir_context():
        bind(result, values)
        verify(result)
    return result
