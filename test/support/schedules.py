"""Small loop programs with their numpy twins, and the checks that schedule tests end with."""

import json
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_all_match, random
from tilewright import loop, passes


@dataclass
class Program:
    module: tw.Module
    arrays: list
    oracle: Callable

    def schedule(self, seed=0):
        return tw.Schedule(self.module, seed=seed)

    def assert_computed_by(self, module):
        assert_all_match(tw.compile(module, threads=2)(*self.arrays), self.oracle(*self.arrays))


def check(sch, program):
    """The scheduled code agrees with numpy, and each form of the trace replays to the same IR."""
    program.assert_computed_by(scheduled := sch.mod)
    from_json, from_python = program.schedule(seed=101), program.schedule(seed=102)
    tw.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), from_json)
    exec("\n".join(sch.trace.as_python()), {"sch": from_python})
    for replayed in from_json, from_python:
        assert replayed.trace.as_json() == sch.trace.as_json()
        assert str(replayed.mod) == str(scheduled)
    assert str(apply_script(program.module, sch.trace.as_transform())) == str(scheduled)


def apply_script(module, script):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "script.mlir").write_text(script, encoding="utf-8")
        return passes.run(module, f"apply-schedule{{{path}}}")


@contextmanager
def refused(sch, *phrases):
    """The step inside is refused in these words, and leaves the schedule as it was."""
    before = sch.trace.as_json(), str(sch), str(sch.mod)
    with pytest.raises(tw.ScheduleError) as caught:
        yield
    for phrase in phrases:
        assert phrase in str(caught.value)
    assert (sch.trace.as_json(), str(sch), str(sch.mod)) == before


def loops_of(sch, block):
    return sch.get_loops(sch.get_block(block))


def outline(sch):
    """`str(sch)` on one line, with each loop as `name:extent` and each store as its tensor's name.

    For a matmul: `i:4(j:5(C)) i:4(j:5(k:6(C)))`. A marked loop is like `i:parallel 4`. Tests are left out.
    """
    text, depths = "", []
    for line in str(sch).splitlines()[1:-1]:
        statement = line.partition("  #")[0].strip()
        depth = len(line) - len(line.lstrip())
        while depths and depth <= depths[-1]:
            text += ")"
            depths.pop()
        gap = "" if not text or text.endswith("(") else " "
        if statement.startswith("for "):
            name, _, head = statement.removeprefix("for ").partition(" in ")
            kind, _, extent = head.removesuffix("):").partition("(")
            text += f"{gap}{name}:{'' if kind == 'range' else f'{kind} '}{extent}("
            depths.append(depth)
        elif (target := statement.split()[0].partition("["))[1]:
            text += gap + target[0]
    return text + ")" * len(depths)


def _array(shape, seed=0):
    """A symbolic size is 11 when the program runs."""
    return random(*(11 if isinstance(size, str) else size for size in shape), seed=seed)


def matmul(m=12, n=16, depth=8, relu=False):
    A = loop.placeholder((m, depth), name="A")
    B = loop.placeholder((depth, n), name="B")
    k = loop.reduce_axis(depth)
    C = loop.compute((m, n), lambda i, j: loop.sum(A[i, k] * B[k, j], k), name="C")
    D = loop.compute((m, n), lambda i, j: loop.maximum(C[i, j], 0), name="D")
    return Program(
        loop.function([A, B], [D if relu else C]),
        [_array((m, depth)), _array((depth, n), 1)],
        lambda a, b: (a @ b).clip(min=0) if relu else a @ b,
    )


def chain(m=12, n=16):
    """Two elementwise blocks, B and then C."""
    A = loop.placeholder((m, n), name="A")
    B = loop.compute((m, n), lambda i, j: A[i, j] * 2, name="B")
    C = loop.compute((m, n), lambda i, j: B[i, j] + 1, name="C")
    return Program(loop.function([A], [C]), [_array((m, n))], lambda a: a * 2 + 1)


def blur():
    """Three points along each row in X, then along each column in Y."""
    A = loop.placeholder((14, 18), name="A")
    X = loop.compute((14, 16), lambda i, j: A[i, j] + A[i, j + 1] + A[i, j + 2], name="X")
    Y = loop.compute((12, 16), lambda i, j: X[i, j] + X[i + 1, j] + X[i + 2, j], name="Y")
    return Program(
        loop.function([A], [Y]),
        [random(14, 18)],
        lambda a: sum(a[i : i + 12, j : j + 16] for i in range(3) for j in range(3)),
    )


def row_sums(m=6, n=20):
    A = loop.placeholder((m, n), name="A")
    k = loop.reduce_axis(n)
    C = loop.compute((m,), lambda i: loop.sum(A[i, k], k), name="C")
    return Program(loop.function([A], [C]), [_array((m, n))], lambda a: a.sum(1))


def softmax():
    A = loop.placeholder((6, 20), name="A")
    k = loop.reduce_axis(20)
    M = loop.compute((6,), lambda i: loop.max(A[i, k], k), name="M")
    E = loop.compute((6, 20), lambda i, j: loop.exp(A[i, j] - M[i]), name="E")
    S = loop.compute((6,), lambda i: loop.sum(E[i, k], k), name="S")
    Y = loop.compute((6, 20), lambda i, j: E[i, j] / S[i], name="Y")
    return Program(loop.function([A], [Y]), [random(6, 20)], lambda a: oracles.softmax(a, 1))


def scan():
    """Running sums along each row: i is independent, and j is not."""
    A = loop.placeholder((6, 10), name="A")

    def fill(out):
        for i in loop.serial(6, name="i"):
            for j in loop.serial(10, name="j"):
                out[i, j] = A[i, j] + loop.select(j > 0, out[i, j - 1], 0)

    S = loop.explicit((6, 10), "float32", fill, name="S")
    return Program(loop.function([A], [S]), [random(6, 10)], lambda a: a.cumsum(1))


def wavefront():
    """Each element needs the one above and to its right, so neither loop can pass the other."""
    A = loop.placeholder((5, 6), name="A")

    def fill(out):
        for i in loop.serial(5, name="i"):
            for j in loop.serial(6, name="j"):
                out[i, j] = A[i, j] + loop.select((i > 0) & (j < 5), out[i - 1, j + 1], 0)

    def oracle(a):
        result = a.copy()
        for i in range(1, 5):
            result[i, :5] += result[i - 1, 1:]
        return result

    return Program(
        loop.function([A], [loop.explicit((5, 6), "float32", fill, name="W")]), [random(5, 6)], oracle
    )
