"""Recurrent layers: cells, and the loop that runs one along a sequence."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilewright.dialects.graph import elementwise
from tilewright.frontends.arrays import along, flipped, take, where
from tilewright.frontends.containers import Held, tensors
from tilewright.frontends.control import loop
from tilewright.frontends.values import Value, apply, scalar
from tilewright.symbolic import Dim

Activation: TypeAlias = Callable[[Value], Value]
# From one step's input and the state to the next state, whose first tensor is also the step's output.
Cell: TypeAlias = Callable[[Value, list[Value]], Sequence[Value]]


def sigmoid(x: Value) -> Value:
    return apply(elementwise.sigmoid, x)


def tanh(x: Value) -> Value:
    return apply(elementwise.tanh, x)


def lstm_update(entry: Value, forget: Value, candidate: Value, output: Value, memory: Value) -> list[Value]:
    """The hidden state and the memory, from the four gates before their activations."""
    memory = sigmoid(forget) * memory + sigmoid(entry) * tanh(candidate)
    return [sigmoid(output) * tanh(memory), memory]


def gru_update(update: Value, candidate: Value, hidden: Value) -> Value:
    """The gates have been through their activations."""
    return (1 - update) * candidate + update * hidden


def last_state(cell: Cell, inputs: Value, state: Sequence[Value], reverse: bool) -> list[Value]:
    """As `recur`, where the steps' outputs are not needed."""
    steps = inputs.shape[0]

    def step(turn: Value, held: list[Held]) -> Sequence[Value]:
        return cell(take(inputs, _time(turn, steps, reverse), 0), tensors(held))

    return tensors(loop(step, state, steps))


def _time(turn: Value, steps: Dim, reverse: bool) -> Value:
    return scalar(steps - 1, "int64") - turn if reverse else turn


def recur(
    cell: Cell, inputs: Value, state: Sequence[Value], reverse: bool = False, lengths: Value | None = None
) -> tuple[Value, list[Value]]:
    """The outputs of all steps and the last state. `inputs` is (steps, batch, ...), and a state (batch, ...).

    Multiply the inputs by their weights beforehand, for all steps at once. Past its entry in `lengths`, a
    row keeps its state and gives zeros.
    """
    steps = inputs.shape[0]

    def step(turn: Value, held: list[Held]) -> list[Value]:
        time, before = _time(turn, steps, reverse), tensors(held)
        after = list(cell(take(inputs, time, 0), before))
        if lengths is None:
            return [*after, after[0]]
        is_live = time < lengths.astype("int64")
        kept = [where(along(is_live, 0, new.rank), new, old) for new, old in zip(after, before, strict=True)]
        return [*kept, where(along(is_live, 0, after[0].rank), after[0], 0)]

    *last, outputs = tensors(loop(step, state, steps))
    return flipped(outputs, 0) if reverse else outputs, last
