"""A node, as its converter sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from mlir import ir
from onnx import GraphProto, NodeProto, helper

from tilewright.dialects.diagnostics import describe
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.slices import is_beyond_any_size
from tilewright.dialects.module import Module
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends import late
from tilewright.frontends.containers import Held
from tilewright.frontends.contents import RunTimeOperandError, arguments_behind, contents
from tilewright.frontends.onnx.schemas import Schema
from tilewright.frontends.onnx.tensors import read_tensor
from tilewright.frontends.values import Value, from_array, require_at_most, scalar
from tilewright.symbolic import Dim, format_shape

# Called with the node and then its inputs, None for one left out. Gives the outputs, or the first few.
Converter: TypeAlias = Callable[..., Held | Sequence[Held | None]]
# Two for each axis of the largest rank.
_MAX_ENTRIES = 128


@dataclass(frozen=True)
class Destination:
    """What all the nodes of a model share."""

    module: Module
    model_path: Path | None
    input_names: Sequence[str]


class Node:
    """Attributes and compile-time inputs are read by name, since opsets move them from one to the other.

    An attribute that is left out has ONNX's default. One that no converter reads is refused.
    """

    def __init__(
        self,
        proto: NodeProto,
        schema: Schema,
        inputs: Sequence[Held | None],
        into: Destination,
        run_subgraph: Callable[[GraphProto, Sequence[Held]], list[Held]],
    ):
        self.version, self.output_count = schema.version, len(proto.output)
        self._outputs, self._into, self._defaults = list(proto.output), into, schema.defaults
        self._attributes = {a.name: helper.get_attribute_value(a) for a in proto.attribute}
        self._inputs = {schema.parameter(k).name: x for k, x in enumerate(inputs) if isinstance(x, Value)}
        self._run_subgraph = run_subgraph
        self.unread = set(self._attributes)

    def has(self, name: str) -> bool:
        return name in self._attributes or name in self._inputs

    def wants_output(self, position: int) -> bool:
        return any(self._outputs[position : position + 1])

    def ignore(self, *names: str) -> None:
        """Accept attributes that can't change the result."""
        self.unread -= set(names)

    def attribute(self, name: str, default: Any = None) -> Any:
        """`default` is for opsets in which the op doesn't have the attribute."""
        self.unread.discard(name)
        return self._attributes.get(name, self._defaults.get(name, default))

    def flag(self, name: str) -> bool:
        return bool(self.attribute(name))

    def real(self, name: str) -> float:
        return float(self.number(name))

    def choice(self, name: str, *options: str) -> str:
        """A string attribute. The first option stands where the op doesn't have it."""
        text: str = self.attribute(name, options[0].encode()).decode(errors="replace")
        expect(text in options, f'{name} must be {" or ".join(filter(None, options))}, not "{text}"')
        return text

    def subgraph(self, name: str) -> Callable[[Sequence[Held]], list[Held]]:
        """Each call builds its nodes where the IR is being built."""
        return partial(self._run_subgraph, self.attribute(name))

    def refuse(self, *names: str) -> None:
        """Optional inputs that the converter doesn't implement."""
        for name in names:
            expect(name not in self._inputs, f'the input "{name}" is not supported')

    def settled(self, value: Value) -> Value:
        """The same value, with its `elements` filled in if a small one can be worked out now."""
        contents(value, self._into.module)
        return value

    def is_late(self, name: str) -> bool:
        """Whether an input's elements arrive at run time. Their number must be known."""
        value = self._inputs.get(name)
        if value is None or contents(value, self._into.module) is not None:
            return False
        if not value.type.is_static:
            raise self._arrives_late(name, value)
        fits = value.rank <= 1 and value.type.static_shape <= (_MAX_ENTRIES,)
        expect(fits, f"{name} must be a short vector, not a tensor of shape {format_shape(value.shape)}")
        return True

    def entries(self, name: str) -> list[Value]:
        """An attribute or an input as int64 scalars, whether they are known or not."""
        if not self.is_late(name):
            return [scalar(number, "int64") for number in self.numbers(name)]
        return late.entries(
            self._inputs[name], list(late.known_part(self._inputs[name], self._into.module).flat)
        )

    def tensor(self, name: str) -> Value:
        return self.constant(read_tensor(self.attribute(name), self._into.model_path))

    def constant(self, array: Array) -> Value:
        return from_array(array, self._into.module.weights)

    def numbers(self, name: str) -> list[Any]:
        """The `Dim`s or floats in an attribute, or in an input that must be known at compile time."""
        if name not in self._inputs:
            given = self.attribute(name, [])
            return list(given) if isinstance(given, list) else [given]
        value = self._inputs[name]
        expect(value.rank <= 1, f"{name} must be a vector, not a tensor of shape {format_shape(value.shape)}")
        if (elements := contents(value, self._into.module)) is None:
            raise self._arrives_late(name, value)
        return list(elements.flat)

    def number(self, name: str) -> Any:
        numbers = self.numbers(name)
        expect(len(numbers) == 1, f"{name} must be one number, not {len(numbers)}")
        return numbers[0]

    def sizes(self, name: str, signed: bool = True) -> list[Dim]:
        """Those that arrive at run time become symbols."""
        sizes: list[Dim]
        if self.is_late(name):
            value = self._inputs[name]
            found = (late.signed_sizes_from if signed else late.sizes_from)(value)
            known = late.known_part(value, self._into.module).flat
            sizes = [symbol if size is None else size for size, symbol in zip(known, found, strict=True)]
        else:
            sizes = self.numbers(name)
        expect(not any(map(is_beyond_any_size, sizes)), f"{name} has a value that is too large: {sizes}")
        return sizes

    def shape(self, name: str) -> list[Dim]:
        """Sizes, none of which may be negative."""
        sizes = self.sizes(name, signed=False)
        for size in sizes:
            require_at_most(0, size, f"{name} can't have a negative value, as {sizes} does")
        return sizes

    def size(self, name: str) -> Dim:
        sizes = self.shape(name)
        expect(len(sizes) == 1, f"{name} must be one number, not {len(sizes)}")
        return sizes[0]

    def integers(self, name: str) -> list[int]:
        self.numbers(name)
        return [static(size, name) for size in self.sizes(name)]

    def integer(self, name: str) -> int:
        self.number(name)
        return self.integers(name)[0]

    def _arrives_late(self, name: str, value: Value) -> Error:
        inputs = tuple(self._into.input_names[k] for k in arguments_behind(value.mlir))
        problem = f'the operand "{name}" must be known at compile time, but'
        if not inputs:
            return Error(
                f"{problem} depends on symbolic sizes in a way that can't be folded: fix them with dims"
            )
        names = " and ".join(f'"{name}"' for name in inputs)
        reason = f"{problem} depends on the data in {names}: make it a constant of the model"
        error = RunTimeOperandError(describe(ir.Location.current), reason)
        error.inputs = inputs
        return error


def static(size: Dim, name: str) -> int:
    if not isinstance(size, int):
        raise Error(f"{name} must be known at compile time, but is {size}: fix that with dims")
    return size
