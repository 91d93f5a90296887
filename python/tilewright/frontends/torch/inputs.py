"""The types of a model's inputs, and the symbols in them."""

from collections.abc import Mapping
from typing import Any

import torch

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends import input_shapes
from tilewright.frontends.input_shapes import Declared
from tilewright.frontends.torch.sizes import Symbols, expression
from tilewright.frontends.torch.tensors import dtype_of, expect_plain
from tilewright.symbolic import Dim, symbol_name
from tilewright.tensor_type import TensorType


def number_dtype(number: Any) -> str:
    """The element type of the scalar tensor that a Python number crosses as."""
    if isinstance(number, bool | torch.SymBool):
        return "bool"
    return "int64" if isinstance(number, int | torch.SymInt) else "float64"


def input_types(
    examples: Mapping[str, Any], dims: Mapping[str, int] | None, symbols: Symbols
) -> dict[str, TensorType]:
    """Defines the symbols too. One that `torch.export.Dim` named keeps its name, and `dims` may fix it."""
    dynamic = [
        (size, f"{name}_dim{axis}")
        for name, example in examples.items()
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ())
        if expression(size).free_symbols
    ]
    # The sizes that give the symbols, by their names. A plain one is preferred to one such as 2*n + 1.
    roots: dict[str, Any] = {}
    for size, stem in sorted(dynamic, key=lambda entry: not expression(entry[0]).is_Symbol):
        if not expression(size).free_symbols <= {s for root in roots.values() for s in root.free_symbols}:
            roots[fresh_name(symbol_name(_given_name(size) or stem), roots)] = expression(size)
    sizes = input_shapes.input_types({"": Declared(list(roots))}, dims)[""].shape
    ours = dict(zip(roots.values(), sizes, strict=True))
    for traced, size in ours.items():
        _solve(traced, size, symbols)

    types = {}
    for name, example in examples.items():
        try:
            if isinstance(example, torch.Tensor):
                expect_plain(example)
                shape = [ours.get(expression(size), symbols.size(size)) for size in example.shape]
                types[name] = TensorType(tuple(shape), dtype_of(example.dtype))
            else:
                types[name] = TensorType((), number_dtype(example))
        except Error as error:
            raise Error(f'input "{name}": {error}') from None
    return types


def _given_name(size: torch.SymInt) -> str | None:
    traced = size.node.shape_env
    sources = traced.var_to_sources.get(expression(size), ())
    names = (traced.source_name_to_debug_name.get(source.name) for source in sources)
    return next(filter(None, names), None)


def _solve(size: Any, ours: Dim, symbols: Symbols) -> None:
    """Learn n from a size of a*n + b."""
    offset, rest = size.as_coeff_Add()
    scale, root = rest.as_coeff_Mul()
    expect(root.is_Symbol, f"can't tell the symbols in a size of {size}: make it static")
    symbols.learn(root, (ours - int(offset)) // int(scale))
