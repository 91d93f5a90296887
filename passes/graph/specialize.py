"""Puts other sizes in the place of symbols, in ops that go on checking all that they did."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM, DIMS
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.graph import checks, ops, structure
from tilewright.dialects.graph.declare import OPS, Requirement, expect
from tilewright.dialects.graph.reflection import attribute_kinds
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.dialects.walk import replace
from tilewright.value_types import TupleType, ValueType, map_sizes, may_be

Sizes: TypeAlias = Mapping[sym.Expr, sym.Dim]
# These share symbols by name with a kernel or a memory plan.
LOWERED = ("func.call", "graph.alloc", "graph.launch", "graph.launch_extern")


def substituted(value: ValueType, sizes: Sizes) -> ValueType:
    return map_sizes(value, lambda size: sym.substitute(size, sizes))


def conform(value: ir.Value, wanted: ValueType) -> ir.Value:
    """The value under another spelling of its sizes, which is checked at run time."""
    found = value_type(value)
    expect(may_be(found, wanted), f"a {found} can never match {wanted}")
    if isinstance(wanted, TupleType) and found != wanted:
        return structure.make_tuple(list(map(conform, structure.elements(value), wanted.fields)))
    return structure.match_shape(value, wanted)


def requirements(op: ir.Operation) -> list[Requirement]:
    if (declared := ops.declaration(op)) is None:
        return []
    return declared.infer(map(type_of, op.operands), ops.attributes(op))[1].requirements


def specialize(steps: Sequence[ir.Operation], needs: Sequence[list[Requirement]], sizes: Sizes) -> None:
    """`steps` are in order, nested ops included, and `needs` are the `requirements` that each had before.

    Values from outside already have their new types. Raises an Error where the sizes can't work.
    """
    for op, needed in zip(steps, needs, strict=True):
        arguments = [value for region in op.regions for value in region.blocks[0].arguments]
        with errors_at(op.location), ir.InsertionPoint(op), op.location:
            for value in *op.results, *arguments:
                value.set_type(to_mlir(substituted(value_type(value), sizes)))
            _substitute_attributes(op, sizes)
            if ops.declaration(op) is not None:
                _keep_requirements(op, needed, sizes)
                _keep_type(op)


def _substitute_attributes(op: ir.Operation, sizes: Sizes) -> None:
    for key, kind in attribute_kinds(op).items():
        if kind is DIM:
            op.attributes[key] = DIM.encode(sym.substitute(DIM.decode(op.attributes[key]), sizes))
        elif kind is DIMS:
            op.attributes[key] = DIMS.encode(
                [sym.substitute(n, sizes) for n in DIMS.decode(op.attributes[key])]
            )


def _keep_requirements(op: ir.Operation, needed: list[Requirement], sizes: Sizes) -> None:
    """A size that becomes 1 would broadcast, where it had to be equal to another."""
    for old in needed:
        new = Requirement(sym.substitute(old.left, sizes), old.relation, sym.substitute(old.right, sizes))
        gap = new.right - new.left
        if gap == 0 or (new.relation == "<=" and sym.prove_nonnegative(gap)) or new in requirements(op):
            continue
        expect(
            not isinstance(gap, int),
            f"needs {old.left} {old.relation} {old.right}, but those are {new.left} and {new.right}",
        )
        checks.require(new)


def _keep_type(op: ir.Operation) -> None:
    """Of two sizes that must be equal a shape rule gives the simpler, which may now be the other one."""
    inferred, _ = OPS[op.name].infer(map(type_of, op.operands), ops.attributes(op))
    if inferred != (wanted := type_of(op.result)):
        replace(op, conform(ops.rebuild(op, *op.operands), wanted))
