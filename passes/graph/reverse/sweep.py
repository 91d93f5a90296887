"""Goes through a block from its end, and builds the ops that take gradients from results to operands.

A branch or a function that gradients pass through also gives a closure, which does its part of the way back.
A loop keeps a tape instead: see `loops.py`. The forward ops stay where they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from tilewright.dialects.attributes import STRING, SYMBOL
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import callee_name, fresh_name, is_graph_function, set_signature
from tilewright.dialects.graph import control, structure
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, create, operations, terminator
from tilewright.passes.graph.reverse.activity import Activity, returned, same_leaves
from tilewright.passes.graph.reverse.cotangents import Cotangents
from tilewright.passes.graph.reverse.gathered import Gathered, picked, widened
from tilewright.passes.graph.reverse.leaves import Leaf, leaves, type_of_leaf
from tilewright.passes.graph.reverse.loops import reverse_loop
from tilewright.passes.graph.reverse.rules import apply_rule
from tilewright.value_types import FunctionType


@dataclass(frozen=True)
class _Forward:
    """A function that gives its closure too, and which leaves of its arguments and results are active."""

    name: str
    arguments: list[int]
    results: list[int]


class Sweep:
    def __init__(self, module: Module, activity: Activity):
        self._module, self._activity, self._defined = module, activity, functions(module)
        self._cotangents = Cotangents(module, activity)
        self._forward: dict[str, _Forward] = {}
        for name, function in self._defined.items():
            if name != "main" and is_graph_function(function) and activity.positions(returned(function)):
                self._set_aside(name, function)

    def _set_aside(self, name: str, function: ir.Operation) -> None:
        """The calls that no gradient passes through get a copy of the function as it is."""
        function.clone(ir.InsertionPoint(function))
        own = fresh_name(f"{name}.forward", functions(self._module))
        function.attributes["sym_name"] = STRING.encode(own)
        ends = leaves(*body(function).arguments), returned(function)
        self._forward[name] = _Forward(own, *map(self._activity.positions, ends))

    def gradients(
        self, result: Leaf, seed: ir.Value, sources: Sequence[Leaf], steps: list[ir.Operation]
    ) -> list[ir.Value]:
        """Build the way back through main's steps at the insertion point."""
        gathered = Gathered(self._activity, self._cotangents)
        gathered.add([result], [seed])
        self._sweep(steps, gathered)
        found = gathered.take(sources)
        for name, forward in self._forward.items():
            self._add_way_back(self._defined[name], forward)
        return found

    def _sweep(self, steps: list[ir.Operation], gathered: Gathered) -> None:
        for op in filter(gathered.reaches, reversed(steps)):
            with op.location, errors_at(op.location):
                if (sources := same_leaves(op)) is not None:
                    self._pass_on(op, sources, gathered)
                elif op.name == "graph.while":
                    reverse_loop(op, gathered, self._sweep)
                elif (method := _STRUCTURAL.get(op.name)) is not None:
                    method(self, op, gathered)
                else:
                    apply_rule(op, gathered, self._module, self._defined)

    def _pass_on(self, op: ir.Operation, sources: list[Leaf], gathered: Gathered) -> None:
        for leaf, source, kind in zip(leaves(op.result), sources, map(type_of_leaf, sources), strict=True):
            if kind == type_of_leaf(leaf):
                terms = gathered.terms.pop(leaf, [])
                gathered.add([source] * len(terms), terms)
            elif leaf in gathered.terms:
                gathered.add([source], [structure.match_shape(gathered.take([leaf])[0], kind)])

    def _way_back(self, block: ir.Block, results: list[Leaf], sources: list[Leaf]) -> ir.Value:
        """A closure at the block's end, from the gradients of `results` to a tuple of those of `sources`."""
        gathered, (*steps, end) = Gathered(self._activity, self._cotangents), operations(block)
        signature = FunctionType(gathered.types(results).fields, gathered.types(sources))

        def fill(_: ir.Value, *gradients: ir.Value) -> ir.Value:
            gathered.add(results, gradients)
            self._sweep(steps, gathered)
            return structure.make_tuple(gathered.take(sources))

        with ir.InsertionPoint(end):
            return control.closure(signature, fill)

    def _go_back(
        self, op: ir.Operation, results: list[Leaf], sources: list[Leaf], gathered: Gathered
    ) -> None:
        """Through an op that is to give such a closure."""
        signature = FunctionType(gathered.types(results).fields, gathered.types(sources))
        given = gathered.take(results)
        _, back = widened(op.result, signature, ir.InsertionPoint.after(op))
        gathered.add(sources, structure.elements(control.invoke(back, signature.result, *given)))

    def _add_way_back(self, function: ir.Operation, forward: _Forward) -> None:
        block = body(function)
        sources = picked(leaves(*block.arguments), forward.arguments)
        with function.location:
            back = self._way_back(block, picked(returned(function), forward.results), sources)
            with ir.InsertionPoint(end := terminator(block)):
                results = [
                    end.operands[0] if len(end.operands) == 1 else structure.make_tuple(end.operands),
                    back,
                ]
                create("func.return", None, results)
        end.erase()
        set_signature(function, [value.type for value in results])
        if "res_attrs" in function.attributes:
            del function.attributes["res_attrs"]

    def _call(self, op: ir.Operation, gathered: Gathered) -> None:
        forward = self._forward[callee_name(op)]
        sources = picked(leaves(op.operands[0]), forward.arguments)
        if self._activity.positions(sources):
            op.attributes["callee"] = SYMBOL.encode(forward.name)
            self._go_back(op, picked(leaves(op.result), forward.results), sources, gathered)

    def _if(self, op: ir.Operation, gathered: Gathered) -> None:
        positions, sources = self._activity.positions(leaves(op.result)), self._activity.captured(op)
        for block in body(op, 0), body(op, 1):
            end = terminator(block)
            back = self._way_back(block, picked(leaves(end.operands[0]), positions), sources)
            with ir.InsertionPoint(end):
                end.operands[0] = structure.make_tuple([end.operands[0], back])
        self._go_back(op, picked(leaves(op.result), positions), sources, gathered)

    def _construct(self, op: ir.Operation, gathered: Gathered) -> None:
        name, (whole,) = op.attributes["constructor"].value, gathered.take(leaves(op.result))
        fields = picked(leaves(op.operands[0]), self._cotangents.active_fields(value_type(op.result), name))
        kinds = gathered.types(fields)
        parts = control.branch(
            control.is_made_by(whole, name),
            kinds,
            lambda: structure.make_tuple(control.fields_of(whole, name, kinds.fields)),
            lambda: structure.make_tuple(gathered.apart().take(fields)),
        )
        gathered.add(fields, structure.elements(parts))

    def _fields(self, op: ir.Operation, gathered: Gathered) -> None:
        name, data = op.attributes["constructor"].value, value_type(op.operands[0])
        fields = picked(leaves(op.result), self._cotangents.active_fields(data, name))
        if any(leaf in gathered.terms for leaf in fields):
            whole = control.construct(self._cotangents.type_of(data), name, *gathered.take(fields))
            gathered.add(leaves(op.operands[0]), [whole])


_STRUCTURAL = {
    "graph.call": Sweep._call,
    "graph.if": Sweep._if,
    "graph.construct": Sweep._construct,
    "graph.fields": Sweep._fields,
}
