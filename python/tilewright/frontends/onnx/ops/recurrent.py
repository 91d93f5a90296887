"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright.dialects.graph import contraction, elementwise
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.activations import elu, hard_sigmoid, leaky_relu, softplus, softsign
from tilewright.frontends.arrays import chunks, clip, full, moved, sliced, stack, take, where
from tilewright.frontends.onnx.node import Converter, Node
from tilewright.frontends.recurrent import Activation, Cell, gru_update, recur, sigmoid, tanh
from tilewright.frontends.values import Value, apply, require_equal, scalar
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import accumulator

# Each function, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (lambda x: apply(elementwise.relu, x), ()),
    "tanh": (tanh, ()),
    "sigmoid": (sigmoid, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "leakyrelu": (leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: tanh(x * beta) * alpha, (1, 1)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "elu": (elu, (1,)),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
}


def named_activation(name: str, alphas: list[float], betas: list[float]) -> Activation:
    """It takes the values that it needs off the lists."""
    expect(name.lower() in _ACTIVATIONS, f'the activation "{name}" is not supported')
    function, defaults = _ACTIVATIONS[name.lower()]
    values = [
        given.pop(0) if given else default for given, default in zip((alphas, betas), defaults, strict=False)
    ]
    return lambda x: function(x, *values)


@dataclass(frozen=True)
class _Direction:
    """`inputs` is the input's share of the gates, with its bias, for all steps."""

    inputs: Value
    recurrence: Value
    bias: Value
    activations: Sequence[Activation]
    limited: Activation
    peepholes: Value | None


def _times(x: Value, weights: Value) -> Value:
    return apply(contraction.matmul, x, moved(weights, 0, 1))


def _rnn(node: Node, d: _Direction) -> tuple[Cell, Value]:
    return lambda x, state: [
        d.activations[0](d.limited(x + _times(state[0], d.recurrence)))
    ], d.inputs + d.bias


def _gru(node: Node, d: _Direction) -> tuple[Cell, Value]:
    (gate, squash), resets_last = d.activations, node.flag("linear_before_reset")
    size = d.recurrence.shape[1]

    def cell(x: Value, state: list[Value]) -> list[Value]:
        (hidden,), (x_update, x_reset, x_new) = state, chunks(x, 3, 1)
        if resets_last:
            update, reset, new = chunks(_times(hidden, d.recurrence) + d.bias, 3, 1)
            new = gate(d.limited(x_reset + reset)) * new
        else:
            update, reset = chunks(_times(hidden, sliced(d.recurrence, {0: (0, 2 * size, 1)})), 2, 1)
            new = _times(gate(d.limited(x_reset + reset)) * hidden, chunks(d.recurrence, 3, 0)[2])
        return [gru_update(gate(d.limited(x_update + update)), squash(d.limited(x_new + new)), hidden)]

    return cell, d.inputs if resets_last else d.inputs + d.bias


def _lstm(node: Node, d: _Direction) -> tuple[Cell, Value]:
    (gate, squash, squash_output), is_coupled = d.activations, node.flag("input_forget")

    def opened(x: Value, peephole: int, memory: Value) -> Value:
        return gate(d.limited(x if d.peepholes is None else x + chunks(d.peepholes, 3, 0)[peephole] * memory))

    def cell(x: Value, state: list[Value]) -> list[Value]:
        hidden, memory = state
        entry, output, forget, candidate = chunks(_times(hidden, d.recurrence) + x, 4, 1)
        entry = opened(entry, 0, memory)
        kept = 1 - entry if is_coupled else opened(forget, 2, memory)
        memory = kept * memory + entry * squash(d.limited(candidate))
        return [opened(output, 1, memory) * squash_output(memory), memory]

    return cell, d.inputs + d.bias


def _shaped(x: Value, shape: Sequence[Dim], name: str) -> Value:
    problem = f"{name} must have the shape {format_shape(tuple(shape))}, not {format_shape(x.shape)}"
    expect(x.rank == len(shape), problem)
    for size, wanted in zip(x.shape, shape, strict=True):
        require_equal(size, wanted, problem)
    return x.reshape(shape).astype(accumulator(x.dtype))


def _layer(
    make_cell: Callable[[Node, _Direction], tuple[Cell, Value]],
    gates: int,
    states: int,
    defaults: list[bytes],
) -> Converter:
    def convert(node: Node, x: Value, w: Value, r: Value, *optional: Value | None) -> list[Value]:
        bias, lengths, *initial, peepholes = (*optional, *[None] * 5)[:5]
        expect(x.rank == r.rank == 3, f"X and R need three axes, not {x.rank} and {r.rank}")
        order = node.choice("direction", "forward", "reverse", "bidirectional")
        count, batch_first, dtype = 1 + (order == "bidirectional"), int(node.flag("layout")), x.dtype
        x, size = (
            moved(x, batch_first, 0).astype(accumulator(dtype)),
            node.attribute("hidden_size", r.shape[2]),
        )
        batch = x.shape[1]
        w, r = (
            _shaped(w, (count, gates * size, x.shape[2]), "W"),
            _shaped(r, (count, gates * size, size), "R"),
        )
        bias = _shaped(bias or full((count, 2 * gates * size), 0, dtype), (count, 2 * gates * size), "B")
        peepholes, lengths = (
            peepholes and _shaped(peepholes, (count, 3 * size), "P"),
            lengths and _shaped(lengths, [batch], "sequence_lens"),
        )
        starts = [
            _shaped(
                moved(start, batch_first, 0)
                if start and start.rank == 3
                else start or full((count, batch, size), 0, dtype),
                (count, batch, size),
                "an initial state",
            )
            for start in initial[:states]
        ]
        activations, limit = _activations(node, defaults, count), node.attribute("clip")
        outputs, finals = [], []
        for k in range(count):
            index = scalar(k, "int64")
            own_bias, other_bias = chunks(take(bias, index, 0), 2, 0)
            direction = _Direction(
                _times(x, take(w, index, 0)) + own_bias,
                take(r, index, 0),
                other_bias,
                activations[k * len(defaults) : (k + 1) * len(defaults)],
                lambda x: x if limit is None else clip(x, -limit, limit),
                peepholes and take(peepholes, index, 0),
            )
            state = [take(start, index, 0) for start in starts]
            y, last = recur(*make_cell(node, direction), state, k == 1 or order == "reverse", lengths)
            outputs.append(y)
            finals.append(
                last
                if lengths is None
                else [where(lengths.reshape((batch, 1)) > 0, each, 0) for each in last]
            )
        y = moved(stack(outputs, 1), 2 * batch_first, 0)
        return [
            each.astype(dtype)
            for each in (y, *(stack(last, batch_first) for last in zip(*finals, strict=True)))
        ]

    return convert


def _activations(node: Node, defaults: list[bytes], directions: int) -> list[Activation]:
    names = node.attribute("activations") or defaults * directions
    needed = len(defaults) * directions
    expect(len(names) >= needed, f"it needs {needed} activations, not {len(names)}")
    alphas, betas = node.numbers("activation_alpha"), node.numbers("activation_beta")
    return [named_activation(name.decode(errors="replace"), alphas, betas) for name in names]


CONVERTERS: dict[str, Converter] = {
    "GRU": _layer(_gru, 3, 1, [b"Sigmoid", b"Tanh"]),
    "LSTM": _layer(_lstm, 4, 2, [b"Sigmoid", b"Tanh", b"Tanh"]),
    "RNN": _layer(_rnn, 1, 1, [b"Tanh"]),
}
