"""Writes out dropout and batch norm, as they act in evaluation or in training."""

import warnings

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import append_input
from tilewright.dialects.graph import checks, in_place, modes, ops
from tilewright.dialects.graph.adjoints import Term, emit, number
from tilewright.dialects.graph.declare import Requirement, expect
from tilewright.dialects.graph.elementwise import add, cast, maximum, multiply, sqrt, subtract, where
from tilewright.dialects.graph.movement import broadcast_to, collapse_sum, reshape
from tilewright.dialects.graph.reduction import reduce_mean
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, producer, replace, terminator
from tilewright.passes.graph.inline import inline
from tilewright.passes.graph.specialize import conform
from tilewright.passes.graph.to_non_dataflow import to_non_dataflow
from tilewright.passes.registry import register
from tilewright.tensor_type import TensorType

SEED = "dropout_seed"
_DROPOUT, _BATCH_NORM = "graph.dropout", "graph.batch_norm"


@register("set-mode")
def set_mode(module: Module, option: str = "") -> None:
    """Give dropout and batch norm their form for evaluation, or with --set-mode=training for training."""
    mode = option or "evaluation"
    expect(mode in ("training", "evaluation"), f'the mode is "training" or "evaluation", not "{mode}"')
    if mode == "training" and nested(module.mlir.operation, _DROPOUT, _BATCH_NORM):
        _set_training(module)
    for op in nested(module.mlir.operation, _DROPOUT, _BATCH_NORM):
        with ir.InsertionPoint(op), op.location:
            replace(op, op.operands[0] if op.name == _DROPOUT else _evaluated(op))


def statistics(module: Module) -> list[ir.Value]:
    """The running means and variances of the module's batch norms, as they are stored."""
    norms = nested(module.mlir.operation, _BATCH_NORM)
    return [_forms(operand)[-1] for op in norms for operand in list(op.operands)[3:]]


def _forms(value: ir.Value) -> list[ir.Value]:
    """A statistic as its layer reads it, and so on back to how it is stored."""
    op = ops.produced_by(value, cast, reshape, broadcast_to)
    return [value] if op is None else [value, *_forms(op.operands[0])]


def _vectors(op: ir.Operation) -> list[ir.Value]:
    """A batch norm's, shaped to broadcast."""
    x, *vectors = op.operands
    units = (1,) * (type_of(x).rank - 1 - ops.attributes(op)["axis"])
    return [reshape(vector, shape=(*type_of(vector).shape, *units)) for vector in vectors]


def _factor(op: ir.Operation, scale: ir.Value, variance: ir.Value) -> ir.Value:
    return (Term(scale) / emit(sqrt, Term(variance) + ops.attributes(op)["epsilon"])).value


def _evaluated(op: ir.Operation) -> ir.Value:
    """One product and one sum, whose constants fold."""
    scale, bias, mean, variance = _vectors(op)
    factor = _factor(op, scale, variance)
    y = add(multiply(op.operands[0], factor), subtract(bias, multiply(mean, factor)))
    return conform(y, type_of(op.result))


def _set_training(module: Module) -> None:
    to_non_dataflow(module)
    inline(module)
    main = main_function(module)
    layers = nested(module.mlir.operation, _DROPOUT, _BATCH_NORM)
    count = sum(op.name == _DROPOUT for op in layers)
    seed = append_input(main, SEED, TensorType((), "int64")) if count else None
    moved: dict[ir.Value, ir.Value] = {}
    for position, op in enumerate(layers):
        with ir.InsertionPoint(op), op.location, errors_at(op.location):
            expect(
                op.parent == main,
                f"{op.name} can't be trained inside a branch, a loop or another function: move it into main, "
                'or train with mode="evaluation"',
            )
            if ops.declaration(op) is modes.batch_norm:
                replace(op, _normalized_by_batch(op, moved))
            else:
                own = (Term(seed) * len(layers) + position).value
                replace(op, modes.with_dropped(op.operands[0], own, **ops.attributes(op)))
    # Last, so that a call that fails a check changes nothing.
    with ir.InsertionPoint(end := terminator(body(main))), end.location:
        for stored, new in moved.items():
            in_place.write(stored, new, (0,) * type_of(new).rank)


def _normalized_by_batch(op: ir.Operation, moved: dict[ir.Value, ir.Value]) -> ir.Value:
    """`moved` has the new values of the statistics that are inputs. A layer may be used more than once."""
    x, attributes, (scale, bias, _, _) = op.operands[0], ops.attributes(op), _vectors(op)
    axes = [axis for axis in range(type_of(x).rank) if axis != attributes["axis"]]
    mean = reduce_mean(x, axes=axes)
    centred = subtract(x, mean)
    variance = reduce_mean(multiply(centred, centred), axes=axes)
    size = sym.product(type_of(x).shape[axis] for axis in axes)
    if not sym.prove_less(0, size):  # An empty batch would leave the running statistics NaN.
        checks.require(Requirement(1, "<=", size))
    count = number(size, type_of(x).dtype)
    unbiased = Term(variance) * (count / emit(maximum, count - 1, 1))
    if attributes["momentum"] == 0:  # An export can't tell this from PyTorch's cumulative average.
        problem = "a batch norm's momentum is 0 or None, so training leaves its running statistics alone"
        warnings.warn(f"{problem}; give it a momentum such as 0.1", stacklevel=2)
    # One value says nothing of the variance, so a last batch of one row must not shrink it.
    share = emit(where, count > 1, number(attributes["momentum"], count.dtype), 0)
    for running, seen in zip(list(op.operands)[3:], (Term(mean), unbiased), strict=True):
        if producer(stored := _forms(running)[-1]) is None:
            old = Term(moved.get(stored, stored))
            new = old.astype(seen.dtype) * (1 - share) + _as_stored(seen, running) * share
            moved[stored] = new.astype(old.dtype).value
    return conform(add(multiply(centred, _factor(op, scale, variance)), bias), type_of(op.result))


def _as_stored(seen: Term, running: ir.Value) -> Term:
    """An instance norm repeats its statistics for each example. They move towards the mean of those."""
    for form in map(Term, _forms(running)):
        if (view := form.made_by(broadcast_to)) is None:
            seen = seen.reshape(form.shape)
        else:
            source = view[0][0].type
            total = collapse_sum(seen.reshape(form.shape), source.shape)
            seen = total * source.size / form.type.size
    return seen
