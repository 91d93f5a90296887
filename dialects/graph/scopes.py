"""Which symbols an op gives a size to, and which it needs to have one."""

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
