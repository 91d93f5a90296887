"""Cuts whole data sets into batches, and shows how far an epoch is."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral

import numpy as np

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.runtime.conversion import as_array
from tilewright.runtime.memory import Array
from tilewright.tensor_type import TensorType
from tilewright.value_types import ValueType

_BATCH_SIZE = 32


class Batches:
    """An example is a row of each array. If the model's batch size is fixed, a short batch is left out."""

    def __init__(self, data: Mapping[str, object], types: Mapping[str, ValueType], size: int | None):
        self._arrays, fixed = {}, None
        for name, each in types.items():
            if not isinstance(each, TensorType) or not each.rank:
                raise Error(f'fit cuts tensors along their first axis, and "{name}" is {each}; use step')
            self._arrays[name] = array = as_array(f'input "{name}"', data[name], each)
            expect(array.ndim == each.rank, f'input "{name}" must be {each}, not of the shape {array.shape}')
            fixed = each.shape[0] if isinstance(each.shape[0], int) else fixed
        lengths = {name: len(array) for name, array in self._arrays.items()}
        expect(len(set(lengths.values())) == 1, f"the arrays must have equally many rows, not {lengths}")
        self._size, self._rows = (fixed or _BATCH_SIZE) if size is None else size, max(lengths.values())
        expect(
            isinstance(self._size, Integral) and self._size > 0, f"batch_size must be above 0, not {size!r}"
        )
        expect(
            fixed in (None, self._size), f"the model's batch size is fixed at {fixed}, so it can't be {size}"
        )
        self.count = self._rows // self._size if fixed else -(-self._rows // self._size)
        expect(self.count > 0, f"{self._rows} rows don't fill a batch")

    def of_epoch(self, shuffler: np.random.Generator | None) -> Iterator[list[Array]]:
        order = np.arange(self._rows) if shuffler is None else shuffler.permutation(self._rows)
        for start in range(0, self.count * self._size, self._size):
            yield [array[order[start : start + self._size]] for array in self._arrays.values()]


@contextmanager
def progress_bar(steps: int, is_wanted: bool | None) -> Iterator[Callable[[str], None]]:
    """Gives what to call after each step, with a text for the bar. By default only a terminal shows it."""
    if not (sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        "{task.description}", *columns, console=Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task("compiling", total=steps)
        yield lambda text: bar.update(task, advance=1, description=text)
