"""Optimizers. Each is a function in the graph language, from weights, gradients and state to new ones."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from tilewright import graph
from tilewright.dialects.context import mlir_context
from tilewright.dialects.functions import set_names
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module, main_function
from tilewright.errors import Error
from tilewright.graph import Expr, Var
from tilewright.tensor_type import FLOATS, TensorType, accumulator

STEPS, RATE = "steps", "learning_rate"


def gradient_name(weight: str) -> str:
    return f"{weight}/gradient"


def in_range(name: str, value: object, below: float = math.inf) -> float:
    """As Python's own float, which adapts to a weight's element type."""
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise Error(f"{name} must be a number that is at least 0{limit}, not {value!r}")
    return float(value)


@dataclass
class Optimizer(ABC):
    """A subclass defines `update`, and names in `slots` the tensors that it keeps for each weight."""

    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        self.learning_rate = in_range("learning_rate", self.learning_rate)

    @property
    def slots(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def update(
        self, weight: Var, gradient: Var, slots: Sequence[Var], rate: Var, step: Var
    ) -> Sequence[Expr]:
        """The new weight, and then the new slots, which started as zeros.

        `rate` is the learning rate, and `step` counts from 1. Both are float64 scalars.
        """

    def state_types(self, weights: Mapping[str, TensorType]) -> dict[str, TensorType]:
        """All that it keeps from step to step, by name. It starts as zeros."""
        for name, each in weights.items():
            is_float = isinstance(each, TensorType) and each.dtype in FLOATS
            expect(is_float, f'only a tensor of floats can be trained, and "{name}" is {each}')
        slots = [
            (f"{name}/{slot}", TensorType(each.shape, accumulator(each.dtype)))
            for name, each in weights.items()
            for slot in self.slots
        ]
        names = Counter([STEPS, RATE, *weights, *map(gradient_name, weights), *(name for name, _ in slots)])
        for name, count in names.items():
            expect(
                count == 1,
                f'an optimizer would have two values named "{name}": rename the weight or the slot',
            )
        return {STEPS: TensorType((), "int64"), **dict(slots)}

    def function(self, weights: Mapping[str, TensorType]) -> Module:
        """A pure `main`, from weights, gradients, state and the rate, to new state and weights."""
        types = {
            **weights,
            **{gradient_name(name): each for name, each in weights.items()},
            **self.state_types(weights),
            RATE: TensorType((), "float64"),
        }
        bb, given = graph.Builder(), {name: Var(name, each) for name, each in types.items()}
        with bb.function("main", list(given.values())):
            new = emit_updates(bb, self, list(weights), given)
            bb.emit_func_output(list(new.values()))
        with mlir_context():
            set_names(main_function(module := bb.get()), [], list(new))
        return module


def emit_updates(
    bb: graph.Builder, optimizer: Optimizer, weights: Sequence[str], given: Mapping[str, Var]
) -> dict[str, Var]:
    """The new value of the state and of each weight, by name. Half precision is updated in float32."""
    new = {STEPS: bb.emit(given[STEPS] + 1)}
    step = bb.emit(graph.astype(new[STEPS], "float64"))
    for name in weights:
        slots, dtype = [f"{name}/{slot}" for slot in optimizer.slots], given[name].dtype
        wide = [
            bb.emit(graph.astype(given[each], accumulator(dtype))) for each in (name, gradient_name(name))
        ]
        results = optimizer.update(wide[0], wide[1], [given[slot] for slot in slots], given[RATE], step)
        if not isinstance(results, Sequence) or len(results) != 1 + len(slots):
            raise Error(
                f"{type(optimizer).__name__}.update must give a list of the weight and {len(slots)} slots"
            )
        for key, value in zip([*slots, name], [*results[1:], graph.astype(results[0], dtype)], strict=True):
            new[key] = bb.emit(value)
            problem = (
                f'{type(optimizer).__name__}.update makes "{key}" {new[key].type}, not {given[key].type}'
            )
            expect(new[key].type == given[key].type, problem)
    return new


@dataclass
class SGD(Optimizer):
    """Gradient descent, as PyTorch's. `weight_decay` adds that share of a weight to its gradient."""

    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.momentum = in_range("momentum", self.momentum, 1)
        self.weight_decay = in_range("weight_decay", self.weight_decay)
        expect(not self.nesterov or self.momentum > 0, "Nesterov's method needs a momentum above 0")

    @property
    def slots(self) -> Sequence[str]:
        return ("velocity",) if self.momentum else ()

    def update(
        self, weight: Var, gradient: Var, slots: Sequence[Var], rate: Var, step: Var
    ) -> Sequence[Expr]:
        slope = gradient + self.weight_decay * weight if self.weight_decay else gradient
        velocities = [self.momentum * velocity + slope for velocity in slots]
        for velocity in velocities:
            slope = slope + self.momentum * velocity if self.nesterov else velocity
        return [weight - graph.astype(rate, weight.dtype) * slope, *velocities]


@dataclass
class Adam(Optimizer):
    """As PyTorch's. `weight_decay` adds that share of a weight to its gradient."""

    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        expect(isinstance(self.betas, Sequence) and len(self.betas) == 2, "betas must be two numbers")
        self.betas = in_range("a beta", self.betas[0], 1), in_range("a beta", self.betas[1], 1)
        self.epsilon = in_range("epsilon", self.epsilon)
        self.weight_decay = in_range("weight_decay", self.weight_decay)

    @property
    def slots(self) -> Sequence[str]:
        return "mean", "square"

    def update(
        self, weight: Var, gradient: Var, slots: Sequence[Var], rate: Var, step: Var
    ) -> Sequence[Expr]:
        (first, second), dtype = self.betas, weight.dtype
        start, slope = self._decayed(weight, gradient, rate)
        mean = first * slots[0] + (1 - first) * slope
        square = second * slots[1] + (1 - second) * slope * slope
        # Both averages start at 0, and are corrected for that by scalars.
        root = graph.sqrt(1 - graph.const(second, "float64") ** step)
        size = graph.astype(rate * root / (1 - graph.const(first, "float64") ** step), dtype)
        return [
            start - size * mean / (graph.sqrt(square) + graph.astype(self.epsilon * root, dtype)),
            mean,
            square,
        ]

    def _decayed(self, weight: Var, gradient: Var, rate: Var) -> tuple[Expr, Expr]:
        return weight, gradient + self.weight_decay * weight if self.weight_decay else gradient


@dataclass
class AdamW(Adam):
    """Adam, with weights that shrink by `learning_rate * weight_decay` at each step."""

    weight_decay: float = 0.01

    def _decayed(self, weight: Var, gradient: Var, rate: Var) -> tuple[Expr, Expr]:
        return weight * graph.astype(1 - rate * self.weight_decay, weight.dtype), gradient
