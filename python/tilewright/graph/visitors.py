"""Analyses and rewrites that users write on expressions, with no MLIR in sight."""

from typing import Any

from tilewright.dialects.context import mlir_context
from tilewright.dialects.module import Module, drop_unused_weights, typed_copy, verify
from tilewright.errors import Error
from tilewright.graph.builder import Builder
from tilewright.graph.expr import Var
from tilewright.graph.nodes import Node
from tilewright.graph.traversal import Traversal
from tilewright.passes.graph.dce import eliminate_dead_code


class _Walker:
    _traversal: Traversal | None = None

    def visit(self, expr: Node) -> Any:
        """Called for each op of each graph function, in order, after the ops in its regions.

        `expr.op` is its name in the IR, such as "add", `expr.args` are Vars, `expr.attrs` are Python values,
        and `expr.var` is its result. Unless overridden, this calls `visit_add` and the like, if there is one.
        """
        method = getattr(self, f"visit_{expr.op}", None)
        return None if method is None else method(expr)

    def lookup(self, var: Var) -> Node | None:
        """The op that `var` is the result of, as rewritten so far, or None for a parameter."""
        return self._running.lookup(var)

    def use_count(self, var: Var) -> int:
        """How many operands it is, a function's results included."""
        return self._running.use_count(var)

    @property
    def function_name(self) -> str:
        return self._running.function_name

    @property
    def _running(self) -> Traversal:
        if self._traversal is None:
            raise Error(f"this only works while the {type(self).__name__} is visiting a module")
        return self._traversal

    def _walk(self, traversal: Traversal) -> None:
        outer, self._traversal = self._traversal, traversal
        try:
            traversal.run()
        finally:
            self._traversal = outer


class Visitor(_Walker):
    """Subclass it with `visit` or methods such as `visit_matmul`, and call an instance on a module."""

    def __call__(self, module: Module) -> None:
        def look(expr: Node) -> None:
            self.visit(expr)

        with mlir_context():
            self._walk(Traversal(typed_copy(module), look))


class Mutator(_Walker):
    """Like a `Visitor`, but a method returns the op's replacement, or `expr` or None to keep it.

    The replacement needs the op's type; sizes that only may be equal are checked at run time. It gets the
    op's location and uses, and is not visited. A call returns a new module, without the ops that died.
    """

    _only_dataflow = False

    @property
    def builder(self) -> Builder:
        """Emits at the op that is being visited, for when a new value's type is needed."""
        return self._running.builder

    def __call__(self, module: Module) -> Module:
        result = typed_copy(module)
        with mlir_context():
            self._walk(Traversal(result, self.visit, self._only_dataflow))
            eliminate_dead_code(result)
            drop_unused_weights(result)
            verify(result)
        return result


class DataflowMutator(Mutator):
    """A `Mutator` that only visits the ops inside dataflow blocks, which are known to be pure."""

    _only_dataflow = True
