"""Compares compiled PyTorch code with eager PyTorch. Many expressions share one compile."""

import ast
import math

import torch
from torch.utils import _pytree as pytree

import tilewright as tw
from tilewright.frontends.torch.tensors import as_tensor

NAMES = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten, "inf": math.inf, "math": math}


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + len(shape))).to(dtype)


def leaves(result):
    return [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]


def run(model, *arguments, **named):
    return [as_tensor(array) for array in leaves(model(*arguments, **named))]


def assert_same(found, expected, label="", **tolerances):
    """Shapes and element types too. The tolerances are PyTorch's own, unless they are given."""
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        theirs = torch.tensor(theirs, dtype=torch.float64) if isinstance(theirs, float) else theirs
        torch.testing.assert_close(
            torch.as_tensor(ours),
            torch.as_tensor(theirs),
            equal_nan=True,
            msg=lambda m: f"{label}: {m}",
            **tolerances,
        )


def check(cases, inputs, dynamic=None, others=()):
    """`cases` is lines of expressions on the inputs' names. `others` are more inputs for the same compile."""
    listed = ast.parse(f"[{','.join(cases.strip().splitlines())}]", mode="eval").body
    lines = list(map(ast.unparse, listed.elts))

    def each(named):
        return [eval(line, NAMES | {"put": put} | named) for line in lines]

    shapes = dynamic and [{name: dynamic.get(name) for name in inputs}]
    model = tw.compile(tw.from_torch(each, (inputs,), dynamic_shapes=shapes), threads=1)
    problems = []
    for named in inputs, *(inputs | changed for changed in others):
        found = iter(run(model, *named.values()))
        for line, expected in zip(lines, each(named), strict=True):
            try:
                assert_same([next(found) for _ in leaves(expected)], expected, line)
            except AssertionError as error:
                problems.append(str(error))
    assert not problems, "\n".join(problems)


def put(x, key, value):
    """`x[key] = value` on a copy, as an expression."""
    copy = x.clone()
    copy[key] = value
    return copy
