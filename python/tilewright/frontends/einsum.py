"""Einstein summation, as transposes, sums and matrix products."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright import symbolic as sym
from tilewright.dialects.graph import contraction, reduction
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.arrays import drop_axes, positions, take, transposed
from tilewright.frontends.broadcasting import common_size, stretched
from tilewright.frontends.values import Value, apply, require_equal
from tilewright.symbolic import Dim, format_shape

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


@dataclass(frozen=True)
class _Factor:
    """A tensor with a label on each axis. Those of an ellipsis are ".1" for its last axis, and so on."""

    value: Value
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[Dim]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[str]) -> Value:
        return transposed(self.value, [self.labels.index(label) for label in labels])

    def stretched_to(self, sizes: Mapping[str, Dim]) -> "_Factor":
        return _Factor(stretched(self.value, [sizes.get(label) for label in self.labels]), self.labels)

    def without(self, labels: Sequence[str]) -> "_Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label in labels]
        long = [axis for axis in axes if self.value.shape[axis] != 1]
        summed = apply(reduction.reduce_sum, self.value, axes=long) if long else self.value
        return _Factor(drop_axes(summed, axes), [label for label in self.labels if label not in labels])


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """As numpy's. The operands are multiplied from left to right."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    shapes = ", ".join(format_shape(x.shape) for x in operands)
    problem = f'the equation "{equation}" doesn\'t fit operands of {shapes}'
    expect(len(terms) == len(operands) and all(map(_TERM.fullmatch, [*terms, right])), problem)
    factors = [_Factor(x, _labels(term, x.rank)) for term, x in zip(terms, operands, strict=True)]
    expect(all(len(factor.labels) == factor.value.rank for factor in factors), problem)
    every = [label for factor in factors for label in factor.labels]
    hidden = len({label for label in every if label.startswith(".")})
    if not arrow:
        right = "..." + "".join(
            sorted(label for label in every if label.isalpha() and every.count(label) == 1)
        )
    wanted = _labels(right, len(right.replace(".", "")) + hidden)
    expect(len(set(wanted)) == len(wanted) and set(wanted) <= set(every), problem)

    result, *rest = (_diagonals(factor, problem) for factor in factors)
    while rest:
        needed = {*wanted, *(label for factor in rest[1:] for label in factor.labels)}
        result = _product(result, rest.pop(0), needed, problem)
    return result.without([label for label in result.labels if label not in wanted]).ordered(wanted)


def _labels(term: str, rank: int) -> list[str]:
    before, dots, after = term.partition("...")
    count = rank - len(before) - len(after) if dots else 0
    return [*before, *(f".{k}" for k in range(count, 0, -1)), *after]


def _diagonals(factor: _Factor, problem: str) -> _Factor:
    for label in dict.fromkeys(factor.labels):
        while len(axes := [axis for axis, each in enumerate(factor.labels) if each == label][:2]) == 2:
            others = [axis for axis in range(len(factor.labels)) if axis not in axes]
            x = transposed(factor.value, [*others, *axes])
            require_equal(size := x.shape[-1], x.shape[-2], problem)
            x = take(x.reshape((*x.shape[:-2], size * size)), positions(size) * (size + 1), len(others))
            factor = _Factor(x, [*(factor.labels[axis] for axis in others), label])
    return factor


def _product(a: _Factor, b: _Factor, needed: set[str], problem: str) -> _Factor:
    # An axis of size 1 broadcasts, just as if the factor didn't have it.
    a = a.without([label for label in b.labels if label in a.labels and a.sizes([label]) == [1]])
    b = b.without([label for label in a.labels if label in b.labels and b.sizes([label]) == [1]])
    a, b = (
        x.without([k for k in x.labels if k not in needed and k not in y.labels]) for x, y in [(a, b), (b, a)]
    )
    shared = [label for label in a.labels if label in b.labels]
    common = {k: common_size([*a.sizes([k]), *b.sizes([k])]) for k in shared if k.startswith(".")}
    a, b = a.stretched_to(common), b.stretched_to(common)
    for m, n in zip(a.sizes(shared), b.sizes(shared), strict=True):
        require_equal(m, n, problem)
    batch, summed = [k for k in shared if k in needed], [k for k in shared if k not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    outer, depth = a.sizes(batch), sym.product(a.sizes(summed))
    left = a.ordered([*batch, *rows, *summed]).reshape((*outer, sym.product(a.sizes(rows)), depth))
    right = b.ordered([*batch, *summed, *columns]).reshape((*outer, depth, sym.product(b.sizes(columns))))
    product = apply(contraction.matmul, left, right) if summed else left * right
    return _Factor(product.reshape((*outer, *a.sizes(rows), *b.sizes(columns))), [*batch, *rows, *columns])
