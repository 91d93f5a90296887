"""What is settled about a whole graph before any node is converted: its opset, its ops and their order."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

from onnx import ModelProto, NodeProto, defs

from tilewright.dialects.diagnostics import error_at, node_location
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.onnx.ops import CONVERTERS
from tilewright.frontends.onnx.schemas import OLDEST_OPSET

_STANDARD_DOMAINS = ("", "ai.onnx")
_NODES_LISTED = 3


def node_name(node: NodeProto, position: int) -> str:
    return str(node.name or f"{node.op_type}_{position}")


def opset_of(model: ModelProto) -> int:
    versions = [int(entry.version) for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS]
    expect(bool(versions), "the model declares no ONNX opset: it may be damaged or cut short")
    opset, newest = max(versions), defs.onnx_opset_version()
    expect(opset >= OLDEST_OPSET, f"opset {opset} is too old: convert the model to {OLDEST_OPSET} or later")
    expect(opset <= newest, f"opset {opset} is too new for the installed onnx package, which knows {newest}")
    return opset


def refuse_unsupported(nodes: Sequence[NodeProto]) -> None:
    users = defaultdict(list)
    for position, node in enumerate(nodes):
        op = node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
        if op not in CONVERTERS:
            users[op].append(node_name(node, position))
    if users:
        lines = [f"\n  {op}: {_abridged(names)}" for op, names in sorted(users.items())]
        raise Error(f"the model uses ops that are not supported:{''.join(lines)}")


def _abridged(names: Sequence[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names[:_NODES_LISTED])
    rest = f" and {len(names) - _NODES_LISTED} more" if len(names) > _NODES_LISTED else ""
    return f"node{'s' * (len(names) > 1)} {listed}{rest}"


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
        for name in filter(None, node.input):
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
