"""Converters that users write, in the public graph language."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tilewright.dialects.graph import structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import defining_op
from tilewright.errors import Error
from tilewright.frontends.values import Value, from_ir
from tilewright.graph.builder import emitting_at
from tilewright.graph.expr import as_expr
from tilewright.tensor_type import TensorType

# Takes a `graph.Var` for each input and the attributes by name. Gives an expression, or a tuple of them.
UserConverter: TypeAlias = Callable[..., Any]


def checked_converters(converters: Mapping[str, UserConverter] | None) -> dict[str, UserConverter]:
    given = {} if converters is None else converters
    valid = isinstance(given, Mapping) and all(isinstance(k, str) and callable(v) for k, v in given.items())
    expect(valid, "converters must map the names of ops to functions")
    return dict(given)


def call_converter(
    converter: UserConverter, inputs: Sequence[Value | None], attributes: Mapping[str, Any], module: Module
) -> list[Value]:
    """An input of None is passed as None."""
    anchor = defining_op(structure.make_tuple([x.mlir for x in inputs if x is not None]))
    with emitting_at(anchor, module) as (builder, variables):
        arguments = [None if x is None else variables.pop(0) for x in inputs]
        try:
            inspect.signature(converter).bind(*arguments, **attributes)
        except TypeError as error:
            names = ", ".join(attributes) or "none"
            given = f"{len(arguments)} inputs and the attributes {names}"
            raise Error(f"its converter can't be called with {given}: {error}") from None
        except ValueError:
            pass  # A built-in with no signature.
        made = converter(*arguments, **attributes)
        results = [
            builder._value(as_expr(each)) for each in (made if isinstance(made, tuple | list) else [made])
        ]
    anchor.erase()
    for result in results:
        expect(
            isinstance(found := value_type(result), TensorType), f"its converter gave a {found}, not a tensor"
        )
    return list(map(from_ir, results))
