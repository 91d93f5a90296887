"""Builds a module whose main is a Python function of its parameters."""

import tilewright as tw
from tilewright import graph


def module_of(code, **params):
    bb = graph.Builder()
    variables = [graph.Var(name, kind) for name, kind in params.items()]
    with bb.function("main", variables):
        bb.emit_func_output(code(bb, *variables))
    return bb.get()


def compiled(code, **params):
    """By way of its text, so that every program also tests the round trip."""
    module = module_of(code, **params)
    parsed = tw.parse(module.text(locations=True))
    assert str(parsed) == str(module)
    return tw.compile(parsed)
