"""Applies random sequences of primitives to small programs, and checks the results against numpy.

Run it for a long campaign: `python test/support/random_schedules.py FIRST_SEED COUNT [cuda-emulated]`.
"""

import json
import random
import sys
from collections import Counter
from functools import cache

import numpy as np

import tilewright as tw
from tilewright import loop
from tilewright.schedule import TensorIntrin

STATIC_SIZES = [0, 1, 1, 2, 3, 5, 7, 7, 13, 13, 17, 31, 4, 8, 12]
RUN_SIZES = [0, 1, 2, 5, 11, 19]


def matmul(m, n, k):
    a, b, r = loop.placeholder((m, k), name="A"), loop.placeholder((k, n), name="B"), loop.reduce_axis(k)
    c = loop.compute((m, n), lambda i, j: loop.sum(a[i, r] * b[r, j], r), name="C")
    return loop.function([a, b], [c]), lambda a, b: a @ b


def dense(m, n, k):
    a, b, r = loop.placeholder((m, k), name="A"), loop.placeholder((n, k), name="B"), loop.reduce_axis(k)
    s = loop.compute((m, k), lambda i, j: a[i, j] * 2, name="S")
    c = loop.compute((m, n), lambda i, j: loop.sum(s[i, r] * b[j, r], r), name="C")
    d = loop.compute((n, m), lambda j, i: loop.maximum(c[i, j], 0), name="D")
    e = loop.compute((n, m), lambda j, i: d[j, i] + i, name="E")
    return loop.function([a, b], [e]), lambda a, b: np.maximum(2 * a @ b.T, 0).T + np.arange(len(a))


