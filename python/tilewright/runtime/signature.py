"""What a compiled model takes and gives, and the checks on a call's arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from tilewright import symbolic as sym
from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim, format_shape
from tilewright.tensor_type import TensorType
from tilewright.value_types import (
    ValueType,
    is_direct,
    is_unnamed,
    plain_symbol,
    sizes_of,
    spelled_sizes,
    without_unnamed,
)

Shapes: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class SizeCheck:
    """`left relation right` must hold for the op at `place`."""

    place: str
    left: Dim
    relation: str
    right: Dim


@dataclass(frozen=True)
class Binding:
    """What the shapes of a call's inputs decide."""

    sizes: tuple[int, ...]
    output_shapes: Shapes
    arena_bytes: int


@dataclass(frozen=True)
class Signature:
    inputs: tuple[tuple[str, ValueType], ...]
    outputs: tuple[tuple[str, ValueType], ...]
    symbols: tuple[str, ...]
    size_checks: tuple[SizeCheck, ...]
    arena_bytes: Dim
    # The positions of the inputs that the model writes in place. Each is passed as bare memory.
    written: tuple[int, ...] = ()

    def in_order(self, positional: Sequence[object], named: Mapping[str, object]) -> list[Any]:
        given, names = list(positional), self._input_names
        if len(positional) + len(named) == len(names):
            try:
                for name in names[len(given) :]:
                    given.append(named[name])
                return given
            except KeyError:
                pass
        raise Error(f"{_naming_problem(names, len(positional), named)}; {self._describe_inputs()}")

    @cached_property
    def _input_names(self) -> list[str]:
        return [name for name, _ in self.inputs]

    @cached_property
    def direct_inputs(self) -> dict[int, tuple[str, TensorType]]:
        """By position, those that are passed as bare memory."""
        return self._direct(self.inputs)

    @cached_property
    def direct_outputs(self) -> dict[int, tuple[str, TensorType]]:
        return self._direct(self.outputs)

    def _direct(self, values: Sequence[tuple[str, ValueType]]) -> dict[int, tuple[str, TensorType]]:
        return {
            position: (name, value)
            for position, (name, value) in enumerate(values)
            if isinstance(value, TensorType) and is_direct(value, self.symbols)
        }

    def _describe_inputs(self) -> str:
        listed = ", ".join(f"{name}: {without_unnamed(kind)}" for name, kind in self.inputs)
        return f"the inputs are {listed or 'none'}"

    def _spelled(self, size: Dim | str) -> str:
        """A symbol that the user didn't name is written as its input and axis, as in x.shape[0]."""
        spellings = {
            symbol: spelling
            for name, tensor in reversed(self.direct_inputs.values())
            for symbol, spelling in spelled_sizes(name, tensor)
            if is_unnamed(sym.symbol(symbol))
        }
        return re.sub(r"\w+", lambda word: spellings.get(word[0], word[0]), str(size))

    def bind(self, shapes: Shapes) -> Binding:
        """`shapes` are those of the direct inputs."""
        results = [tensor for _, tensor in self.direct_outputs.values()]
        sizes = self._read_sizes(shapes)
        for (name, tensor), shape in zip(self.direct_inputs.values(), shapes, strict=True):
            if shape != (expected := _evaluate(tensor, sizes)):
                here = "" if expected == tensor.shape else f", which here is {format_shape(expected)}"
                wanted = _shown_shape(tensor) + here
                raise Error(f'input "{name}" must have the shape {wanted}, not {format_shape(shape)}')
        for check in self.size_checks:
            self._check_sizes(check, sizes)
        needs = [sym.evaluate(n, sizes) for n in (self.arena_bytes, *(t.nbytes for t in results))]
        if max(needs) > MAX_BYTES:
            raise Error(f"inputs of these sizes need {sum(needs):,} bytes, past the limit of 2**48")
        outputs = tuple(_evaluate(tensor, sizes) for tensor in results)
        return Binding(tuple(sizes[symbol] for symbol in self.symbols), outputs, needs[0])

    def _read_sizes(self, shapes: Shapes) -> dict[str, int]:
        sizes: dict[str, int] = {}
        origins: dict[str, str] = {}
        for (name, tensor), shape in zip(self.direct_inputs.values(), shapes, strict=True):
            if len(shape) != tensor.rank:
                raise Error(
                    f'input "{name}" must have {tensor.rank} dimensions, {_shown_shape(tensor)}, '
                    f"not the shape {format_shape(shape)}"
                )
            for axis, (dim, size) in enumerate(zip(tensor.shape, shape, strict=True)):
                if (symbol := plain_symbol(dim)) is None:
                    continue
                origin = f'{size} in axis {axis} of "{name}"'
                if size > MAX_BYTES:  # An empty array can have any size.
                    raise Error(f"{origin} can't be a size: the limit is 2**48")
                if sizes.setdefault(symbol, size) != size:
                    raise Error(
                        f"{self._spelled(symbol)} must have one size, but is {origins[symbol]} and {origin}"
                    )
                origins.setdefault(symbol, origin)
        return sizes

    def _check_sizes(self, check: SizeCheck, sizes: Mapping[str, int]) -> None:
        left, right = sym.evaluate(check.left, sizes), sym.evaluate(check.right, sizes)
        if left > right == MAX_BYTES:
            problem = f"inputs of these sizes need {left:,} bytes, past the limit of 2**48"
            raise Error(f"{check.place}: {problem}" if check.place else problem)
        if left > right or (check.relation == "==" and left != right):
            given = ", ".join(
                f"{self._spelled(name)} = {sizes[name]}"
                for name in sorted(sym.symbol_names(check.left, check.right))
            )
            needs = f"needs {self._spelled(check.left)} {check.relation} {self._spelled(check.right)}"
            needs += f", but {given}" if given else ""
            raise Error(f"{check.place}: {needs}" if check.place else f"the model {needs}")


def index_problem(index: int, extent: int) -> str:
    allowed = f"an index from {-extent} to {extent - 1}" if extent else "no index at all"
    return f"index {index} is out of range: an axis of size {extent} takes {allowed}"


def _shown_shape(tensor: TensorType) -> str:
    return format_shape(sizes_of(without_unnamed(tensor)))


def _evaluate(tensor: TensorType, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(sym.evaluate(size, sizes) for size in tensor.shape)


def _naming_problem(names: list[str], positional: int, named: Mapping[str, object]) -> str:
    if positional > len(names):
        return f"expected {len(names)} inputs, not {positional}"
    for name in named:
        if name not in names:
            return f'there is no input "{name}"'
        if name in names[:positional]:
            return f'input "{name}" is given twice'
    return "missing " + ", ".join(f'"{name}"' for name in names[positional:] if name not in named)
