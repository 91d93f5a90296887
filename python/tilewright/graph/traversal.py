"""The walk behind visitors and mutators. It alone holds handles to the IR, and erases nothing midway."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

from mlir import ir

from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import input_names, is_graph_function
from tilewright.dialects.graph.scopes import bound_by
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import data_types, value_type
from tilewright.dialects.walk import body, is_unused, nested, operations, producer
from tilewright.errors import Error
from tilewright.graph.builder import Builder, _Scope
from tilewright.graph.expr import Expr, Var, as_expr
from tilewright.graph.nodes import Node
from tilewright.passes.graph.dce import is_pure
from tilewright.passes.graph.specialize import conform
from tilewright.value_types import given_symbols, may_be

# On replaced ops that dead code elimination would keep. A mark, so that a copy of their region has it too.
_REPLACED = "graph.replaced"


class _BuilderInPlace(Builder):
    """What it emits has the location of the op that is being visited."""

    location: ir.Location

    @contextmanager
    def _emitting(self, expr: Expr) -> Iterator[None]:
        with self.location, errors_at(self.location), self._scope.place:
            yield


class _Uses:
    """How often each value is used, without the ops that are dead and only wait to be erased."""

    def __init__(self, function: ir.Operation):
        self._live = set(steps := nested(function))
        self.counts = Counter(value for op in steps for value in op.operands)

    def move(self, old: ir.Value, new: ir.Value) -> None:
        count = self.counts[old]
        if count:
            self._change(new, count)
            self._change(old, -count)

    def _change(self, first: ir.Value, amount: int) -> None:
        pending = [(first, amount)]
        while pending:
            value, amount = pending.pop()
            self.counts[value] += amount
            op = producer(value)
            if op is None:
                continue
            # An op with regions counts as one that never dies, together with all that is in it.
            is_live = self.counts[value] > 0 or not is_pure(op) or len(op.regions) > 0
            if is_live != (op in self._live):
                self._live.symmetric_difference_update(steps := nested(op))
                pending += [(each, 1 if is_live else -1) for inner in steps for each in inner.operands]


def _erase_replaced(module: Module) -> None:
    for op in reversed(nested(module.mlir.operation)):
        if _REPLACED in op.attributes:
            del op.attributes[_REPLACED]
            if is_unused(op):
                op.erase()


class Traversal:
    """`visit` returns a replacement, or None. The builder emits after the op, so it can use its result."""

    def __init__(self, module: Module, visit: Callable[[Node], object], only_dataflow: bool = False):
        self._module, self._visit, self._only_dataflow = module, visit, only_dataflow
        self.builder = _BuilderInPlace()
        self.builder._module, self.builder._data_types = module, data_types(module.mlir.operation)
        self.function_name = ""
        self._vars: dict[ir.Value, Var] = {}
        self._replacements: dict[ir.Value, ir.Value] = {}

    def run(self) -> None:
        try:
            for name, function in functions(self._module).items():
                if is_graph_function(function):
                    self.function_name, self._uses = name, _Uses(function)
                    for param, value in zip(input_names(function), body(function).arguments, strict=True):
                        self._vars[value] = Var(param, value_type(value))
                    self._walk(body(function), _Scope(None, ChainMap(), set()), False)
            _erase_replaced(self._module)
        finally:
            self.builder._scopes, self.builder._module = [], Module()

    def lookup(self, var: Var) -> Node | None:
        op = producer(self._value(var))
        return None if op is None else self._node(op)

    def use_count(self, var: Var) -> int:
        return self._uses.counts[self._value(var)]

    def _value(self, var: Var) -> ir.Value:
        if not isinstance(var, Var) or var not in self.builder._scope.values:
            raise Error(f"{var!r} is not a Var that is in scope here")
        return self.builder._scope.values[var]

    def _var(self, value: ir.Value) -> Var:
        if value not in self._vars:
            self._vars[value] = Var(f"v{next(self.builder._numbers)}", value_type(value))
        self.builder._scope.values[self._vars[value]] = value
        return self._vars[value]

    def _node(self, op: ir.Operation) -> Node:
        args = [self._var(operand) for operand in op.operands]
        node = Node(op, self._module, args, self._var(op.result) if len(op.results) == 1 else None)
        if node.var is not None:
            self.builder._scope.values[node] = op.result
        return node

    def _walk(self, block: ir.Block, outer: _Scope, in_dataflow: bool) -> None:
        steps = operations(block)
        known = outer.symbols | given_symbols(map(value_type, block.arguments))
        self.builder._scopes.append(scope := _Scope(None, outer.values.new_child(), known))
        for argument in block.arguments:
            self._var(argument)
        for op, following in pairwise(steps):
            self._remap(op)
            for region in op.regions:
                self._walk(region.blocks[0], scope, in_dataflow or op.name == "graph.dataflow")
            scope.symbols |= (new_symbols := bound_by(op) - scope.symbols)
            if in_dataflow or not self._only_dataflow:
                scope.place, self.builder.location = ir.InsertionPoint(following), op.location
                with errors_at(op.location):
                    self._offer(op, new_symbols)
        self._remap(steps[-1])
        self.builder._scopes.pop()

    def _remap(self, op: ir.Operation) -> None:
        for position, operand in enumerate(op.operands):
            if operand in self._replacements:
                op.operands[position] = self._replacements[operand]

    def _offer(self, op: ir.Operation, new_symbols: set[str]) -> None:
        node = self._node(op)
        result = self._visit(node)
        if result is None or result is node or result is node.var:
            return
        if node.var is None:
            raise Error(f"{node.op} doesn't have one result, so it can't be replaced")
        value = self.builder._value(as_expr(result, node.type))
        if value == op.result:
            return
        if not may_be(found := value_type(value), node.type):
            raise Error(f"this {node.op} is a {node.type}, so it can't be replaced by a {found}")
        with self.builder._emitting(node):
            value = conform(value, node.type)
        source = producer(value)
        self._uses.move(op.result, value)
        self._replacements[op.result] = self.builder._scope.values[node.var] = value
        # An op that gives a symbol its size stays, unless its replacement does so too.
        if not is_pure(op) and new_symbols <= (set() if source is None else bound_by(source)):
            op.attributes[_REPLACED] = ir.UnitAttr.get()