def conv(width, filters, channels):
    x, w = loop.placeholder((channels, width), name="X"), loop.placeholder((filters, channels, 3), name="W")
    size, c, t = x.shape[1], loop.reduce_axis(channels, "c"), loop.reduce_axis(3, "t")
    p = loop.compute(
        (channels, size + 2), lambda c, i: loop.select((i >= 1) & (i <= size), x[c, i - 1], 0), name="P"
    )
    y = loop.compute(
        (filters, (size + 1) // 2), lambda f, i: loop.sum(p[c, 2 * i + t] * w[f, c, t], [c, t]), name="Y"
    )
    z = loop.compute(y.shape, lambda f, i: y[f, i] + 1, name="Z")

    def oracle(x, w):
        padded, count = np.pad(x, [(0, 0), (1, 1)]), (x.shape[1] + 1) // 2
        return sum(w[:, :, t] @ padded[:, t::2][:, :count] for t in range(3)) + 1

    return loop.function([x, w], [z]), oracle


def softmax(m, n, _):
    x, k, r = loop.placeholder((m, n), name="X"), loop.reduce_axis(n), loop.reduce_axis(n, "r")
    top = loop.compute((m,), lambda i: loop.max(x[i, k], k), name="top")
    exps = loop.compute((m, n), lambda i, j: loop.exp(x[i, j] - top[i]), name="exps")
    total = loop.compute((m,), lambda i: loop.sum(exps[i, r], r), name="total")
    y = loop.compute((m, n), lambda i, j: exps[i, j] / total[i], name="Y")

    def oracle(x):
        exps = np.exp(x - x.max(1, keepdims=True, initial=-np.inf))
        return exps / exps.sum(1, keepdims=True)

    return loop.function([x], [y]), oracle


def stencil(m, n, _):
    x = loop.placeholder((m, n), name="X")
    m, n = x.shape
    inside = lambda i, j: (i >= 1) & (i <= m) & (j >= 1) & (j <= n)  # noqa: E731
    p = loop.compute((m + 2, n + 2), lambda i, j: loop.select(inside(i, j), x[i - 1, j - 1], 0), name="P")
    h = loop.compute((m + 2, n), lambda i, j: p[i, j] + 2 * p[i, j + 1] + 3 * p[i, j + 2], name="H")
    v = loop.compute((m, n), lambda i, j: h[i, j] - h[i + 2, j] + p[i + 1, n - j], name="V")

    def oracle(x):
        p = np.pad(x, 1)
        h = p[:, :-2] + 2 * p[:, 1:-1] + 3 * p[:, 2:]
        return h[:-2] - h[2:] + x[:, ::-1]

    return loop.function([x], [v]), oracle


def scan(m, n, k):
    """Explicit loops, a custom reducer, and two outputs."""
    x, r = loop.placeholder((m, n, k), name="X"), loop.reduce_axis(k)
    m, n, _ = x.shape
    norm = loop.reducer(lambda a, b: loop.sqrt(a * a + b * b), 0)
    lengths = loop.compute((m, n), lambda i, j: norm(abs(x[i, j, r]), r), name="L")

    def fill(out):
        for i in loop.serial(m):
            for j in loop.serial(n, name="j"):
                out[i, j] = lengths[i, j] + loop.select(i > 0, out[i - 1, j] / 2, 0)

    def oracle(x):
        result = (lengths := np.sqrt((x * x).sum(2))).copy()
        for i in range(1, len(x)):
            result[i] += result[i - 1] / 2
        return result, lengths

    return loop.function([x], [loop.explicit((m, n), "float32", fill, name="S"), lengths]), oracle


PROGRAMS = [matmul, dense, conv, softmax, stencil, scan]


@cache
def register_dot():
    a, b, k = loop.placeholder((2,)), loop.placeholder((2,)), loop.reduce_axis(2)
    TensorIntrin.register(
        "random.dot2",
        loop.function([a, b], [loop.compute((), lambda: loop.sum(a[k] * b[k], k))]),
        """func.func @dot(%a: vector<2xf32>, %b: vector<2xf32>, %c: vector<1xf32>) -> vector<1xf32> {
             %products = arith.mulf %a, %b : vector<2xf32>
             %sum = vector.reduction <add>, %products : vector<2xf32> into f32
             %lanes = vector.broadcast %sum : f32 to vector<1xf32>
             %total = arith.addf %c, %lanes : vector<1xf32>
             return %total : vector<1xf32>
           }""",
    )


class Steps:
    """Each public method takes one step, with arguments that are plausible but not chosen to be legal."""

    def __init__(self, sch, rng):
        self._sch, self._rng = sch, rng
        self._blocks = sch.get_child_blocks(sch.get_block("root"))
        self._block = rng.choice(self._blocks)
        self._loops = sch.get_loops(self._block)

    def _loop(self, block=None):
        return self._rng.choice((self._sch.get_loops(block) if block else self._loops) or [None])

    def _neighbour(self, find):
        return self._rng.choice(find(self._block) or self._blocks)

    def _scope(self):
        return self._rng.choice(["local", "shared", "global"])

    def split(self):
        factors = [self._rng.choice([1, 2, 2, 3, 4, 5, 8, 16]) for _ in range(self._rng.choice([2, 2, 3]))]
        if self._rng.random() < 0.9:
            factors[self._rng.choice([0, 0, self._rng.randrange(len(factors))])] = None
        self._sch.split(self._loop(), factors)

    def sample_perfect_tile(self):
        loop = self._loop()
        self._sch.split(loop, self._sch.sample_perfect_tile(loop, self._rng.choice([2, 3])))

    def sample_categorical(self):
        self._sch.split(self._loop(), [None, self._sch.sample_categorical([2, 3, 4], [0.5, 0.25, 0.25])])

    def sample_compute_location(self):
        self._sch.compute_at(self._block, self._sch.sample_compute_location(self._block))

    def fuse(self):
        start = self._rng.randrange(max(len(self._loops) - 1, 1))
        self._sch.fuse(*self._loops[start : start + self._rng.choice([2, 2, 3])])

    def reorder(self):
        self._sch.reorder(*self._rng.sample(self._loops, min(len(self._loops), self._rng.choice([2, 3, 4]))))

    def parallel(self):
        self._sch.parallel(self._loop())

    def vectorize(self):
        self._sch.vectorize(self._loops[-1] if self._loops and self._rng.random() < 0.7 else self._loop())

    def unroll(self):
        self._sch.unroll(self._loop())

    def bind(self):
        self._sch.bind(self._loop(), self._rng.choice(["blockIdx.x", "threadIdx.x"]))

    def compute_inline(self):
        self._sch.compute_inline(self._block)

    def reverse_compute_inline(self):
        self._sch.reverse_compute_inline(self._block)

    def compute_at(self):
        self._sch.compute_at(
            self._block, self._loop(self._neighbour(self._sch.get_consumers)), self._rng.random() < 0.3
        )

    def reverse_compute_at(self):
        self._sch.reverse_compute_at(self._block, self._loop(self._neighbour(self._sch.get_producers)))

    def cache_read(self):
        self._sch.cache_read(self._block, self._rng.choice([0, 0, 1]), self._scope())

    def cache_write(self):
        self._sch.cache_write(self._block, 0, self._scope())

    def rfactor(self):
        self._sch.rfactor(self._rng.choice(self._loops[-2:] or [None]), self._rng.choice([0, 1, -1]))

    def decompose_reduction(self):
        self._sch.decompose_reduction(self._block, self._loop())

    def transform_layout(self):
        maps = [
            lambda *i: i[::-1],
            lambda *i: (i[-1] // 4, *i[:-1], i[-1] % 4) if i else (),
            lambda *i: (*i[:-1], i[-1] + sum(i[:-1])) if i else (),
            lambda *i: (*i[:-1], i[-1] // 2) if i else (),
        ]
        self._sch.transform_layout(
            self._block, self._rng.choice([("read", 0), ("write", 0)]), self._rng.choice(maps)
        )

    def pad_einsum(self):
        self._sch.pad_einsum(self._block, [self._rng.choice([1, 2, 4]) for _ in range(3)])

    def tensorize(self):
        self._sch.tensorize(
            self._sch.split(self._loops[-1] if self._loops else None, [None, 2])[1], "random.dot2"
        )

    def annotate(self):
        target = self._rng.choice([self._block, self._loop()])
        self._sch.annotate(target, "note", self._rng.choice([1, "text", [1, 2]]))
        if self._rng.random() < 0.5:
            self._sch.unannotate(target, "note")


NAMES = [name for name in vars(Steps) if not name.startswith("_")]
NAMES += [
    "split",
    "split",
    "fuse",
    "reorder",
    "reorder",
    "vectorize",
    "compute_at",
    "compute_at",
    "reverse_compute_at",
]


class GpuSteps(Steps):
    def bind(self):
        axes = ["blockIdx.x", "blockIdx.y", "threadIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x"]
        self._sch.bind(self._loop(), self._rng.choice(axes))

    def bind_outermost(self):
        self._sch.bind((self._loops or [None])[0], "blockIdx.x")

    def bind_part(self):
        part = self._sch.split(self._loop(), [None, self._rng.choice([2, 3, 4, 8, 32, 40])])[1]
        self._sch.bind(part, self._rng.choice(["threadIdx.x", "threadIdx.x", "threadIdx.y"]))

    def stage(self):
        copy = self._sch.cache_read(self._block, self._rng.choice([0, 0, 1]), "shared")
        self._sch.compute_at(copy, home := self._loop())
        self._sch.annotate(home, "pipeline_stages", self._rng.choice([1, 2, 3]))
        part = self._sch.split(self._sch.get_loops(copy)[-1], [None, 4, self._rng.choice([1, 2])])
        self._sch.bind(part[1], "threadIdx.x")
        self._sch.vectorize(part[2])

    def reindex(self):
        self._sch.reindex(self._block, ("read", self._rng.choice([0, 1])))

    def pad_loops(self):
        self._sch.pad_loops(self._block, [self._rng.choice([1, 4, 5]) for _ in range(2)])

    def storage_align(self):
        self._sch.storage_align(self._block, 0, -2, 4, self._rng.choice([0, 1]))


GPU_NAMES = NAMES + 3 * [name for name in vars(GpuSteps) if not name.startswith("_")] + 6 * ["bind_part"]


def make_schedule(seed, steps=Steps, names=NAMES):
    """The module, its oracle, a random schedule of it, and counts of (primitive, whether it was accepted)."""
    register_dot()
    rng, counts = random.Random(seed), Counter()
    sizes = [name if rng.random() < 0.3 else rng.choice(STATIC_SIZES) for name in "mnk"]
    module, oracle = PROGRAMS[seed % len(PROGRAMS)](*sizes)
    sch = tw.Schedule(module, seed=seed)
    for _ in range(rng.randint(3, 16)):
        name = rng.choice(names)
        try:
            getattr(steps(sch, rng), name)()
            counts[name, True] += 1
        except tw.ScheduleError:
            counts[name, False] += 1
    return module, oracle, sch, counts


def check_seed(seed, target="cpu"):
    """On a GPU the default rules are checked too, and `compile` may refuse a schedule."""
    module, oracle, sch, counts = make_schedule(seed, *(() if target == "cpu" else (GpuSteps, GPU_NAMES)))
    scheduled, replay = sch.mod, tw.Schedule(module)
    tw.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replay)
    assert str(replay) == str(sch)
    if target == "cpu":
        check_results(tw.compile(scheduled, threads=2), oracle, seed, sch)
        return counts
    check_results(tw.compile(module, target), oracle, seed, "by the default rules")
    try:
        executable = tw.compile(scheduled, target)
    except tw.ScheduleError:
        return counts + Counter({("compile", False): 1})
    check_results(executable, oracle, seed, sch)
    return counts + Counter({("compile", True): 1})


def check_results(exe, oracle, seed, sch):
    rng = np.random.default_rng(seed)
    for _ in range(1 if all(tensor.is_static for tensor in exe.inputs.values()) else 4):
        sizes = {name: rng.choice(RUN_SIZES) for name in "mnk"}
        arrays = [
            rng.standard_normal([sizes.get(str(n), n) for n in t.shape], "float32")
            for t in exe.inputs.values()
        ]
        actual, expected = exe(*arrays), oracle(*arrays)
        for got, wanted in zip(
            *(r if isinstance(r, tuple) else (r,) for r in (actual, expected)), strict=True
        ):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, err_msg=f"at {sizes}:\n{sch}")


def main(first, count, target="cpu"):
    counts, failures = Counter(), 0
    for seed in range(first, first + count):
        try:
            counts += check_seed(seed, target)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:400]}", flush=True)
    for name in sorted({name for name, _ in counts}):
        print(f"{name}: {counts[name, True]} accepted, {counts[name, False]} refused")
    accepted = sum(number for (_, taken), number in counts.items() if taken)
    print(f"{count} sequences, {failures} failed; {accepted} of {counts.total()} steps accepted")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:3]), *sys.argv[3:])))
