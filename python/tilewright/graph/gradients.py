"""`gradient`, and the rules that users give it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.graph import ops, structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.movement import stretches
from tilewright.dialects.module import Module, drop_unused_weights, typed_copy, verify
from tilewright.dialects.value_types import value_type
from tilewright.errors import Error
from tilewright.graph.builder import Builder, emitting_at
from tilewright.graph.calls import loop_function
from tilewright.graph.expr import Var, as_expr
from tilewright.graph.strategies import Registration, find_op
from tilewright.passes.graph.gradient import differentiate
from tilewright.passes.graph.reverse.custom import CUSTOM_RULES, Build, CustomRule, fingerprint
from tilewright.runtime import externs
from tilewright.tensor_type import TensorType


def gradient(module: Module, wrt: Iterable[str] | None = None, *, of: str | int | None = None) -> Module:
    """A module whose main returns the value, and then its gradient for each name. `module` is left as it was.

    `wrt` names inputs of main or weights of an imported model; by default it is all the float inputs. If main
    has several results, `of` is the scalar's name or position, and all of them come before the gradients.
    """
    names = list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else None
    if wrt is not None and (names is None or not all(isinstance(name, str) for name in names)):
        raise Error(f'wrt is a list of names, such as ["w", "b"], not {wrt!r}')
    result = typed_copy(module)
    with mlir_context():
        verify(result)
        differentiate(result, names, of)
        drop_unused_weights(result)
        verify(result)
    return result


@dataclass(frozen=True, eq=False)
class DifferentiatedCall:
    """One use of an op or a function, as the way back passes it."""

    args: tuple[Var, ...]
    attrs: dict[str, Any]
    result: Var


Rule: TypeAlias = Callable[[Builder, DifferentiatedCall, Var], Sequence[Any]]


def register_gradient(op: str | Module, rule: Rule) -> Registration:
    """`rule(bb, call, g)` gets the gradient of `call.result`, and lists one or None for each of `call.args`.

    `op` is an op's name in the IR, whose own gradient this replaces, the name of a registered external
    function, or the module of a loop function that `call_dps` is given.
    """
    expect(
        callable(rule), f"expected a function of a builder, a call and a gradient, not {type(rule).__name__}"
    )
    if isinstance(op, Module):
        with mlir_context():
            subject = fingerprint(loop_function(op, "register_gradient"))
    else:
        subject = f"extern {op}" if externs.is_registered(op) else f"graph.{find_op(op).name}"
    return Registration(CUSTOM_RULES, CustomRule(subject, _on_ir(rule)))


def _on_ir(rule: Rule) -> Build:
    def build(op: ir.Operation, module: Module, g: ir.Value) -> list[ir.Value | None]:
        is_call = ops.declaration(op) is None
        arguments = structure.elements(op.operands[0]) if is_call else list(op.operands)
        with emitting_at(op, module, ir.InsertionPoint.current) as (bb, _):
            attributes = {} if is_call else ops.attributes(op)
            call = DifferentiatedCall(tuple(map(bb._var, arguments)), attributes, bb._var(op.result))
            found = rule(bb, call, bb._var(g))
            expect(
                isinstance(found, list | tuple) and len(found) == len(arguments),
                f"a registered gradient must return a list of {len(arguments)}: a value or None an argument",
            )
            return [
                None if each is None else _checked(bb._value(as_expr(each, arg.type)), arg, position)
                for position, (each, arg) in enumerate(zip(found, call.args, strict=True))
            ]

    return build


def _checked(value: ir.Value, argument: Var, position: int) -> ir.Value:
    """It may have been broadcast, as the argument was."""
    found = value_type(value)
    fits = (
        isinstance(found, TensorType)
        and found.dtype == argument.dtype
        and stretches(argument.shape, found.shape)
    )
    expect(fits, f"a registered gradient gives a {found} for argument {position}, which is a {argument.type}")
    return value
