"""Takes tests of indices, such as a padded window's, out of unrolled code."""

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.walk import ancestors, body, clone, constant, nested, operations, producer

# Each one doubles the code.
_MAX_HOISTS = 2


def fold_known_guards(kernel: ir.Operation) -> None:
    """Once a loop is unrolled, most of its copies are known to be clear of the edges."""
    reader = IndexReader()
    tests = [op for op in nested(kernel, "arith.cmpi") if isinstance(op.operands[0].type, ir.IndexType)]
    for op in tests:
        if op.attributes["predicate"].value == arith.CmpIPredicate.sge:
            margin = reader(op.operands[0]) - reader(op.operands[1])
            if (holds := sym.prove_nonnegative(margin)) or sym.prove_less(margin, 0):
                with ir.InsertionPoint(op), op.location:
                    op.result.replace_all_uses_with(constant(op.result.type, holds))


def hoist_guards(kernel: ir.Operation) -> None:
    """A test that is the same all through an unrolled loop is made once, between two copies of the loop."""
    for loop in [loop for loop in marked_loops(kernel, "unroll") if loop_kind(loop.parent) != "unroll"][::-1]:
        _hoist(loop, _MAX_HOISTS)


def _hoist(loop: ir.Operation, hoists_left: int) -> None:
    guards = nested(loop, "scf.if")
    found = ((k, steps) for k, op in enumerate(guards) if (steps := _steps(op.operands[0], loop)) is not None)
    if not hoists_left or (first := next(found, None)) is None:
        return
    position, steps = first
    condition = guards[position].operands[0]
    with ir.InsertionPoint(loop), loop.location:
        mapping: dict[ir.Value, ir.Value] = {}
        for op in steps:
            clone(op, mapping)
        branch = scf.IfOp(mapping.get(condition, condition), has_else=True)
        for side, block in enumerate((branch.then_block, branch.else_block)):
            with ir.InsertionPoint(block):
                copy = clone(loop, {})
                scf.yield_([])
            _take_side(nested(copy, "scf.if")[position], side)
            _hoist(copy, hoists_left - 1)
    loop.erase()


def _steps(value: ir.Value, loop: ir.Operation) -> list[ir.Operation] | None:
    """The ops in the loop that compute `value`, if they are plain index arithmetic and need no counter."""
    op = producer(value)
    if op is None:
        owner = value.owner.owner.operation
        return None if owner == loop or loop in ancestors(owner) else []
    if loop not in ancestors(op):
        return []
    if op.name not in (
        "arith.addi",
        "arith.subi",
        "arith.muli",
        "arith.andi",
        "arith.cmpi",
        "arith.constant",
    ):
        return None
    found: list[ir.Operation] = []
    for operand in op.operands:
        if (steps := _steps(operand, loop)) is None:
            return None
        found += steps
    return list(dict.fromkeys([*found, op]))


def _take_side(guard: ir.Operation, side: int) -> None:
    if len(guard.regions[side].blocks):
        *steps, end = operations(body(guard, side))
        for op in steps:
            op.move_before(guard)
        for result, value in zip(guard.results, end.operands, strict=True):
            result.replace_all_uses_with(value)
    guard.erase()
