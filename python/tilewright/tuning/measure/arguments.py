"""Made-up arguments for a kernel, and the comparison of its results."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tilewright import symbolic as sym
from tilewright.errors import Error
from tilewright.runtime.abi import aligned
from tilewright.runtime.memory import Array, allocate
from tilewright.tensor_type import FLOATS, TensorType
from tilewright.tuning.tasks import ArgInfo, Sizes

# Past the last cache of most CPUs, so that more would change nothing.
_MOST_ROTATED_BYTES = 128 << 20
_MOST_COPIES = 4096
_PATTERN = 1_000_003
# Of a result's size, for a sum that is added up in another order.
_TOLERANCE = {"float64": 1e-11}
_DEFAULT_TOLERANCE = 1e-4


class Arguments:
    """The same inputs every time, for the same types."""

    def __init__(self, args_info: Sequence[ArgInfo], sizes: Sizes, weight_bytes: int, positive: bool = False):
        self._roles, self._weight_bytes = [each.role for each in args_info], weight_bytes
        self.arrays = [made_up(each, sizes, seed, positive) for seed, each in enumerate(args_info)]
        self._movable = [each.limit is None or each.type.dtype in FLOATS for each in args_info]
        self.outputs = [a for a, role in zip(self.arrays, self._roles, strict=True) if role == "output"]

    @property
    def addresses(self) -> list[int]:
        return list(map(self.address_of, self.arrays))

    def address_of(self, array: Array) -> int:
        """Where a kernel finds it."""
        return int(array.ctypes.data)

    def fill_outputs(self, byte: int) -> None:
        for array in self.outputs:
            array.reshape(-1).view(np.uint8).fill(byte)

    def results(self) -> list[Array]:
        return self.outputs

    def rotating(self) -> Iterator[list[int]]:
        """The addresses for one call after another.

        In a model the other weights push a kernel's own out of the caches before its next call. So here each
        call gets its weights from the next part of a region as large as all of them.
        """
        weights = {k: self.arrays[k] for k, role in enumerate(self._roles) if role == "weight"}
        own = sum(sym.evaluate(aligned(array.nbytes), {}) for array in weights.values())
        room = min(self._weight_bytes, _MOST_ROTATED_BYTES)
        turns = [self.addresses for _ in range(min(room // max(own, 1), _MOST_COPIES) if own else 1)]
        if len(turns) < 2:
            return itertools.repeat(self.addresses)
        for k, array in weights.items():
            if array.nbytes * 16 >= own and self._movable[k]:  # A bias makes no difference.
                region = _region(array.dtype.name, room)
                before = sum(sym.evaluate(aligned(weights[n].nbytes), {}) for n in weights if n < k)
                for turn, addresses in enumerate(turns):
                    addresses[k] = self.address_of(region) + turn * own + before
        return itertools.cycle(turns)


def expect_close(found: Array, expected: Array) -> None:
    if found.dtype.name not in FLOATS:
        wrong = found != expected
    else:
        wide = "float64" if found.dtype.name == "float64" else "float32"
        rounding = 2 * float(np.nextafter(one := found.dtype.type(1), one + one) - one)
        tolerance = max(_TOLERANCE.get(found.dtype.name, _DEFAULT_TOLERANCE), rounding)
        a, b = found.astype(wide, copy=False), expected.astype(wide, copy=False)
        if np.array_equal(a, b):
            return
        # The median, which a few huge results don't move.
        finite = np.abs(b[np.isfinite(b) & (b != 0)][:: max(b.size // 4096, 1) | 1])
        typical = float(np.median(finite)) if finite.size else 0.0
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(a, b, tolerance, tolerance * typical, equal_nan=True)
    if wrong.any():
        index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise Error(f"wrong result: {found[index]} at {index}, where the default gives {expected[index]}")


def made_up(argument: ArgInfo, sizes: Sizes, seed: int, positive: bool = False) -> Array:
    tensor = TensorType(tuple(sym.evaluate(size, sizes) for size in argument.type.shape), argument.type.dtype)
    limit = None if argument.limit is None else max(sym.evaluate(argument.limit, sizes), 1)
    _fill((array := allocate(tensor.static_shape, tensor.dtype)).reshape(-1), seed, limit, positive)
    return array


def _fill(flat: Array, seed: int, limit: int | None = None, positive: bool = False) -> None:
    """Drawing is slow, so a long array repeats a pattern."""
    random, count = np.random.default_rng(seed), min(flat.size, _PATTERN)
    if flat.dtype.kind in "iu":
        least, most = np.iinfo(flat.dtype).min, np.iinfo(flat.dtype).max
        bounds = (least, most) if limit is None else (0, min(limit - 1, most))
        pattern = random.integers(*bounds, count, flat.dtype, endpoint=True)
    else:
        drawn = random.random(count, np.float32)
        pattern = (drawn < 0.5 if flat.dtype == bool else 1 - drawn if positive else 2 * drawn - 1).astype(
            flat.dtype
        )
    for start in range(0, flat.size, _PATTERN):
        flat[start : start + count] = pattern[: flat.size - start]


def share_not_finite(arrays: Sequence[Array]) -> float:
    floats = [array for array in arrays if array.dtype.name in FLOATS and array.size]
    return max((1 - float(np.isfinite(array).mean()) for array in floats), default=0.0)


@functools.cache
def _region(dtype: str, size: int) -> Array:
    _fill(region := allocate((size // np.dtype(dtype).itemsize + 1,), dtype), 0)
    return region
