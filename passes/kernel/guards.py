"""Takes tests of indices, such as a padded window's, out of unrolled code."""

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import loop_kind, marked_loops
from tilewright.dialects.walk import ancestors, body, clone, constant, nested, operations, producer
from tilewright.symbolic import Dim

# Each one doubles the code.
_MAX_HOISTS = 2


def fold_known_guards(kernel: ir.Operation) -> None:
    """Once a loop is unrolled, most of its copies are known to be clear of the edges."""
    reader = IndexReader()
    for op in nested(kernel, "arith.cmpi"):
        for margin in margins_of(op.result, reader) or ():
            if (holds := sym.prove_nonnegative(margin)) or sym.prove_less(margin, 0):
                with ir.InsertionPoint(op), op.location:
                    op.result.replace_all_uses_with(constant(op.result.type, holds))


def hoist_guards(kernel: ir.Operation) -> None:
    """A test that is the same all through an unrolled loop is made once, between two copies of the loop."""
    for loop in [loop for loop in marked_loops(kernel, "unroll") if loop_kind(loop.parent) != "unroll"][::-1]:
        _hoist(_with_same_tests(loop), _MAX_HOISTS)


def _guards(loop: ir.Operation) -> list[ir.Operation]:
    return [op for op in nested(loop, "scf.if") if not _is_hint(op)]


def _is_hint(op: ir.Operation) -> bool:
    """A test of whether to prefetch costs little where it is, and must not hold the others there."""
    return op.name == "scf.if" and any(step.name == "memref.prefetch" for step in operations(body(op)))


def _with_same_tests(loop: ir.Operation) -> ir.Operation:
    """The outermost serial loop that does nothing but repeat this one, with its tests unchanged."""
    reader = IndexReader()
    tests = [margins_of(guard.operands[0], reader) for guard in _guards(loop)]
    if not tests or None in tests:
        return loop
    counters = sym.leaves(*(margin for margins in tests for margin in margins or ()))
    while (outer := loop.parent).name == "scf.for" and not loop_kind(outer):
        is_alone = all(op == loop or not len(op.regions) or _is_hint(op) for op in operations(body(outer)))
        if not is_alone or counters & sym.leaves(reader(body(outer).arguments[0])):
            break
        loop = outer
    return loop


def _hoist(loop: ir.Operation, hoists_left: int) -> None:
    guards = _guards(loop)
    found = ((k, steps) for k, op in enumerate(guards) if (steps := _steps(op.operands[0], loop)) is not None)
    if not hoists_left or (first := next(found, None)) is None:
        _split_off_interior(loop)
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
            take_side(_guards(copy)[position], side)
            _hoist(copy, hoists_left - 1)
    loop.erase()


def _split_off_interior(loop: ir.Operation) -> None:
    """One test of the least margins, for a copy with no tests at all."""
    reader, inner = IndexReader(), nested(loop, "scf.for")
    least: list[Dim] = []
    for guard in _guards(loop):
        if (margins := margins_of(guard.operands[0], reader)) is None:
            return
        for margin in margins:
            if (bound := _least(margin, inner, reader)) is None:
                return
            least.append(bound)
    if not least or sym.prove_less(sym.minimum(*least), 0):
        return
    with ir.InsertionPoint(loop), loop.location:
        test = arith.cmpi(arith.CmpIPredicate.sge, reader.emit(sym.minimum(*least)), index_constant(0))
        branch = scf.IfOp(test, has_else=True)
        with ir.InsertionPoint(branch.then_block):
            for guard in reversed(_guards(clone(loop, {}))):
                take_side(guard, 0)
            scf.yield_([])
        loop.move_before(scf.YieldOp([], ip=ir.InsertionPoint(branch.else_block)))


def margins_of(condition: ir.Value, reader: IndexReader) -> list[Dim] | None:
    """What must be at least 0 for the condition to hold, if it is of that kind."""
    op = producer(condition)
    if op is not None and op.name == "arith.andi":
        a, b = (margins_of(operand, reader) for operand in op.operands)
        return None if a is None or b is None else a + b
    if op is None or op.name != "arith.cmpi" or not isinstance(op.operands[0].type, ir.IndexType):
        return None
    is_margin = op.attributes["predicate"].value == arith.CmpIPredicate.sge
    return [reader(op.operands[0]) - reader(op.operands[1])] if is_margin else None


def _least(margin: Dim, loops: list[ir.Operation], reader: IndexReader) -> Dim | None:
    """A bound from below that holds all through the loops, which are given outermost first."""
    for loop in reversed(loops):
        counter = reader(body(loop).arguments[0])
        if isinstance(counter, sym.Expr) and sym.leaves(counter) & sym.leaves(margin):
            split = sym.linear_split(margin, counter) if sym.sole_atom(counter) is not None else None
            if split is None or not isinstance(split[0], int):
                return None
            margin = split[1] + min(split[0], 0) * (reader.trip_count(loop) - 1)
    return None if sym.has_unknowns(margin) else margin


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


def take_side(guard: ir.Operation, side: int) -> None:
    if len(guard.regions[side].blocks):
        *steps, end = operations(body(guard, side))
        for op in steps:
            op.move_before(guard)
        for result, value in zip(guard.results, end.operands, strict=True):
            result.replace_all_uses_with(value)
    guard.erase()
