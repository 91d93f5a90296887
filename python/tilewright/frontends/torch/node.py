"""A node, as its converter sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.utils import _pytree as pytree

from tilewright.dialects.module import Module
from tilewright.frontends.torch.sizes import Symbols
from tilewright.frontends.torch.tensors import dtype_of
from tilewright.frontends.values import Value
from tilewright.symbolic import Shape

# Called with the node and then the arguments of the op's schema, with their defaults filled in. It gives
# the results, or the first few. They are then rounded to the element types that PyTorch gives them.
Converter: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Node:
    """PyTorch has traced the type of each result, so converters don't repeat its rules of promotion.

    `find(node)` gives the value of an earlier node.
    `run(graph, *arguments)` converts a branch or a loop's body at the insertion point.
    """

    fx: fx.Node
    symbols: Symbols
    module: Module
    find: Callable[..., Any]
    run: Callable[..., Sequence[Any]]
    next_seed: Callable[[], Value]

    @property
    def example(self) -> Any:
        """The first result, as it was traced."""
        return pytree.tree_leaves(self.fx.meta["val"])[0]

    @property
    def dtype(self) -> str:
        return dtype_of(self.example.dtype)

    @property
    def shape(self) -> Shape:
        return self.shape_of(self.example)

    @property
    def has_shape(self) -> bool:
        """False if the op decides some size by its data."""
        return self.symbols.knows(*self.example.shape)

    def shape_of(self, example: torch.Tensor) -> Shape:
        return tuple(map(self.symbols.size, example.shape))

    def common_dtype(self) -> str:
        """What the first two arguments are promoted to."""
        a, b = (_stand_in(example_of(argument)) for argument in self.fx.args[:2])
        return dtype_of(torch.result_type(a, b))

    def wants_output(self, position: int) -> bool:
        return any(user.args[1:] == (position,) for user in self.fx.users)


def example_of(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def _stand_in(example: Any) -> Any:
    """Promotion only asks for the kind of a number, and whether a tensor has axes."""
    if isinstance(example, torch.Tensor):
        return torch.empty((0,) if example.ndim else (), dtype=example.dtype, device="cpu")
    kinds = (torch.SymBool | bool, False), (torch.SymInt | int, 0)
    return next((number for kind, number in kinds if isinstance(example, kind)), 0.0)
