"""Makes a failing case smaller, for as long as it fails in the same way."""

import contextlib
from dataclasses import replace

import numpy as np

from fuzz.cases import shape_of
from fuzz.oracle import Invalid, trace_of

_MOST_TRIES = 80


def shrink(checker, case, failure):
    """The smaller case, and its failure."""
    tries, is_smaller = 0, True
    while is_smaller:
        is_smaller = False
        for edit in _one_output, _without_a_node, _smaller_sizes, _one_feed:
            position = 0
            while tries < _MOST_TRIES and (smaller := checker.call(_candidate, (edit, case, position))):
                position, candidate = smaller
                tries += 1
                found = checker.failure(candidate, failure.builds)
                if found is not None and found.kind == failure.kind:
                    case, failure, is_smaller, position = candidate, found, True, 0
    return case, failure


def _candidate(request):
    """The edit's first valid result from a position on, and the position after it."""
    edit, case, start = request
    traces = [trace_of(case, feed) for feed in case.feeds]
    values = {name: [trace.arrays[name] for trace in traces] for name in traces[0].arrays}
    for position, candidate in enumerate(edit(case, values)):
        if position >= start:
            with contextlib.suppress(Invalid):
                for feed in (candidate := candidate.pruned()).feeds:
                    trace_of(candidate, feed)
                return position + 1, candidate
    return None


def _one_output(case, _):
    """The earliest first."""
    for name in (name for node in case.nodes for name in node.output):
        if [name] != case.outputs:
            yield replace(case, outputs=[name])


def _without_a_node(case, values):
    """Its results become inputs."""
    for node in reversed(case.nodes):
        if set(node.output).isdisjoint(case.outputs):
            yield replace(
                case,
                nodes=[other for other in case.nodes if other is not node],
                shapes=case.shapes | {name: shape_of(values[name]) for name in node.output},
                feeds=[
                    feed | {name: values[name][k] for name in node.output}
                    for k, feed in enumerate(case.feeds)
                ],
            )


def _smaller_sizes(case, _):
    """Every axis of one size is cut short."""
    shapes = [*case.shapes.values(), *(x.shape for x in case.constants.values() if x.dtype != "int64")]
    for old in sorted({n for shape in shapes for n in shape if isinstance(n, int) and n > 1}, reverse=True):
        for new in sorted({1, 2, 3, old // 2 + 1} & set(range(old))):
            yield _resized(case, old, new)


def _resized(case, old, new):
    def cut(array, shape):
        return array[(..., *(slice(new if size == old else None) for size in shape))].copy()

    def constant(array):
        is_shape = array.dtype == "int64" and array.ndim == 1
        return np.where(array == old, new, array) if is_shape else cut(array, array.shape)

    return replace(
        case,
        constants={name: constant(array) for name, array in case.constants.items()},
        shapes={name: tuple(new if n == old else n for n in shape) for name, shape in case.shapes.items()},
        feeds=[{name: cut(array, case.shapes[name]) for name, array in feed.items()} for feed in case.feeds],
    )


def _one_feed(case, _):
    if len(case.feeds) > 1:
        yield from (replace(case, feeds=[feed]) for feed in case.feeds)
