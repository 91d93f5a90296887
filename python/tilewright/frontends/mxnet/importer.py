"""From an MXNet symbol to a function of the graph dialect, node by node."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import errors_at, file_location
from tilewright.dialects.functions import begin_function, end_function, fresh_name, set_names
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module
from tilewright.dialects.walk import body
from tilewright.errors import Error
from tilewright.frontends.converters import (
    SourceNode,
    UserConverter,
    checked_converters,
    run_converter,
    unsupported,
)
from tilewright.frontends.input_shapes import Declared, Shapes, input_types, output_names, requested
from tilewright.frontends.mxnet.loading import Checkpoint, File, load
from tilewright.frontends.mxnet.node import Node, parsed, plain_attributes
from tilewright.frontends.mxnet.ops import CONVERTERS, LOSSES
from tilewright.frontends.mxnet.params import DTYPES
from tilewright.frontends.mxnet.symbol import VARIABLE, Entry, Symbol, SymbolNode
from tilewright.frontends.node_errors import at_node
from tilewright.frontends.values import Value, from_ir, from_weight

_LIKE_A_WEIGHT = re.compile(r".*[_.](weight|bias|gamma|beta|(moving|running)_(mean|var))")


def from_mxnet(
    symbol: File,
    params: File | Mapping[str, Any] | None = None,
    *,
    shape: Shapes | None = None,
    dtype: Any = None,
    outputs: Sequence[str] | str | None = None,
    dims: Mapping[str, int] | None = None,
    converters: Mapping[str, UserConverter] | None = None,
) -> Module:
    """Import a `-symbol.json` file and its `.params`, which by default are found beside it.

    MXNet doesn't store the inputs' shapes, so give them, as in `shape={"data": ("batch", 3, 224, 224)}`.
    `outputs` names the nodes to compute instead of the model's own outputs.
    """
    custom, checkpoint, module = checked_converters(converters), load(symbol, params), Module()
    nodes = checkpoint.symbol.nodes
    with mlir_context(), file_location(checkpoint.name) as place, errors_at(place):
        heads = _heads(checkpoint.symbol, output_names(outputs))
        needed = _needed(nodes, [position for position, _ in heads.values()])
        known = {VARIABLE, *CONVERTERS, *custom}
        if missing := [(nodes[k].op, nodes[k].name) for k in needed if nodes[k].op not in known]:
            raise unsupported(missing)
        types = input_types(_inputs(checkpoint, needed, shape, dtype), dims)
        with ir.InsertionPoint(module.mlir.body):
            function = begin_function("main", list(types.values()))
        with ir.InsertionPoint(body(function)):
            given = dict(zip(types, map(from_ir, body(function).arguments), strict=True))
            scope = _Scope(checkpoint, module, given, custom)
            for position in needed:
                with at_node(checkpoint.name, nodes[position].name):
                    scope.convert(position)
            results = [scope.find(head).mlir for head in heads.values()]
        end_function(function, results)
        set_names(function, list(types), list(heads))
    return module


def _heads(symbol: Symbol, wanted: Sequence[str] | None) -> dict[str, Entry]:
    """Outputs are named as in MXNet, "node_output" or "node_output1". A node's own name will do too."""
    if wanted is not None:
        return {name: _named_entry(symbol, name) for name in wanted}
    heads: dict[str, Entry] = {}
    for position, output in symbol.heads:
        is_one = all(other == 0 for each, other in symbol.heads if each == position)
        node = symbol.nodes[position]
        name = node.name if node.op == VARIABLE else f"{node.name}_output{'' if is_one else output}"
        heads[fresh_name(name, heads)] = position, output
    return heads


def _named_entry(symbol: Symbol, name: str) -> Entry:
    positions = {node.name: position for position, node in enumerate(symbol.nodes)}
    if name in positions:
        return positions[name], 0
    if (parts := re.fullmatch(r"(.*)_output(\d*)", name)) and parts[1] in positions:
        return positions[parts[1]], int(parts[2] or 0)
    raise Error(f'there is no node "{name}"; the model\'s outputs are {", ".join(_heads(symbol, None))}')


def _operands(node: SymbolNode) -> Sequence[Entry]:
    """A loss layer's label is only for training."""
    return node.inputs[:1] if node.op in LOSSES else node.inputs


def _needed(nodes: Sequence[SymbolNode], ends: Sequence[int]) -> list[int]:
    needed = set(ends)
    for position in reversed(range(len(nodes))):
        if position in needed:
            needed.update(source for source, _ in _operands(nodes[position]))
    return sorted(needed)


def _inputs(checkpoint: Checkpoint, needed: Sequence[int], shape: Any, dtype: Any) -> dict[str, Declared]:
    """The variables that have no weights, or that are given a shape."""
    shaped = shape if isinstance(shape, Mapping) else {}
    variables = {node.name: node for k in needed if (node := checkpoint.symbol.nodes[k]).op == VARIABLE}
    names = [name for name in variables if name in shaped or name not in checkpoint.weights]
    if lost := [name for name in names if name not in shaped and _LIKE_A_WEIGHT.fullmatch(name)]:
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        advice = "give the .params file that `export` or `save_checkpoint` wrote with this symbol"
        raise Error(f'there are no weights for "{lost[0]}"{others}: {advice}')
    inputs = requested(names, shape, dtype)
    for name, asked in inputs.items():
        stored, code = (parsed(variables[name].attributes.get(key, "")) for key in ("__shape__", "__dtype__"))
        is_shape = isinstance(stored, tuple | list) and stored and all(isinstance(n, int) for n in stored)
        own = [size if size > 0 else None for size in stored] if is_shape else None
        own_dtype = DTYPES[code] if isinstance(code, int) and 0 <= code < len(DTYPES) else None
        inputs[name] = Declared(own if asked.shape is None else asked.shape, asked.dtype or own_dtype)
    return inputs


class _Scope:
    def __init__(
        self,
        source: Checkpoint,
        module: Module,
        given: Mapping[str, Value],
        custom: Mapping[str, UserConverter],
    ):
        self._symbol, self._weights, self._module = source.symbol, source.weights, module
        self._given, self._custom = given, custom
        self._results: dict[int, Sequence[Value]] = {}

    def find(self, entry: Entry) -> Value:
        (position, output), node = entry, self._symbol.nodes[entry[0]]
        expect(output < len(self._results[position]), f'output {output} of "{node.name}" is not supported')
        return self._results[position][output]

    def convert(self, position: int) -> None:
        node = self._symbol.nodes[position]
        inputs = list(map(self.find, _operands(node)))
        if node.op == VARIABLE:
            results = [
                self._given.get(node.name)
                or from_weight(self._weights[node.name], self._module.weights, node.name)
            ]
        elif node.op in self._custom:
            source = SourceNode(node.op, node.name, plain_attributes(node))
            results = run_converter(self._custom[node.op], source, inputs, self._module)
        else:
            keeps = self._symbol.has_scalars
            results = [x if x.rank or keeps else x.reshape([1]) for x in _converted(node, inputs)]
        self._results[position] = results


def _converted(source: SymbolNode, inputs: Sequence[Value]) -> Sequence[Value]:
    node, converter = Node(source), CONVERTERS[source.op]
    try:
        inspect.signature(converter).bind(node, *inputs)
    except TypeError:
        raise Error(f"{node.op} can't take {len(inputs)} inputs") from None
    made = converter(node, *inputs)
    for name in sorted(node.unread):
        raise Error(f'the attribute "{name}" of {node.op} is not supported')
    return [made] if isinstance(made, Value) else made
