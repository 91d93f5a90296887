"""A graph as it is being generated. Each node runs as it is added, so shapes and contents are known."""

import functools
import itertools
import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import helper

from fuzz.cases import Case, operands_of, shape_of
from fuzz.oracle import Invalid, Trace
from tilewright.tensor_type import FLOATS

# Around the widths of vectors and tiles, with many primes.
_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 7, 8, 13, 16, 17, 31, 32, 33, 67]
_SYMBOL_SIZES = [0, 0, 1, 1, 2, 3, 5, 7, 8, 13, 16, 17, 37]
_FLOAT_MIX = ["float32"] * 12 + ["float64", "float16", "float16", "bfloat16"]
_OTHER_MIX = [*["int32", "int64", "bool"] * 2, "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
_MOST_ELEMENTS, _LARGEST = 400_000, 1e4


@dataclass(eq=False)
class Value:
    """It has an array for each feed. A size that differs between feeds is a tuple, and acts as a symbol."""

    name: str
    arrays: list

    @functools.cached_property
    def shape(self):
        return shape_of(self.arrays)

    @property
    def rank(self):
        return len(self.shape)

    @property
    def dtype(self):
        return self.arrays[0].dtype.name


def least(size):
    return min(size) if isinstance(size, tuple) else size


def most(size):
    return max(size) if isinstance(size, tuple) else size


def is_static(*sizes):
    return all(isinstance(size, int) for size in sizes)


def need(condition):
    if not condition:
        raise Invalid("the step does not fit")


class Draft:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        # Symbolic kernels take longer to compile, so they are run at more sizes.
        self.symbols = [self._new_symbol() for _ in range(self.rng.choice([0, 0, 0, 0, 0, 1, 1, 2]))]
        self.traces = [Trace({}) for _ in range(4 if self.symbols else 2)]
        self.nodes, self.constants, self.inputs = [], {}, []
        # What later steps may use, and all results, those inside a pattern too.
        self.pool, self.results = [], []
        self.depth = 0  # Of subgraphs.
        self._names = (f"v{number}" for number in itertools.count())

    def _new_symbol(self):
        return tuple(_SYMBOL_SIZES[k] for k in self.rng.sample(range(len(_SYMBOL_SIZES)), 4))

    def chance(self, share):
        return self.rng.random() < share

    def one_of(self, *choices):
        return self.rng.choice(choices)

    def size(self, *choices, symbolic=0.4):
        if self.symbols and self.chance(symbolic):
            return self.rng.choice(self.symbols)
        return 0 if self.chance(0.015) else self.rng.choice(choices or _SIZES)

    def shape(self, rank):
        sizes = [self.size() for _ in range(rank)]
        return sizes if math.prod(map(most, sizes)) <= 20_000 else self.shape(rank)

    def dtype(self, floats=False):
        return self.rng.choice(_FLOAT_MIX if floats or self.chance(0.7) else _OTHER_MIX)

    def named(self, arrays):
        value = Value(next(self._names), arrays)
        for trace, array in zip(self.traces, arrays, strict=True):
            trace.arrays[value.name] = array
        return value

    def fed(self, arrays):
        self.inputs.append(self.named(arrays))
        return self.inputs[-1]

    def constant(self, contents, dtype="int64"):
        value = self.named([np.asarray(contents).astype(dtype)] * len(self.traces))
        self.constants[value.name] = value.arrays[0]
        return value

    def data(self, shape, dtype, low=-2, high=2, constant=0.0):
        """Random numbers: an input, or with that chance a constant. Half have few bits, and sum exactly."""
        need(math.prod(map(most, shape)) <= _MOST_ELEMENTS)
        is_short = low < 0 and high >= 1 and self.chance(0.5)
        wraps = (low, high) == (-2, 2) and self.chance(0.3)

        def draw(feed):
            sizes = [size if is_static(size) else size[feed] for size in shape]
            if dtype in FLOATS:
                numbers = self.numbers.uniform(low, high, sizes)
                return np.asarray(np.round(numbers * 4) / 4 if is_short else numbers).astype(dtype)
            if dtype == "bool":
                return np.asarray(self.numbers.random(sizes) < 0.5)
            if wraps:  # Without the least, which ONNX Runtime can't divide by -1.
                limits = np.iinfo(dtype)
                return np.asarray(
                    self.numbers.integers(limits.min + 1, limits.max, sizes, dtype, endpoint=True)
                )
            start = max(math.ceil(4 * low), 0) if dtype.startswith("u") else math.ceil(4 * low)
            return np.asarray(self.numbers.integers(start, int(4 * high) + 1, sizes)).astype(dtype)

        if is_static(*shape) and self.chance(constant):
            return self.constant(draw(0), dtype)
        return self.fed([draw(feed) for feed in range(len(self.traces))])

    def weight(self, shape, dtype, terms=1):
        """Small enough that sums of so many terms stay moderate."""
        bound = 1 if most(terms) <= 16 else 2 / math.sqrt(most(terms))
        return self.data(shape, dtype, *(-bound, bound) if dtype in FLOATS else (-1, 1), constant=0.7)

    def start(self, shape, dtype):
        """The first value, which later steps may use too."""
        x = self.data(shape, dtype)
        axes = [axis for axis, size in enumerate(x.shape) if not is_static(size)]
        self.pool.append(
            self._with_derived_size(x, self.rng.choice(axes)) if axes and self.chance(0.4) else x
        )
        return self.pool[-1]

    def _with_derived_size(self, x, axis):
        """Schedules meet a formula, with or without a bound, or a size that data decides."""
        if self.chance(0.15):
            return self.op("Compress", x, self.data([x.shape[axis]], "bool"), axis=axis)
        if self.chance(0.15):
            return self.op("Concat", x, x, axis=axis)
        start, end = self.one_of((-4, -1), (-1, 2**62), (-9, 2**62), (0, 5), (2, 20), (1, -1), (0, 2**62))
        return self.op("Slice", x, [start], [end], [axis], [self.one_of(1, 1, 2, 3)])

    def pick(self, ranks=range(6), floats=False, shape=None):
        """Mostly the newest value. The first step gets a new input, of the shape that suits it."""
        if not self.pool:
            rank = self.rng.choice([rank for rank in (0, 1, 2, 2, 2, 3, 3, 4, 5) if rank in ranks])
            return self.start(shape or self.shape(rank), self.dtype(floats))
        x = self.pool[-1] if self.chance(0.8) else self.rng.choice(self.pool)
        need(x.rank in ranks and (x.dtype in FLOATS or not floats))
        return x

    def partner(self, x, low=-2, high=2):
        """Something that broadcasts with x: an earlier value, or a new one."""
        fitting = [y for y in self.pool if y.dtype == x.dtype and _broadcast_together(x.shape, y.shape)]
        if fitting and low < 0 and self.chance(0.2 * len(fitting)):
            return self.rng.choice(fitting)
        return self.data(self.broadcastable(x.shape, grows=True), x.dtype, low, high, constant=0.4)

    def broadcastable(self, shape, grows=False):
        def partner_size(size):
            if size == 1 and grows and self.chance(0.3):
                return self.size(2, 3, 17)
            if self.symbols and grows and self.chance(0.06):  # A symbol that is 1 in some feeds.
                return tuple(1 if k % 2 else n for k, n in enumerate([size] * 4 if is_static(size) else size))
            return 1 if self.chance(0.25) else size

        return [partner_size(size) for size in shape[self.one_of(0, self.rng.randint(0, len(shape))) :]]

    def axis(self, x):
        need(x.rank)
        return self.rng.randrange(-x.rank, x.rank)

    def op(self, op_type, *operands, results=None, **attributes):
        """A list as an operand is a constant of int64, and a number is one of the first value's type."""
        like = next(x for x in (*operands[op_type == "Where" :], None) if x is None or isinstance(x, Value))

        def name_of(x):
            if x is None or isinstance(x, Value):
                return x.name if x else ""
            return (self.constant(x) if isinstance(x, list) else self.constant(x, like.dtype)).name

        names = [next(self._names) for _ in range(results or 1)]
        node = helper.make_node(op_type, [name_of(x) for x in operands], names, **attributes)
        for trace in self.traces:
            trace.add(node)
        values = [Value(name, [trace.arrays[name] for trace in self.traces]) for name in names]
        need(all(x.size <= _MOST_ELEMENTS for value in values for x in value.arrays))
        need(all(len({x.ndim for x in value.arrays}) == 1 for value in values))
        self.nodes.append(node)
        self.results += values
        return values if results else values[0]

    def sizes(self, shape):
        """A shape as a tensor. An entry that is a list stands for the product of its sizes."""
        groups = [entry if isinstance(entry, list) else [entry] for entry in shape]
        if all(is_static(*group) for group in groups):
            return self.constant([math.prod(group) for group in groups])
        return self.op("Concat", *map(self._product, groups), axis=0)

    def _product(self, sizes):
        fixed = math.prod(filter(is_static, sizes))
        factors = [self._size_tensor(size) for size in sizes if not is_static(size)]
        factors += [self.constant([fixed])] if fixed != 1 or not factors else []
        return functools.reduce(functools.partial(self.op, "Mul"), factors)

    def _size_tensor(self, size):
        holders = [x for x in (*reversed(self.pool), *self.results, *self.inputs) if size in x.shape]
        holder = holders[0] if holders else self.data([size], "float32")
        return self.op("Shape", holder, start=holder.shape.index(size), end=holder.shape.index(size) + 1)

    def reshape(self, x, shape):
        return self.op("Reshape", x, self.sizes(shape), allowzero=1)

    def attempt(self, step, accept=lambda value: True):
        """Take the step and add its results to the pool, or leave the graph as it was."""
        before = list(self.nodes), list(self.pool), list(self.results)
        try:
            made = step(self)
            made = made if isinstance(made, list) else [made]
            need(all(is_moderate(x) for x in made if x.dtype in FLOATS) and accept(made[-1]))
        except Invalid:
            self.nodes, self.pool, self.results = before
            return False
        self.pool += made
        return True

    def finish(self):
        used = {name for node in self.nodes for name in operands_of(node)}
        outputs = [x for x in self.pool if x.name not in used]
        # A value that is needed elsewhere has to stop a rewrite, or to survive it.
        outputs += [self.rng.choice(self.results)] if self.results and self.chance(0.25) else []
        feeds = [{x.name: x.arrays[k] for x in self.inputs} for k in range(len(self.traces))]
        shapes = {x.name: x.shape for x in self.inputs}
        names = list(dict.fromkeys(x.name for x in outputs))
        return Case(self.nodes, self.constants, shapes, feeds, names).pruned()


def _broadcast_together(a, b):
    return all(m == n or 1 in (m, n) for m, n in zip(reversed(a), reversed(b), strict=False))


def is_moderate(value):
    return all(np.abs(x.astype("float64")).max(initial=0) <= _LARGEST for x in value.arrays)
