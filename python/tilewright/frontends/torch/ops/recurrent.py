"""LSTM, GRU and plain recurrent layers, each as one loop a layer and direction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tilewright import symbolic as sym
from tilewright.dialects.graph import elementwise
from tilewright.dialects.graph.declare import GraphOp
from tilewright.frontends.arrays import chunks, concatenate, drop_axes, full, moved, sliced, stack
from tilewright.frontends.recurrent import Cell, gru_update, last_state, lstm_update, recur, sigmoid, tanh
from tilewright.frontends.torch.node import Converter, Node
from tilewright.frontends.torch.ops.contraction import linear
from tilewright.frontends.torch.ops.creation import dropout
from tilewright.frontends.torch.whole_sequences import LAYERS
from tilewright.frontends.training_marks import dropout_when_trained
from tilewright.frontends.values import Value, apply

# The next state, from the input's share of the gates, the hidden state's share, and the state.
Update: TypeAlias = Callable[[Value, Value, list[Value]], list[Value]]
# An input so many times narrower than the state is multiplied step by step. That costs less than keeping
# all steps' gates, and in training their gradients.
_NARROW = 8


def _lstm(from_input: Value, from_state: Value, state: list[Value]) -> list[Value]:
    entry, forget, candidate, output = chunks(from_input + from_state, 4, 1)
    return lstm_update(entry, forget, candidate, output, state[1])


def _gru(from_input: Value, from_state: Value, state: list[Value]) -> list[Value]:
    (a, b, c), (x, y, z) = chunks(from_input, 3, 1), chunks(from_state, 3, 1)
    return [gru_update(sigmoid(b + y), tanh(c + sigmoid(a + x) * z), state[0])]


def _plain(activation: GraphOp) -> Update:
    return lambda from_input, from_state, _: [apply(activation, from_input + from_state)]


def _direction(update: Update, x: Value, weights: Sequence[Value], has_biases: bool) -> tuple[Cell, Value]:
    """A cell and its inputs.

    The weights are those of the input and of the state, then their biases, and last a projection.
    """
    biases = weights[2:4] if has_biases else (None, None)
    is_narrow = sym.prove_nonnegative(weights[1].shape[1] - _NARROW * x.shape[2])

    def cell(given: Value, before: list[Value]) -> list[Value]:
        from_input = linear(given, weights[0], biases[0]) if is_narrow else given
        hidden, *rest = update(from_input, linear(before[0], weights[1], biases[1]), before)
        return [linear(hidden, weights[-1]) if len(weights) % 2 else hidden, *rest]

    return cell, x if is_narrow else linear(x, weights[0], biases[0])


def _layers(
    update: Update,
    node: Node,
    x: Value,
    first: Value | list[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    p: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    x, directions = moved(x, 0, int(batch_first)), 1 + bidirectional
    count, ends = len(weights) // (layers * directions), []
    for layer in range(layers):
        outputs = []
        for k in range(layer * directions, (layer + 1) * directions):
            state = [
                drop_axes(sliced(s, {0: (k, 1, 1)}), [0])
                for s in (first if isinstance(first, list) else [first])
            ]
            own = weights[k * count : (k + 1) * count]
            cell, inputs = _direction(update, x, own, has_biases)
            if layer + 1 < layers or node.wants_output(0):
                output, last = recur(cell, inputs, state, k % directions == 1)
            else:
                last = last_state(cell, inputs, state, k % directions == 1)
                output = full((x.shape[0], *last[0].shape), 0, x.dtype)  # Nothing reads it.
            outputs.append(output)
            ends.append(last)
        joined, rate = concatenate(outputs, 2), p if layer + 1 < layers else 0
        x = (
            dropout(node, joined, rate, True)[0].astype(x.dtype)
            if train
            else dropout_when_trained(joined, rate)
        )
    return [moved(x, 0, int(batch_first)), *(stack(parts, 0) for parts in zip(*ends, strict=True))]


_UPDATES: dict[str, Update] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": _plain(elementwise.tanh),
    "rnn_relu": _plain(elementwise.relu),
}

CONVERTERS: dict[str, Converter] = {
    key: partial(_layers, _UPDATES[name])
    for name in LAYERS
    for key in (f"{name}.input", f"tilewright::{name}")
}
