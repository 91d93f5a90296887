"""Reading a `-symbol.json` file, in the form of any MXNet from 0.8 on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.limits import check_nodes

# The position of a node, and the number of one of its outputs.
Entry: TypeAlias = tuple[int, int]
VARIABLE = "null"


@dataclass(frozen=True)
class SymbolNode:
    op: str
    name: str
    attributes: dict[str, str]
    inputs: Sequence[Entry]


@dataclass(frozen=True)
class Symbol:
    """Each node comes after those that it reads. Without `has_scalars`, a lone number has the shape (1,)."""

    nodes: Sequence[SymbolNode]
    heads: Sequence[Entry]
    has_scalars: bool


def read_symbol(text: str | bytes) -> Symbol:
    try:
        whole = json.loads(text)
        nodes: list[SymbolNode] = []
        places: list[int] = []
        check_nodes(len(whole["nodes"]))
        for each in whole["nodes"]:
            _add_node(each, nodes, places)
        heads = [_entry(head, places) for head in whole["heads"]]
        has_scalars = bool(whole.get("attrs", {}).get("is_np_shape", ["int", 0])[1])
    except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError):
        raise Error("not a symbol of MXNet, or one that is damaged or cut short") from None
    expect(bool(heads), "the model has no outputs")
    return Symbol(nodes, heads, has_scalars)


def _add_node(node: Any, nodes: list[SymbolNode], places: list[int]) -> None:
    """`places` says where each node of the file is in `nodes`."""
    op, name = _text(node["op"]), _text(node["name"])
    given = [pair for key in ("param", "attr", "attrs") for pair in node.get(key, {}).items()]
    attributes = {_text(key): _text(value) for key, value in given}
    inputs = [_entry(each, places) for each in node["inputs"]]
    if op == "BatchNorm" and len(inputs) == 3:
        # Before MXNet 0.9, the statistics were not in the graph.
        inputs += [(len(nodes), 0), (len(nodes) + 1, 0)]
        nodes += [SymbolNode(VARIABLE, f"{name}_moving_{each}", {}, ()) for each in ("mean", "var")]
    places.append(len(nodes))
    nodes.append(SymbolNode(op, name, attributes, inputs))


def _text(value: Any) -> str:
    """JSON can spell half of a surrogate pair, which is no text and raises a ValueError."""
    return str(value).encode().decode()


def _entry(entry: Any, places: Sequence[int]) -> Entry:
    position, output = float(entry[0]), float(entry[1])
    if not all(number >= 0 and number.is_integer() for number in (position, output)):
        raise ValueError
    return places[int(position)], int(output)
