"""The rewrite driver: one sweep that applies a table of rules to every graph op."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.declare import OPS, GraphOp, Kind
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import body, is_unused, operations, producer
from tilewright.passes.graph.dce import eliminate_dead_code, is_pure

# A rule builds the op's replacement and returns it, or returns None to leave the op alone.
Rule: TypeAlias = Callable[[ir.Operation, "Sweep"], ir.Value | None]
Rules: TypeAlias = Sequence[tuple[Iterable[GraphOp], Rule]]


def elementwise_ops() -> list[GraphOp]:
    return [op for op in OPS.values() if op.kind is Kind.ELEMENTWISE]


def rewrite(module: Module, rules: Rules) -> None:
    """A rule sees operands that are already rewritten, and what it builds is rewritten in turn."""
    table: dict[GraphOp | None, list[Rule]] = {}
    for roots, rule in rules:
        for root in roots:
            table.setdefault(root, []).append(rule)
    eliminate_dead_code(module)
    for function in functions(module).values():
        sweep = Sweep(table)
        for op in operations(body(function)):
            sweep.settle(op)
    eliminate_dead_code(module)


class Sweep:
    def __init__(self, table: dict[GraphOp | None, list[Rule]]):
        self._table = table
        self._depths: dict[ir.Operation, int] = {}

    def depth(self, value: ir.Value) -> int:
        """The longest path to `value` from an input, which has depth 1. What no input reaches has 0."""
        op = producer(value)
        return 1 if op is None else self._depths[op]

    def settle(self, first: ir.Operation) -> None:
        stack = [first]
        while stack:
            op = stack[-1]
            if (fresh := next(filter(self._is_fresh, op.operands), None)) is not None:
                stack.append(producer(fresh))
                continue
            stack.pop()
            deepest = max(map(self.depth, op.operands), default=0)
            self._depths[op] = deepest and deepest + 1
            if (replacement := self._apply_rules(op)) is not None:
                op.result.replace_all_uses_with(replacement)
                self._erase_dead(op)
                if self._is_fresh(replacement):
                    stack.append(producer(replacement))

    def _is_fresh(self, value: ir.Value) -> bool:
        op = producer(value)
        return op is not None and op not in self._depths

    def _apply_rules(self, op: ir.Operation) -> ir.Value | None:
        for rule in self._table.get(ops.declaration(op), ()):
            with ir.InsertionPoint(op), op.location:
                replacement = rule(op, self)
            # Sizes that are only equal at run time can come out spelled differently. Users need the old type.
            if replacement is not None and replacement.type == op.result.type:
                return replacement
        return None

    def _erase_dead(self, first: ir.Operation) -> None:
        """At once, so that rules can count uses."""
        dead = [first]
        while dead:
            op = dead.pop()
            sources = {producer(operand) for operand in op.operands} - {None}
            self._depths.pop(op, None)
            op.erase()
            dead += [source for source in sources if is_pure(source) and is_unused(source)]
