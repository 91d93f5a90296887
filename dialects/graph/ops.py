"""The whole graph dialect: importing this registers every family."""

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlir import ir

from tilewright.dialects.declare import OpSignature
from tilewright.dialects.graph import checks, constants, elementwise, movement, structure
from tilewright.dialects.graph.declare import OPS, GraphOp, Kind
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import producer

# The files beside this one that work on ops, and so import it. Every other may declare some.
_USERS = ("infer", "lists", "ops", "reflection", "scopes", "verify", "verify_structure")

for _file in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if _file.name not in _USERS:
        importlib.import_module(f"{__package__}.{_file.name}")


def signatures() -> list[OpSignature]:
    return [
        *constants.SIGNATURES,
        *checks.SIGNATURES,
        *structure.SIGNATURES,
        *(op.signature for op in OPS.values()),
    ]


def declaration(op: ir.Operation | None) -> GraphOp | None:
    """The declaration of an op that computes. Constants, checks and other dialects' ops have none."""
    return None if op is None else OPS.get(op.name)


def is_elementwise(op: ir.Operation | None) -> bool:
    return (declared := declaration(op)) is not None and declared.kind is Kind.ELEMENTWISE


def attributes(op: ir.Operation) -> dict[str, Any]:
    return OPS[op.name].attributes_of(op)


def produced_by(value: ir.Value, *kinds: GraphOp) -> ir.Operation | None:
    """The op that defines `value`, if it is one of these."""
    op = producer(value)
    return op if declaration(op) in kinds else None


def rebuild(op: ir.Operation, *operands: ir.Value, **changes: Any) -> ir.Value:
    """The same op on other operands, with some attributes changed."""
    return OPS[op.name](*operands, **(attributes(op) | changes))


def converted(x: ir.Value, dtype: str) -> ir.Value:
    return x if type_of(x).dtype == dtype else elementwise.cast(x, dtype=dtype)


def swapped_axes(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def swapped(x: ir.Value) -> ir.Value:
    """With the last two axes exchanged."""
    return movement.transpose(x, axes=swapped_axes(type_of(x).rank))


def before_swap(x: ir.Value) -> ir.Value | None:
    """What `swapped` made it from, if it did."""
    view = produced_by(x, movement.transpose)
    is_swap = view is not None and attributes(view)["axes"] == swapped_axes(type_of(x).rank)
    return view.operands[0] if view is not None and is_swap else None


def concatenate(values: Sequence[ir.Value], axis: int) -> ir.Value:
    """Join any number of tensors, as a balanced tree of `concat`."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return movement.concat(concatenate(values[:half], axis), concatenate(values[half:], axis), axis=axis)
