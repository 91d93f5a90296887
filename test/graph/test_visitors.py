"""Visitors and mutators."""

import gc
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from support.programs import module_of
from tilewright import graph

VECTOR, BOOL = graph.Tensor(("n",)), graph.Tensor((), "bool")
X = np.arange(1, 6, dtype="float32")


def mutated(module, base=graph.Mutator, **methods):
    return type("Rewrite", (base,), methods)()(module)


def nodes(module):
    found = []
    mutated(module, graph.Visitor, visit=lambda _, expr: found.append(expr))
    return found


def names(module):
    return [expr.op for expr in nodes(module)]


def test_a_visitor_sees_each_op_in_order_with_plain_values():
    weight = np.arange(20, dtype="float32")
    module = module_of(
        lambda _, x, c: graph.if_(c, graph.softmax(x + weight), x), x=graph.Tensor((20,)), c=BOOL
    )
    constant, add, softmax, branch = nodes(module)
    assert names(module) == ["constant", "add", "softmax", "if"]
    assert_array_equal(constant.attrs["value"], weight)
    assert (add.args[0].name, add.args[0].shape, softmax.attrs) == ("x", (20,), {"axis": 0})
    assert add.args[1] is constant.var and softmax.args[0] is add.var
    assert branch.type == graph.Tensor((20,)) and "test_visitors.py" in branch.location


def test_lookups_and_use_counts_follow_the_rewrites():
    seen = []

    def visit_add(self, add):
        negated, x = add.args
        seen.extend([self.lookup(negated).op, self.lookup(x), self.use_count(x), self.function_name])

    module = module_of(lambda _, x: graph.exp(x * x) + x, x=VECTOR)
    result = mutated(module, visit_exp=lambda self, e: -self.lookup(e.args[0]).args[0], visit_add=visit_add)
    assert seen == ["negative", None, 2, "main"]
    assert names(result) == ["negative", "add"]


def test_a_replacement_gets_the_uses_and_the_location_in_regions_too():
    def code(_, x):
        return graph.while_loop(lambda s: graph.sum(s) < 100, lambda s: graph.exp(s) + graph.exp(x), x)

    module = module_of(code, x=VECTOR)
    text, line = str(module), code.__code__.co_firstlineno + 1
    result = mutated(module, visit_exp=lambda _, expr: expr.args[0] * 2)
    assert str(module) == text
    assert all(expr.location.endswith(f":{line}") for expr in nodes(result))
    assert_array_equal(tw.compile(result)(X), 10 * X)


def test_a_replacement_can_use_the_op_or_copy_it():
    module = module_of(lambda _, x, c: graph.if_(c, x - 1, x), x=VECTOR, c=BOOL)
    result = mutated(
        module,
        visit_subtract=lambda _, expr: expr.with_args(*expr.args[::-1]) * expr,
        visit_if=lambda self, expr: expr.with_args(self.builder.emit(~expr.args[0])),
    )
    assert names(result).count("if") == 1
    assert_array_equal(tw.compile(result)(X, False), (1 - X) * (X - 1))


def test_copying_every_op_changes_nothing():
    def code(_, x, c):
        return graph.if_(c, graph.call_extern("impure", x + 1, result=VECTOR), x)

    module = module_of(code, x=VECTOR, c=BOOL)
    assert graph.structural_equal(mutated(module, visit=lambda _, e: e.with_args(*e.args)), module)


def test_a_dataflow_mutator_stays_in_dataflow_blocks():
    def code(bb, x):
        with bb.dataflow():
            y = bb.emit_output(graph.exp(x))
        return graph.exp(y)

    result = mutated(module_of(code, x=VECTOR), graph.DataflowMutator, visit_exp=lambda _, e: -e.args[0])
    assert_allclose(tw.compile(result)(X), np.exp(-X), rtol=1e-6)


def test_a_replaced_effect_goes_but_what_binds_a_size_stays():
    def code(bb, x):
        logged = bb.emit(graph.call_extern("unregistered", x, result=VECTOR))
        return bb.match_shape(logged, ("k",)) + 1

    result = mutated(
        module_of(code, x=VECTOR),
        visit_call_extern=lambda self, expr: self.lookup(expr.args[0]).args[0],
        visit_match_shape=lambda _, expr: graph.ones(expr.type.shape),
    )
    assert_array_equal(tw.compile(result)(X), np.full(5, 2))


def test_a_replacement_of_another_type():
    module, line = module_of(lambda _, x, y: -x, x=VECTOR, y=graph.Tensor(("m",))), sys._getframe().f_lineno
    with pytest.raises(tw.Error, match=rf":{line}: this negative is a float32\(n\), .* by a bool\(n\)"):
        mutated(module, visit_negative=lambda _, expr: expr.args[0] > 0)
    exe = tw.compile(mutated(module, visit_negative=lambda *_: graph.ones(("m",))))
    with pytest.raises(tw.Error, match="has 2 in place of n = 5"):
        exe(X, X[:2])


def test_a_value_of_a_branch_that_has_ended_is_refused():
    inner = []
    module = module_of(lambda _, x, c: -graph.if_(c, graph.exp(x), x), x=VECTOR, c=BOOL)
    with pytest.raises(tw.Error, match="can't be used here"):
        mutated(module, visit_exp=lambda _, e: inner.append(e.var), visit_negative=lambda *_: inner[0])


def test_all_that_a_user_kept_is_safe_afterwards():
    kept = []

    def visit(self, expr):
        kept.append((self, self.builder, expr))
        return expr.args[0] if expr.op == "exp" else graph.zeros(("n",))

    mutated(module_of(lambda _, x, c: graph.if_(c, graph.exp(x), x), x=VECTOR, c=BOOL), visit=visit)
    gc.collect()
    (mutator, builder, exp), (_, _, branch) = kept
    assert repr(exp) == "exp(x: float32(n))"
    for misuse in (
        lambda: mutator.lookup(exp.var),
        lambda: builder.emit(exp),
        lambda: module_of(lambda _, c: branch.with_args(c), c=BOOL),
    ):
        with pytest.raises(tw.Error):
            misuse()
    assert names(module_of(lambda _, y: exp.with_args(y), y=VECTOR)) == ["exp"]


def test_a_long_chain_needs_no_recursion():
    def code(_, x):
        for _ in range(1500):
            x = -x
        return graph.exp(x)

    module = module_of(code, x=VECTOR)
    assert "negative" not in names(mutated(module, visit_exp=lambda *_: graph.ones(("n",))))
    assert graph.structural_equal(tw.passes.run(module, "to-a-normal-form"), module)
