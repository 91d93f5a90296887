"""Which values share memory, and when each is last needed."""

from collections.abc import Iterator, Sequence

from mlir import ir

from tilewright.dialects.graph import structure
from tilewright.dialects.value_types import signature_of, value_type
from tilewright.dialects.walk import body, producer, terminator, users
from tilewright.value_types import direct_symbols, is_direct

VIEWS = ("graph.reshape", "graph.match_shape")
# These read or write their operands and keep no hold on them. A write gives on only the caller's memory.
BORROWERS = (
    "graph.launch",
    "graph.launch_extern",
    "graph.check_indices",
    "graph.tensor_to_shape",
    "graph.write",
)


def viewed(value: ir.Value) -> ir.Value:
    """The value whose memory this one shares."""
    while (view := producer(value)) is not None and view.name in VIEWS:
        value = view.operands[0]
    return value


def readers(value: ir.Value) -> list[ir.Operation]:
    """The ops that get this memory, as it is or through views and tuples."""
    found, pending = [], [value]
    while pending:
        for user in users(pending.pop()):
            if structure.is_tuple(user) or user.name in VIEWS:
                pending.append(user.result)
            else:
                found.append(user)
    return found


def unpacked(values: Sequence[ir.Value]) -> Iterator[ir.Value]:
    """The values, with each tuple built here replaced by its fields. It only exists once it is passed on."""
    pending, seen = list(values), set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if (op := producer(value)) is not None and structure.is_tuple(op):
                pending += op.operands
            else:
                yield value


def main_symbols(main: ir.Operation) -> list[str]:
    return direct_symbols(signature_of(main).params)


def direct_results(main: ir.Operation) -> dict[int, ir.Value]:
    """By position, the results that main writes to its caller's memory."""
    symbols, results = main_symbols(main), terminator(body(main)).operands
    return {
        position: value for position, value in enumerate(results) if is_direct(value_type(value), symbols)
    }
