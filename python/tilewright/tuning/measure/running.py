"""Checks one candidate and times it. This runs in a worker process."""

import ctypes
import functools
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.call import State
from tilewright.runtime.jit import link
from tilewright.runtime.memory import Array
from tilewright.targets import Target
from tilewright.tuning.measure.arguments import Arguments, expect_close, share_not_finite
from tilewright.tuning.measure.on_gpu import GpuArguments, GpuKernel, measuring_on
from tilewright.tuning.measure.protocols import BuilderResult, RunnerInput, RunnerResult
from tilewright.tuning.tasks import ArgInfo

_TURN_SECONDS = 0.002
# A candidate this much slower than the default gets no more rounds.
_HOPELESS = 0.5


class _CpuKernel:
    def __init__(self, built: BuilderResult, words: int, threads: int):
        self._library, self._state = link([built.object_code], built.symbol), State(threads)
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (words + 1))(self._library.address)

    def call(self, addresses: Sequence[int], sizes: Sequence[int]) -> float:
        """Return the seconds that it took."""
        words = *addresses, *sizes, ctypes.addressof(self._state)
        start = time.perf_counter()
        self._function(*words)
        seconds = time.perf_counter() - start
        if failure := self._state[abi.FAILURE]:
            self._state[abi.FAILURE] = 0
            raise Error("out of memory" if failure == abi.OUT_OF_MEMORY else "an index was out of range")
        return max(seconds, 1e-9)

    def take_turn(self, addresses: Iterator[list[int]], sizes: Sequence[int]) -> float:
        """The fastest of its calls, since whatever else the machine does can only add time."""
        times, end = list[float](), time.perf_counter() + _TURN_SECONDS
        while not times or time.perf_counter() < end:
            times.append(self.call(next(addresses), sizes))
        return min(times)


_Kernel = _CpuKernel | GpuKernel


def _load(
    built: BuilderResult, args_info: Sequence[ArgInfo], symbols: int, target: Target, threads: int
) -> _Kernel:
    if target.gpu is None:
        return _CpuKernel(built, len(args_info) + symbols, threads)
    return GpuKernel(built, args_info, target)


class _Sample:
    """The arguments at one sample of the sizes, and what the default makes of them."""

    def __init__(self, default: _Kernel, arguments: Arguments, sizes: Sequence[int]):
        self._default, self._arguments, self._sizes = default, arguments, sizes
        self._rotating = arguments.rotating()
        self._expected = [array.copy() for array in self._results(default, 0)]
        self.share_not_finite = share_not_finite(self._expected)

    def check(self, candidate: _Kernel) -> None:
        # Outputs start out different for the two, so that an element that is never written shows.
        for found, expected in zip(self._results(candidate, 0xFF), self._expected, strict=True):
            expect_close(found, expected)

    def _results(self, kernel: _Kernel, filler: int) -> list[Array]:
        self._arguments.fill_outputs(filler)
        kernel.call(self._arguments.addresses, self._sizes)
        return self._arguments.results()

    def time(self, candidate: _Kernel, rounds: int) -> tuple[float, float]:
        """The median time, and the median ratio of the default's to it."""
        times, ratios, pair = [], [], [self._default, candidate]
        for number in range(rounds):
            # Who goes first alternates.
            turns = {k: pair[k].take_turn(self._rotating, self._sizes) for k in (number % 2, 1 - number % 2)}
            times.append(turns[1])
            ratios.append(turns[0] / turns[1])
            if max(ratios) < _HOPELESS:
                break
        return statistics.median(times), statistics.median(ratios)


def run_candidate(request: RunnerInput) -> RunnerResult:
    if lacking := request.target.missing_features():
        raise Error(f"code for {request.target.name} needs {', '.join(lacking)}, which this machine lacks")
    sizes = tuple(tuple(sorted(sample.items())) for sample in request.sizes)
    args_info, target, threads = request.args_info, request.target, request.threads
    with nullcontext() if target.gpu is None else measuring_on(target):
        samples = _samples(request.default, args_info, sizes, target, threads, request.weight_bytes)
        candidate = _load(request.candidate, args_info, len(sizes[0]), target, threads)
        for sample in samples:
            sample.check(candidate)
        seconds, speeds = zip(*(sample.time(candidate, request.rounds) for sample in samples), strict=True)
    return RunnerResult(seconds, speeds)


@functools.lru_cache(maxsize=1)
def _samples(
    built: BuilderResult,
    args_info: tuple[ArgInfo, ...],
    sizes: tuple[tuple[tuple[str, int], ...], ...],
    target: Target,
    threads: int,
    weight_bytes: int,
) -> list[_Sample]:
    """Candidates come in batches of one task."""
    default = _load(built, args_info, len(sizes[0]), target, threads)
    make_arguments = Arguments if target.gpu is None else functools.partial(GpuArguments, target)

    def sample(point: tuple[tuple[str, int], ...]) -> _Sample:
        """Results that are all NaN would match anything."""
        for positive, most in (False, 0.1), (True, 0.9):
            arguments = make_arguments(args_info, dict(point), weight_bytes, positive)
            if (found := _Sample(default, arguments, [size for _, size in point])).share_not_finite <= most:
                return found
        raise Error("its results on random inputs are not finite, so no candidate could be checked")

    return list(map(sample, sizes))
