"""`Trainer`: a model's weights and its optimizer's state, and the compiled step that changes them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from tilewright.compiler import compile
from tilewright.database.records import RecordStore
from tilewright.database.sqlite import PathLike
from tilewright.dialects.context import mlir_context
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module, typed_copy, verify
from tilewright.errors import Error
from tilewright.graph.params import bind_params
from tilewright.passes.graph.set_mode import SEED
from tilewright.runtime.executable import Executable
from tilewright.runtime.files import as_path
from tilewright.runtime.memory import Array
from tilewright.runtime.thread_pool import checked_threads
from tilewright.targets import Target, parse_target
from tilewright.training import checkpoints
from tilewright.training.batches import Batches, progress_bar
from tilewright.training.optimizers import RATE, STEPS, Optimizer, in_range
from tilewright.training.resident import Bound, Resident
from tilewright.training.step import add_updates, with_loss
from tilewright.training.weights import input_types, take_weights, zeros

_SHUFFLE_SEED = "shuffle_seed"


class Trainer:
    """Trains a model. A step is one native call, which updates the weights in place.

    `loss` is "mse", "l1" or "cross_entropy", of the model's first result or the one that `output` names. With
    None, that result is the loss itself. An imported model brings its weights. For a built one, `weights`
    has the first values of the inputs that are weights. Those that match a pattern in `frozen` stay as they
    are. With `mode="evaluation"`, steps too have no dropout and use batch norm's running statistics.
    `target`, `threads` and `database` are as for `tw.compile`.
    """

    def __init__(
        self,
        model: Module,
        loss: str | None,
        optimizer: Optimizer,
        *,
        weights: Mapping[str, object] | None = None,
        frozen: Sequence[str] = (),
        output: str | None = None,
        mode: str = "training",
        seed: int = 0,
        target: str | Target = "cpu",
        threads: int | None = None,
        database: RecordStore | PathLike | None = None,
    ):
        expect(isinstance(optimizer, Optimizer), f"expected an optimizer such as Adam(), not {optimizer!r}")
        expect(
            isinstance(seed, Integral) and 0 <= seed < 2**31, f"a seed is from 0 to 2**31 - 1, not {seed!r}"
        )
        checked_threads(threads)
        self._compile = partial(compile, target=parse_target(target), threads=threads, database=database)
        self._optimizer, self._model = optimizer, typed_copy(model)
        with mlir_context():
            verify(self._model)
            weights, trained = take_weights(self._model, {} if weights is None else weights, frozen)
            for name in input_types(self._model).keys() & {STEPS, RATE, SEED, _SHUFFLE_SEED, "__metadata__"}:
                raise Error(f'a trainer needs the name "{name}" itself: give the model\'s input another')
            self._evaluation = with_loss(self._model, loss, output, "evaluation")
            self._step = with_loss(self._model, loss, output, mode)
            add_updates(self._step, trained, optimizer)
            inputs, scored = input_types(self._step), input_types(self._evaluation)
        self._data = {name: each for name, each in scored.items() if name not in weights}
        state = {name: zeros(each) for name, each in inputs.items() if name not in scored}
        self._weight_names, self._state_names = list(weights), list(state)
        self._arrays = weights | state | {_SHUFFLE_SEED: np.array(seed, "int64")}
        self._resident = Resident(self._arrays, on_host=[RATE])
        self.learning_rate = optimizer.learning_rate
        if SEED in state:
            self._resident.write(SEED, int(seed) << 32)

    @property
    def module(self) -> Module:
        """The step, as for `tw.tune`. It takes the batch, `weights` and `state`, and gives the loss."""
        return self._step.copy()

    @cached_property
    def executable(self) -> Executable:
        """The step, compiled when it is first needed."""
        return self._compile(self._step)

    @property
    def weights(self) -> Mapping[str, Array]:
        """The arrays that steps change, batch norm's statistics among them. From a GPU, copies."""
        return self._read(self._weight_names)

    @property
    def state(self) -> Mapping[str, Array]:
        """The step's other inputs: the optimizer's state, the learning rate and dropout's seed."""
        return self._read(self._state_names)

    @property
    def steps(self) -> int:
        return int(self._resident.read(STEPS))

    @property
    def learning_rate(self) -> float:
        """It can be set between steps, with no new compile."""
        return float(self._resident.read(RATE))

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._resident.write(RATE, in_range("learning_rate", rate))

    def step(self, /, *batch: object, **named: object) -> float:
        """Train on the model's inputs and then the target. Gives the loss as it was before the update."""
        return float(self._run_step(batch, named))

    def evaluate(self, /, *batch: object, **named: object) -> float:
        """The loss in evaluation mode, with no update."""
        return float(self._run_evaluation(batch, named))

    def predict(self, /, *inputs: object, **named: object) -> Any:
        """The model's results in evaluation mode."""
        return self._run_model(inputs, named)

    def fit(
        self,
        /,
        *data: object,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> list[float]:
        """Step through whole arrays, and give each step's loss. `checkpoint` is saved after each epoch."""
        expect(isinstance(epochs, Integral) and epochs >= 0, f"epochs must be a whole number, not {epochs!r}")
        expect(len(data) == len(self._data), f"fit takes an array for each of {', '.join(self._data)}")
        batches, losses = Batches(dict(zip(self._data, data, strict=True)), self._data, batch_size), []
        with progress_bar(epochs * batches.count, progress) as advance:
            for epoch in range(1, epochs + 1):
                shuffler = np.random.default_rng([int(self._resident.read(_SHUFFLE_SEED)), self.steps])
                for batch in batches.of_epoch(shuffler if shuffle else None):
                    losses.append(self.step(*batch))
                    advance(f"epoch {epoch}/{epochs}, loss {losses[-1]:.4f}")
                if checkpoint is not None:
                    self.save(checkpoint)
        return losses

    def trained_model(self) -> Module:
        """The model with its weights as they are now, as constants, to compile for inference."""
        return bind_params(self._model, self.weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint. It replaces an older file only once it is whole."""
        checkpoints.save(as_path("save", path), self._read(self._arrays), type(self._optimizer).__name__)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint. If it doesn't fit, nothing changes."""
        for name, array in checkpoints.load(
            as_path("load", path), self._arrays, type(self._optimizer).__name__
        ).items():
            self._resident.write(name, array)

    def _read(self, names: Iterable[str]) -> Mapping[str, Array]:
        return MappingProxyType({name: self._resident.read(name) for name in names})

    @cached_property
    def _run_step(self) -> Bound:
        return Bound(self.executable, self._resident)

    @cached_property
    def _run_evaluation(self) -> Bound:
        return Bound(self._compile(self._evaluation), self._resident)

    @cached_property
    def _run_model(self) -> Bound:
        return Bound(self._compile(self._model), self._resident)
