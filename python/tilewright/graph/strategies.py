"""Lets users say how an op is computed on a target. The pass `select-implementations` acts on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

from mlir import ir

from tilewright.dialects.graph import ops
from tilewright.dialects.graph.declare import OPS, GraphOp, expect
from tilewright.dialects.graph.reflection import no_such_op
from tilewright.dialects.module import Module
from tilewright.dialects.types import type_of
from tilewright.graph.builder import Builder, emitting_at
from tilewright.graph.expr import Expr, Var, as_expr
from tilewright.passes.graph.implementations import (
    DEFINITION_PRIORITY,
    IMPLEMENTATIONS,
    LEGALIZATIONS,
    Build,
    Implementation,
)
from tilewright.targets import Target, parse_target
from tilewright.tensor_type import TensorType


@dataclass(frozen=True, eq=False)
class OpCall:
    """One use of an op, while it is compiled for `target`. `type` is its result's."""

    op: str
    args: tuple[Var, ...]
    attrs: Mapping[str, Any]
    type: TensorType
    target: Target


Rewrite: TypeAlias = Callable[[Builder, OpCall], Expr | None]
Condition: TypeAlias = Callable[[OpCall], bool]


class _Entries(Protocol):
    def add(self, entry: Any, /) -> None: ...
    def remove(self, entry: Any, /) -> None: ...


class Registration:
    """It holds for the whole process, until `remove` or the end of a `with` block."""

    def __init__(self, registry: _Entries, entry: object):
        self._registry, self._entry = registry, entry
        registry.add(entry)

    def remove(self) -> None:
        self._registry.remove(self._entry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_implementation(
    op: str,
    name: str,
    build: Rewrite,
    *,
    target: str = "cpu",
    condition: Condition | None = None,
    priority: int = DEFINITION_PRIORITY,
) -> Registration:
    """Offer `build(bb, call)`, which returns an expression of `call.type`, as a way to compute an op.

    `op` is named as in the IR, such as "matmul". Of the implementations whose `condition(call)` holds, the
    one of highest priority is used, and the newest in a tie. The op's own definition has priority 10.
    With `target="cpu -libs=mine"`, only a target that lists that library uses it.
    """
    expect(isinstance(name, str) and name != "", f"an implementation needs a name, not {name!r}")
    expect(isinstance(priority, int), f"a priority is an integer, not {priority!r}")
    expect(condition is None or callable(condition), "a condition is a function of the call")
    entry = Implementation(find_op(op), name, _on_ir(build, condition), priority, *_split(target))
    return Registration(IMPLEMENTATIONS, entry)


def register_legalize(op: str, rewrite: Rewrite, *, target: str = "cpu") -> Registration:
    """Have `rewrite(bb, call)` replace an op before implementations are chosen, unless it returns None.

    The newest hook is asked first. What it returns is not legalized again, so it may use the same op.
    """
    build = _on_ir(rewrite, None)
    name = getattr(rewrite, "__name__", "legalize")
    return Registration(
        LEGALIZATIONS, Implementation(find_op(op), name, build, DEFINITION_PRIORITY, *_split(target))
    )


def find_op(op: str) -> GraphOp:
    expect(
        isinstance(op, str), f'name the op as the IR does, such as "matmul", not with a {type(op).__name__}'
    )
    if (found := OPS.get(f"graph.{op.removeprefix('graph.')}")) is None:
        raise no_such_op(op, (each.name for each in OPS.values()))
    return found


def _split(target: str) -> tuple[str, tuple[str, ...]]:
    if isinstance(target, str) and target.split()[:1] == ["cuda"]:  # Any GPU, so none need be here.
        return "cuda", parse_target(target.replace("cuda", "cuda:sm_80", 1)).libs
    parsed = parse_target(target)
    return parsed.name, parsed.libs


def _on_ir(rewrite: Rewrite, condition: Condition | None) -> Build:
    expect(callable(rewrite), f"expected a function of a builder and a call, not {type(rewrite).__name__}")

    def build(op: ir.Operation, module: Module, target: Target) -> ir.Value | None:
        with emitting_at(op, module) as (bb, operands):
            call = OpCall(OPS[op.name].name, tuple(operands), ops.attributes(op), type_of(op.result), target)
            result = rewrite(bb, call) if condition is None or condition(call) else None
            return None if result is None else bb._value(as_expr(result, call.type))

    return build
