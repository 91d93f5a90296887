"""Build graph functions in Python. See `Builder`."""

from tilewright.graph import ops, prelude
from tilewright.graph.builder import Builder
from tilewright.graph.calls import call_dps, call_extern, shape, shape_of, tensor_to_shape
from tilewright.graph.control import construct, function, if_, let, match, while_loop
from tilewright.graph.expr import Expr, Var, const
from tilewright.graph.ops import *  # noqa: F403
from tilewright.graph.strategies import register_implementation, register_legalize
from tilewright.graph.types import Function, Shape, Tensor, Tuple, data_type
from tilewright.runtime.externs import register as register_extern
from tilewright.runtime.values import Data

__all__ = [
    "Builder",
    "Data",
    "Expr",
    "Function",
    "Shape",
    "Tensor",
    "Tuple",
    "Var",
    "call_dps",
    "call_extern",
    "const",
    "construct",
    "data_type",
    "function",
    "if_",
    "let",
    "match",
    "prelude",
    "register_extern",
    "register_implementation",
    "register_legalize",
    "shape",
    "shape_of",
    "tensor_to_shape",
    "while_loop",
]
__all__ += ops.__all__
