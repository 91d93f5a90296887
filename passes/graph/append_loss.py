"""Makes a model give its loss. Each loss is a mean, in at least float32."""

from collections.abc import Callable

from mlir import ir

from tilewright.dialects.functions import (
    append_input,
    fresh_name,
    input_names,
    is_graph_function,
    result_names,
    set_results,
)
from tilewright.dialects.graph import checks, constants, ops
from tilewright.dialects.graph import elementwise as ew
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.movement import iota, reshape
from tilewright.dialects.graph.reduction import log_softmax, reduce_mean, reduce_sum
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, terminator
from tilewright.errors import Error
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.registry import register
from tilewright.tensor_type import FLOATS, TensorType, accumulator


@register("append-loss")
def append_loss(module: Module, option: str = "") -> None:
    """Give main an input "target" and the result "loss", as in --append-loss='cross_entropy logits'."""
    loss, _, output = option.strip().partition(" ")
    expect(loss in LOSSES, f'there is no loss "{loss}"; the losses are {", ".join(LOSSES)}')
    main = main_function(module)
    expect(is_graph_function(main), "only a graph function can be given a loss")
    end = terminator(body(main))
    prediction = chosen_result(main, output.strip())
    tensor = type_of(prediction)
    if loss == "cross_entropy":
        expect(tensor.rank > 0, "cross entropy needs a last axis of classes, and the model gives a scalar")
        tensor = TensorType(tensor.shape[:-1], "int64")
    target = append_input(main, fresh_name("target", input_names(main)), tensor)
    with ir.InsertionPoint(end), ir.Location.name(loss):
        set_results(main, {"loss": reshape(LOSSES[loss](_widened(prediction), target), shape=())})
    eliminate_dead_code(module)


def chosen_result(main: ir.Operation, name: str) -> ir.Value:
    """The one of this name, or else the first."""
    results = dict(zip(result_names(main), terminator(body(main)).operands, strict=True))
    name = name or next(iter(results), "")
    expect(name in results, f'the model has no result "{name}"; it has {", ".join(results) or "none"}')
    found = value_type(results[name])
    if not isinstance(found, TensorType) or found.dtype not in FLOATS:
        raise Error(f'a loss needs a tensor of floats, and the result "{name}" is a {found}')
    return results[name]


def _widened(x: ir.Value) -> ir.Value:
    return ops.converted(x, accumulator(type_of(x).dtype))


def _over_all(reduction: Callable[..., ir.Value], x: ir.Value) -> ir.Value:
    return reduction(x, axes=range(type_of(x).rank))


def _squared_error(prediction: ir.Value, target: ir.Value) -> ir.Value:
    error = ew.subtract(prediction, _widened(target))
    return _over_all(reduce_mean, ew.multiply(error, error))


def _absolute_error(prediction: ir.Value, target: ir.Value) -> ir.Value:
    return _over_all(reduce_mean, ew.absolute(ew.subtract(prediction, _widened(target))))


def _cross_entropy(logits: ir.Value, labels: ir.Value) -> ir.Value:
    """Rows with a negative label are left out. A mask picks the terms, so the gradient needs no scatter."""
    (*rows, classes), dtype = type_of(logits).shape, type_of(logits).dtype
    zero, labels = constants.scalar(0, "int64"), reshape(labels, shape=(*rows, 1))
    checks.check_indices(ew.maximum(labels, zero), (classes,))
    is_label = ew.equal(labels, iota(length=classes))
    terms = ew.where(is_label, log_softmax(logits, axis=len(rows)), constants.scalar(0, dtype))
    count = _over_all(reduce_sum, ew.cast(ew.less_equal(zero, labels), dtype=dtype))
    return ew.divide(ew.negative(_over_all(reduce_sum, terms)), ew.maximum(count, constants.scalar(1, dtype)))


LOSSES = {"mse": _squared_error, "l1": _absolute_error, "cross_entropy": _cross_entropy}
