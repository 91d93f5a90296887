"""What an exported program assumed of its inputs' sizes, as checks on each call."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from tilewright.errors import Error
from tilewright.frontends.torch.sizes import Symbols, expression
from tilewright.frontends.values import require_at_most, require_equal
from tilewright.limits import MAX_BYTES

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: torch.sym_not,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "float": torch.sym_float,
    "torch.sym_float": torch.sym_float,
    "max": lambda *numbers: functools.reduce(torch.sym_max, numbers),
    "min": lambda *numbers: functools.reduce(torch.sym_min, numbers),
    "round": round,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.trunc": math.trunc,
    "math.sqrt": torch.sym_sqrt,
    "torch._sym_sqrt": torch.sym_sqrt,
}
# Our tensors are dense whatever the caller's are.
_ABOUT_LAYOUT = re.compile(r"\.(stride|storage_offset)\(\)|\._base\b")


def asks_for_two(dynamic_shapes: Any) -> bool:
    """Whether a least size of 2 is the user's own. A bare `Dim.AUTO` or `Dim.DYNAMIC` gets it unasked."""
    least = [leaf.min for leaf in pytree.tree_leaves(dynamic_shapes) if hasattr(leaf, "min")]
    return 2 in least and None not in least


def assumptions(
    program: torch.export.ExportedProgram, examples: Sequence[Any], needs_two: bool
) -> Iterator[Any]:
    """Conditions on PyTorch's symbols. `examples` are the traced values of the user's inputs."""
    for size, limits in program.range_constraints.items():
        # Tracing takes every size to be 2 or more, but PyTorch lets the result run on 0 and 1.
        if limits.lower.is_Integer and limits.lower >= (2 if needs_two else 3):
            yield sympy.Le(limits.lower, size, evaluate=False)
        if limits.upper.is_Integer and limits.upper < MAX_BYTES:
            yield sympy.Le(size, limits.upper, evaluate=False)
    for guard in program._guards_code:
        if not _ABOUT_LAYOUT.search(guard):
            try:
                yield expression(_evaluate(ast.parse(guard, mode="eval").body, _scope(program, examples)))
            except (AttributeError, LookupError, SyntaxError, TypeError, ValueError):
                raise Error(f"can't check the model's assumption {guard}: make those sizes static") from None


def require(condition: Any, symbols: Symbols) -> None:
    problem = f"the model needs {condition}"
    whole = all(getattr(side, "is_integer", False) for side in condition.args)
    if isinstance(condition, sympy.And):
        for part in condition.args:
            require(part, symbols)
    elif whole and isinstance(condition, sympy.Eq):
        require_equal(symbols.size(condition.lhs), symbols.size(condition.rhs), problem)
    elif whole and isinstance(condition, sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
        strict = isinstance(condition, sympy.Lt | sympy.Gt)
        require_at_most(symbols.size(condition.lts) + int(strict), symbols.size(condition.gts), problem)
    else:
        require_at_most(1, symbols.size(condition), problem)


def _scope(program: torch.export.ExportedProgram, examples: Sequence[Any]) -> dict[str, Any]:
    """What a guard calls `L`: the arguments of `forward`, by name."""
    args, kwargs = pytree.tree_unflatten(examples, program.call_spec.in_spec)
    names = program.module_call_graph[0].signature.forward_arg_names or ()
    scope = {"flat_args": examples, "kwargs": kwargs, **dict(zip(names, args, strict=False)), **kwargs}
    starred: dict[str, list[Any]] = {}
    for name, value in zip(names, args, strict=False):
        starred.setdefault(name.rpartition("_")[0], []).append(value)
    return starred | scope


def _evaluate(node: ast.expr, scope: dict[str, Any]) -> Any:
    """A guard is Python source, which may come from a file, so it is read and not run."""

    def each(*nodes: ast.expr) -> list[Any]:
        return [_evaluate(node, scope) for node in nodes]

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id="L"):
            return scope
        case ast.Subscript(value=whole, slice=key):
            return operator.getitem(*each(whole, key))
        case ast.Attribute(value=record, attr=field) if not field.startswith("_"):
            return getattr(_evaluate(record, scope), field)
        case ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[]):
            return _evaluate(tensor, scope).shape
        case ast.Call(func=function, args=arguments):
            return _FUNCTIONS[ast.unparse(function)](*each(*arguments))
        case ast.UnaryOp(op=unary, operand=operand):
            return _OPERATORS[type(unary)](*each(operand))
        case ast.BinOp(left=left, op=binary, right=right):
            return _OPERATORS[type(binary)](*each(left, right))
        case ast.BoolOp(op=logical, values=values):
            return functools.reduce(_OPERATORS[type(logical)], each(*values))
        case ast.Compare(left=left, ops=relations, comparators=others):
            sides = each(left, *others)
            links = [_OPERATORS[type(relation)](*sides[k : k + 2]) for k, relation in enumerate(relations)]
            return functools.reduce(operator.and_, links)
    raise ValueError
