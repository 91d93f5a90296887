"""The types of a model's inputs, and the symbols in them."""

from collections.abc import Mapping
from typing import Any

import torch

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.torch.sizes import Symbols, expression
from tilewright.frontends.torch.tensors import dtype_of, expect_plain
from tilewright.symbolic import Dim, symbol, symbol_name, symbol_names
from tilewright.tensor_type import TensorType


def number_dtype(number: Any) -> str:
    """The element type of the scalar tensor that a Python number crosses as."""
    if isinstance(number, bool | torch.SymBool):
        return "bool"
    return "int64" if isinstance(number, int | torch.SymInt) else "float64"


def input_types(examples: Mapping[str, Any], symbols: Symbols) -> dict[str, TensorType]:
    """Defines the symbols too. One that `torch.export.Dim` named keeps its name."""
    taken: set[str] = set()

    def new_symbol(stem: str) -> Dim:
        taken.add(name := fresh_name(symbol_name(stem), taken))
        return symbol(name)

    dynamic = {
        (name, axis): size
        for name, example in examples.items()
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ())
        if expression(size).free_symbols
    }
    sizes: dict[tuple[str, int], Dim] = {}
    for (name, axis), size in sorted(dynamic.items(), key=lambda entry: not expression(entry[1]).is_Symbol):
        if symbols.knows(size):
            sizes[name, axis] = symbols.size(size)
        elif expression(size).is_Symbol:
            sizes[name, axis] = new_symbol(_given_name(size) or f"{name}_dim{axis}")
            symbols.learn(size, sizes[name, axis])
        else:
            sizes[name, axis] = new_symbol(f"{name}_dim{axis}")
            _solve(expression(size), sizes[name, axis], symbols)

    types = {}
    for name, example in examples.items():
        try:
            if isinstance(example, torch.Tensor):
                expect_plain(example)
                shape = [sizes.get((name, k)) or symbols.size(n) for k, n in enumerate(example.shape)]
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
    """A size such as 2*n + 1 gives n, where no input has n alone."""
    offset, rest = size.as_coeff_Add()
    scale, root = rest.as_coeff_Mul()
    expect(root.is_Symbol, f"can't tell the symbols in {size} from {', '.join(symbol_names(ours))}")
    symbols.learn(root, (ours - int(offset)) // int(scale))
