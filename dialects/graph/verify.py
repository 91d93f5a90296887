"""The graph dialect's verifier."""

from mlir import ir

from tilewright.dialects.graph import checks, constants, structure
from tilewright.dialects.graph.declare import OPS, expect
from tilewright.dialects.graph.indexing import INDEX_DTYPES
from tilewright.dialects.graph.verify_structure import StructureVerifier
from tilewright.dialects.loop.ops import is_lowered
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import ancestors
from tilewright.limits import check_nesting


def verify_graph_op(op: ir.Operation, verify_structure: StructureVerifier) -> None:
    if op.name == "graph.type":
        expect(op.parent.name == "builtin.module", "graph.type must stand directly in the module")
    else:
        function = next(parent for parent in ancestors(op) if not parent.name.startswith("graph."))
        expect(function.name == "func.func", f"{op.name} must stand directly in a function")
        expect(len(function.regions[0].blocks) == 1, f"{op.name} must stand in a function of one block")
        expect(not is_lowered(function), f"{op.name} can't stand in a lowered kernel")
    if len(op.regions):
        check_nesting(sum(each.name.startswith("graph.") for each in (op, *ancestors(op))), structure.NESTED)
    if op.name in structure.NAMES:
        verify_structure(op)
        for result in op.results:
            verify_structure.expect_defined(value_type(result))
    elif op.name in constants.NAMES:
        result = type_of(op.result)
        expect(result.is_static, f"a constant needs a static shape, not {result}")
        if op.name == "graph.constant":
            found = op.attributes["value"].type
            expect(found == op.result.type, f"the value is a {found}, but the result is a {op.result.type}")
    elif op.name == "graph.require":
        relation = checks.requirement_of(op).relation
        expect(relation in ("==", "<="), f'the relation must be "==" or "<=", not "{relation}"')
    elif op.name == "graph.check_indices":
        expect(type_of(op.operands[0]).dtype in INDEX_DTYPES, "indices must be int32 or int64")
        expect(len(checks.extents_of(op)) > 0, "graph.check_indices needs at least one extent")
    else:
        declared = OPS[op.name]
        expected, _ = declared.infer(map(type_of, op.operands), declared.attributes_of(op))
        found = type_of(op.result)
        expect(found == expected, f"{op.name} gives {expected} here, not {found}")


def verify_tuple(op: ir.Operation) -> None:
    packed = ir.TupleType.get_tuple([value.type for value in op.operands])
    expect(op.result.type == packed, f"these values make a {packed}, not a {op.result.type}")
