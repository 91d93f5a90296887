"""The module of one training step: the forward pass, the loss, the backward pass and the updates."""

from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.functions import append_input, input_names, set_results
from tilewright.dialects.graph import constants, in_place
from tilewright.dialects.graph.adjoints import Term, is_zeros
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.elementwise import add
from tilewright.dialects.graph.movement import reshape
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, terminator
from tilewright.graph.builder import emitting_at
from tilewright.passes.graph.append_loss import append_loss, chosen_result
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.gradient import differentiate
from tilewright.passes.graph.set_mode import SEED, set_mode
from tilewright.tensor_type import TensorType
from tilewright.training.optimizers import RATE, Optimizer, emit_updates, gradient_name


def with_loss(model: Module, loss: str | None, output: str | None, mode: str) -> Module:
    """A copy whose one result is the loss. With no `loss`, one of the model's own results is that."""
    expect(
        isinstance(loss, str | None), f'a loss is a name such as "mse", or None, not {type(loss).__name__}'
    )
    main = main_function(module := model.copy())
    if loss is None:
        with main.location:
            set_results(main, {"loss": _scalar(main, output or "")})
    else:
        append_loss(module, f"{loss} {output or ''}")
    set_mode(module, str(mode))
    return module


def _scalar(main: ir.Operation, output: str) -> ir.Value:
    tensor = type_of(value := chosen_result(main, output))
    expect(tensor.size == 1, f'the model gives a {tensor}, not a scalar: name a loss, such as "mse"')
    with ir.InsertionPoint(terminator(body(main))):
        return reshape(value, shape=())


def add_updates(module: Module, weights: Sequence[str], optimizer: Optimizer) -> None:
    """Have a module that gives a loss also improve these inputs, in place. Its state becomes more inputs."""
    advice = "pass the first values of some inputs as weights=, or set requires_grad on PyTorch's parameters"
    expect(bool(weights), f"there are no weights to train: {advice}")
    differentiate(module, weights, None)
    main = main_function(module)
    loss, *found = (end := terminator(body(main))).operands
    # A weight that no gradient reaches would only decay.
    gradients = {name: each for name, each in zip(weights, found, strict=True) if not is_zeros(Term(each))}
    expect(bool(trained := list(gradients)), "there are no weights to train: no gradient reaches any of them")
    inputs = dict(zip(input_names(main), body(main).arguments, strict=True))
    state = optimizer.state_types({name: type_of(inputs[name]) for name in trained})
    for name, each in {**state, RATE: TensorType((), "float64")}.items():
        inputs[name] = append_input(main, name, each)
    values = inputs | {gradient_name(name): each for name, each in gradients.items()}
    with emitting_at(end, module) as (bb, _):
        given = {name: bb._var(value, name) for name, value in values.items()}
        new = {name: bb._value(var) for name, var in emit_updates(bb, optimizer, trained, given).items()}
    with ir.InsertionPoint(end), end.location:
        if SEED in inputs:
            new[SEED] = add(inputs[SEED], constants.scalar(1, "int64"))
        for name, value in new.items():
            in_place.write(inputs[name], value, (0,) * type_of(value).rank)
        set_results(main, {"loss": loss})
    eliminate_dead_code(module)
