"""What is settled about a whole graph before any node is converted: its opset, its ops and their order."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, defs

from tilewright.dialects.diagnostics import error_at, node_location
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.converters import unsupported
from tilewright.frontends.onnx.functions import EXPANDED
from tilewright.frontends.onnx.ops import CONVERTERS
from tilewright.limits import MAX_ONNX_NESTING, check_nesting, check_nodes

SUPPORTED = sorted([*CONVERTERS, *EXPANDED])


def node_name(node: NodeProto, position: int) -> str:
    return str(node.name or f"{node.op_type}_{position}")


def domain_of(node: NodeProto | FunctionProto) -> str:
    return "" if node.domain == "ai.onnx" else str(node.domain)


def op_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node) else str(node.op_type)


def callee(node: NodeProto) -> tuple[str, str]:
    return op_name(node), node.overload


def functions_of(model: ModelProto) -> dict[tuple[str, str], FunctionProto]:
    return {(f"{f.domain}.{f.name}" if domain_of(f) else f.name, f.overload): f for f in model.functions}


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    versions = sorted((int(entry.version), str(entry.domain)) for entry in owner.opset_import)
    opsets = {"" if domain == "ai.onnx" else domain: version for version, domain in versions}
    is_model, newest = isinstance(owner, ModelProto), defs.onnx_opset_version()
    expect(bool(opsets) or not is_model, "the model declares no ONNX opset: it may be damaged or cut short")
    opset = opsets.get("", newest)
    expect(opset <= newest, f"opset {opset} is too new for the installed onnx package, which knows {newest}")
    return opsets


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def outer_names(graph: GraphProto) -> list[str]:
    """What a subgraph reads from around it."""
    own = {each.name for each in (*graph.input, *graph.initializer)}
    own.update(tensor.values.name for tensor in graph.sparse_initializer)
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in (*node.input, *captured_names(node))]
    return [
        name for name in dict.fromkeys([*read, *(v.name for v in graph.output)]) if name and name not in own
    ]


def captured_names(node: NodeProto) -> list[str]:
    return [name for graph in subgraphs(node) for name in outer_names(graph)]


def refuse_too_large(model: ModelProto, converted: Collection[str]) -> None:
    """A function's nodes count at each call, since that is how they are imported."""
    functions, known = functions_of(model), {*CONVERTERS, *converted}

    @cache
    def in_function(key: tuple[str, str], depth: int) -> int:
        return count(functions[key].node, depth)

    def count(nodes: Sequence[NodeProto], depth: int) -> int:
        check_nesting(depth, "functions and subgraphs", MAX_ONNX_NESTING)
        check_nodes(total := len(nodes))
        for node in nodes:
            total += sum(count(graph.node, depth + 1) for graph in subgraphs(node))
            if callee(node) in functions and op_name(node) not in known:
                total += in_function(callee(node), depth + 1)
            check_nodes(total)
        return total

    count(model.graph.node, 0)


def refuse_unsupported(model: ModelProto, converted: Collection[str]) -> None:
    """Only the functions that are called count."""
    uses, functions, known = [], functions_of(model), {*SUPPORTED, *converted}
    pending, seen = [("", model.graph.node)], set()

    def named(prefix: str, nodes: Sequence[NodeProto]) -> Iterator[tuple[str, NodeProto]]:
        return ((prefix + node_name(node, position), node) for position, node in enumerate(nodes))

    while pending:
        for name, node in named(*pending.pop(0)):
            pending += [(f"{name}/", graph.node) for graph in subgraphs(node)]
            if op_name(node) in known or callee(node) in seen:
                continue
            if callee(node) in functions:
                seen.add(callee(node))
                pending.append((f"{name}/", functions[callee(node)].node))
            else:
                uses.append((op_name(node), name))
    if uses:
        raise unsupported(uses)


def execution_order(nodes: Sequence[NodeProto], given: Collection[str], source: str) -> list[int]:
    """The nodes' positions, each after those that it reads, and otherwise as in the file."""

    def refusal(position: int, reason: str) -> Error:
        return error_at(node_location(source, node_name(nodes[position], position)), reason)

    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise refusal(position, f'its output "{name}" is already defined')
            producers[name] = position

    readers, waiting = defaultdict(list), [0] * len(nodes)
    for position, node in enumerate(nodes):
        for name in filter(None, [*node.input, *captured_names(node)]):
            if name in producers:
                readers[producers[name]].append(position)
                waiting[position] += 1
            elif name not in given:
                raise refusal(position, f'its input "{name}" is not defined anywhere in the model')

    order, ready = [], [position for position, count in enumerate(waiting) if count == 0]
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if waiting[reader] == 0:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        raise refusal(next(k for k, count in enumerate(waiting) if count), "it depends on a cycle of nodes")
    return order
