"""Ops that an importer lacks: the message that lists them, and the converters that users write for them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilewright.dialects.graph import structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.walk import defining_op
from tilewright.errors import Error
from tilewright.frontends.values import Value, from_ir
from tilewright.graph.builder import emitting_at
from tilewright.graph.control import expect_callable
from tilewright.graph.expr import as_expr

# Called with a `SourceNode` and a `graph.Var` for each input. Gives an expression, or one for each output.
UserConverter: TypeAlias = Callable[..., Any]
_NODES_LISTED = 3


@dataclass(frozen=True)
class SourceNode:
    """A node as a user's converter sees it. The attributes are plain Python values."""

    op: str
    name: str
    attributes: Mapping[str, Any]


def checked_converters(converters: Mapping[str, UserConverter] | None) -> dict[str, UserConverter]:
    given = {} if converters is None else converters
    valid = isinstance(given, Mapping) and all(isinstance(op, str) and callable(given[op]) for op in given)
    expect(valid, "converters must map the names of ops to functions")
    return dict(given)


def run_converter(
    converter: UserConverter, node: SourceNode, inputs: Sequence[Value | None], module: Module
) -> list[Value]:
    """Build at the insertion point what a user's converter gives. An input that is left out stays None."""
    expect_callable(f"the converter for {node.op}", converter, 1 + len(inputs))
    anchor = defining_op(structure.make_tuple([x.mlir for x in inputs if x is not None]))
    with emitting_at(anchor, module) as (builder, variables):
        given = iter(variables)
        made = converter(node, *(x and next(given) for x in inputs))
        expect(made is not None, f"the converter for {node.op} returned nothing")
        results = [builder._value(as_expr(x)) for x in (made if isinstance(made, tuple | list) else [made])]
    anchor.erase()
    return list(map(from_ir, results))


def unsupported(uses: Iterable[tuple[str, str]], advice: Mapping[str, str] | None = None) -> Error:
    """`uses` has pairs of an op and a node's name. `advice` has a better way out for some ops."""
    users = defaultdict(list)
    for op, name in uses:
        users[op].append(name)
    lines = [f"  {op}: {_abridged(names)}" for op, names in sorted(users.items())]
    ways = [(advice or {}).get(op, "`converters=` takes a function for each op") for op in sorted(users)]
    return Error("\n".join(["the model uses ops that are not supported:", *lines, *dict.fromkeys(ways)]))


def _abridged(names: Sequence[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names[:_NODES_LISTED])
    rest = f" and {len(names) - _NODES_LISTED} more" if len(names) > _NODES_LISTED else ""
    return f"node{'s' * (len(names) > 1)} {listed}{rest}"
