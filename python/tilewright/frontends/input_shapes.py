"""`shape`, `dtype` and `dims`, for formats whose inputs may lack a shape and never name a size."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.dimension_names import expect_dimension, known_symbols
from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.symbolic import Dim, symbol, symbol_name
from tilewright.tensor_type import TensorType, check_dtype

# A number, the name of a symbol, or None for a symbol with no name.
Sizes: TypeAlias = Sequence[int | str | None]
Shapes: TypeAlias = Mapping[str, Sizes] | Sizes


@dataclass(frozen=True)
class Declared:
    """What is said of an input. None is what isn't."""

    shape: Sizes | None = None
    dtype: str | None = None


def requested(names: Sequence[str], shape: Shapes | None, dtype: Any) -> dict[str, Declared]:
    """What the user says of each input. One shape is for a sole input, and one dtype is for all."""
    if shape is not None and not isinstance(shape, Mapping):
        expect(len(names) == 1, f"shape must map names to shapes: the inputs are {_listed(names)}")
        shape = {names[0]: shape}
    shapes, dtypes = shape or {}, dtype if isinstance(dtype, Mapping) else dict.fromkeys(names, dtype)
    for name in *shapes, *dtypes:
        expect(name in names, f'there is no input "{name}"; the inputs are {_listed(names)}')
    return {name: Declared(_sizes(name, shapes.get(name)), _dtype(dtypes.get(name))) for name in names}


def merged(name: str, own: Declared, asked: Declared) -> Declared:
    """The user may fill in what the model leaves open, but not contradict it."""
    dtypes = {own.dtype, asked.dtype} - {None}
    expect(len(dtypes) < 2, f'input "{name}" is {own.dtype} in the model, not {asked.dtype}')
    if own.shape is None or asked.shape is None:
        return Declared(asked.shape if own.shape is None else own.shape, own.dtype or asked.dtype)
    pairs = list(zip(own.shape, asked.shape, strict=False))
    fits = len(own.shape) == len(asked.shape) and all(a in (None, b) or b is None for a, b in pairs)
    expect(fits, f'input "{name}" has the shape {tuple(own.shape)} in the model, not {tuple(asked.shape)}')
    return Declared([a if b is None else b for a, b in pairs], own.dtype or asked.dtype)


def input_types(inputs: Mapping[str, Declared], dims: Mapping[str, int] | None) -> dict[str, TensorType]:
    """An input is float32 unless it is declared otherwise. `dims` fixes symbols."""
    symbols = [size for each in inputs.values() for size in each.shape or () if isinstance(size, str)]
    shapes: dict[str, list[int | str]] = {}
    for name, each in inputs.items():
        if each.shape is None:
            raise missing_shape(name)
        shapes[name] = []
        for axis, size in enumerate(each.shape):
            if size is None:
                symbols.append(size := fresh_name(symbol_name(f"{name}_dim{axis}"), symbols))
            shapes[name].append(size)
    fixed = {} if dims is None else dims
    known = known_symbols(symbols)
    expect(isinstance(fixed, Mapping), f"dims must map names to sizes; {known}")
    for name, size in fixed.items():
        expect_dimension(name, symbols)
        expect_size(name, size, known)

    def resolved(size: int | str) -> Dim:
        if isinstance(size, int) or size in fixed:
            return size if isinstance(size, int) else int(fixed[size])
        return symbol(size if own_name(size) == size else fresh_name(own_name(size), symbols))

    types = {}
    for name, each in inputs.items():
        try:
            types[name] = TensorType(tuple(map(resolved, shapes[name])), each.dtype or "float32")
        except Error as error:
            raise Error(f'input "{name}": {error}') from None
    return types


def own_name(name: str) -> str:
    """The compiler keeps "_", "_s0", "_s1" and so on for the sizes that it names."""
    name = symbol_name(name)
    return f"n{name}" if re.fullmatch(r"_(s\d+)?", name) else name


def expect_size(name: str, size: object, known: str) -> None:
    """For an entry of `dims`. `known` tells of the model's symbols."""
    problem = f'the dimension "{name}" must be an integer from 0 to 2**48, not {size!r}'
    expect(_is_size(size), f"{problem}; {known}")


def missing_shape(name: str) -> Error:
    example = f'shape={{"{name}": ("batch", 3)}} or --shape {name}=batch,3'
    return Error(f'the model doesn\'t give the shape of its input "{name}": give it, as in {example}')


def output_names(outputs: Sequence[str] | str | None) -> list[str] | None:
    if outputs is None:
        return None
    names = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    valid = bool(names) and all(isinstance(name, str) for name in names)
    expect(valid, f"outputs must be a name or a list of names, not {outputs!r}")
    return list(map(str, names))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _is_size(size: object) -> bool:
    return isinstance(size, Integral) and not isinstance(size, bool) and 0 <= int(size) <= MAX_BYTES


def _sizes(name: str, shape: Any) -> Sizes | None:
    if shape is None:
        return None
    problem = f'the shape of "{name}" must be a tuple of sizes, names and None, not {shape!r}'
    expect(isinstance(shape, Iterable) and not isinstance(shape, str | bytes), problem)
    sizes = [None if isinstance(size, Integral) and size == -1 else size for size in shape]
    for size in sizes:
        expect(
            size is None or (symbol_name(size) == size if isinstance(size, str) else _is_size(size)), problem
        )
    return [int(size) if isinstance(size, Integral) else size for size in sizes]


def _dtype(dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        return check_dtype(np.dtype(getattr(dtype, "as_numpy_dtype", dtype)).name)
    except (TypeError, ValueError):
        return check_dtype(repr(dtype))
