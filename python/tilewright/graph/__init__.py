"""Build graph functions in Python. See `Builder`."""

from tilewright.graph import ops, pattern, prelude
from tilewright.graph.builder import Builder
from tilewright.graph.calls import call_dps, call_extern, shape, shape_of, tensor_to_shape
from tilewright.graph.control import construct, function, if_, let, match, while_loop
from tilewright.graph.equality import structural_equal
from tilewright.graph.expr import Expr, Var, const
from tilewright.graph.gradients import register_gradient
from tilewright.graph.in_place import write
from tilewright.graph.ops import *  # noqa: F403
from tilewright.graph.params import bind_params
from tilewright.graph.strategies import register_implementation, register_legalize
from tilewright.graph.types import Function, Shape, Tensor, Tuple, data_type
from tilewright.graph.visitors import DataflowMutator, Mutator, Visitor
from tilewright.runtime.externs import register as register_extern
from tilewright.runtime.values import Data

__all__ = [
    "Builder",
    "Data",
    "DataflowMutator",
    "Expr",
    "Function",
    "Mutator",
    "Shape",
    "Tensor",
    "Tuple",
    "Var",
    "Visitor",
    "bind_params",
    "call_dps",
    "call_extern",
    "const",
    "construct",
    "data_type",
    "function",
    "if_",
    "let",
    "match",
    "pattern",
    "prelude",
    "register_extern",
    "register_gradient",
    "register_implementation",
    "register_legalize",
    "shape",
    "shape_of",
    "structural_equal",
    "tensor_to_shape",
    "while_loop",
    "write",
]
__all__ += ops.__all__
