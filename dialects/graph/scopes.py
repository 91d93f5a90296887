"""Which symbols an op gives a size to, and which it needs to have one."""

from itertools import takewhile

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.graph import checks, ops, structure
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, operations
from tilewright.value_types import given_symbols, sizes_of


def bound_by(op: ir.Operation) -> set[str]:
    """Symbols that are known after the op, if they weren't before. A dataflow block hides none."""
    if op.name == "graph.dataflow":
        return set().union(*map(bound_by, operations(body(op))))
    return given_symbols([value_type(op.result)]) if op.name in structure.ARRIVALS else set()


def known_before(op: ir.Operation) -> set[str]:
    """The symbols that have a size where the op stands."""
    block, known = op.block, set[str]()
    for earlier in takewhile(lambda each: each != op, operations(block)):
        known |= bound_by(earlier)
    known |= given_symbols(map(value_type, block.arguments))
    return known if op.parent.name == "func.func" else known | known_before(op.parent)


def used_symbols(op: ir.Operation) -> set[str]:
    """In its types and attributes, but not in its regions."""
    sizes = [size for value in (*op.operands, *op.results) for size in sizes_of(value_type(value))]
    if ops.declaration(op) is not None:
        entries = [each if isinstance(each, tuple) else (each,) for each in ops.attributes(op).values()]
        sizes += [size for entry in entries for size in entry if isinstance(size, sym.Expr)]
    elif op.name == "graph.require":
        sizes += [(requirement := checks.requirement_of(op)).left, requirement.right]
    elif op.name == "graph.check_indices":
        sizes += checks.extents_of(op)
    return sym.symbol_names(*sizes)
