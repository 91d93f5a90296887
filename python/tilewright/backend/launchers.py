"""Native code that launches GPU kernels by their plans. The host function calls each like a CPU kernel."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir

from tilewright.runtime import abi
from tilewright.runtime.gpu import abi as gpu_abi
from tilewright.runtime.gpu.code import DeviceKernel
from tilewright.runtime.library.emitter import INT, VOID, WORD, Emitter, Sizes, Word
from tilewright.targets.gpu import MAX_GRID

_LAUNCH = "tw_launch"
_DRIVERS_LAUNCH = ir.FunctionType(INT, [WORD, *[INT] * 7, WORD, WORD, WORD])


def launchers(kernels: Sequence[DeviceKernel]) -> str:
    """As LLVM IR."""
    module, numbers = ir.Module(), itertools.count()
    _emit_launch(module)
    for kernel in kernels:
        _emit_launcher(module, kernel, numbers)
    return str(module)


def _emit_launcher(module: Any, kernel: DeviceKernel, numbers: Iterator[int]) -> None:
    plan, count = kernel.plan, kernel.buffer_count
    emit = Emitter(module, kernel.symbol, VOID, *[WORD] * (count + len(plan.symbols) + 1))
    *given, state = emit.arguments
    size, total = Sizes(emit, dict(zip(plan.symbols, given[count:], strict=True))), len(given) + 2
    values, places = (emit.builder.ptrtoint(emit.builder.alloca(WORD, total), WORD) for _ in range(2))
    if plan.scratch_bytes != 0:
        needed = size(plan.scratch_bytes)
        is_short = emit.compare(needed, ">", emit.load(state, gpu_abi.SCRATCH_BYTES))
        is_sound = emit.compare(emit.load(state, abi.FAILURE), "==", 0)
        with emit.builder.if_then(emit.builder.and_(is_short, is_sound)):
            emit.store(abi.IN_PYTHON, state, abi.FAILURE)
            emit.call(gpu_abi.GROW, VOID, state, needed)
    scratch, device_state = (emit.load(state, field) for field in (gpu_abi.SCRATCH, gpu_abi.DEVICE_STATE))
    for position, value in enumerate([*given[:count], scratch, *given[count:], device_state]):
        emit.store(value, values, position)
        emit.store(emit.offset(values, position), places, position)
    for launch in plan.launches:
        geometry = *map(size, launch.grid), *launch.block, launch.shared_bytes
        emit.call(_LAUNCH, VOID, state, next(numbers), places, *geometry)
    emit.builder.ret_void()


def _emit_launch(module: Any) -> None:
    emit = Emitter(module, _LAUNCH, VOID, *[WORD] * 10)
    builder, (state, number, places, *geometry) = emit.builder, emit.arguments
    emit.function.linkage = "internal"
    emit.function.attributes.add("noinline")

    def fail_if(condition: Word, failure: int, detail: Word) -> None:
        with builder.if_then(condition):
            for field, value in enumerate((failure, number, detail), abi.FAILURE):
                emit.store(value, state, field)
            builder.ret_void()

    reasons = [emit.compare(emit.load(state, abi.FAILURE), "!=", 0)]
    reasons += [emit.compare(extent, "<=", 0) for extent in geometry[:3]]
    with builder.if_then(functools.reduce(builder.or_, reasons)):
        builder.ret_void()
    for extent, most in zip(geometry, MAX_GRID, strict=False):
        fail_if(emit.compare(extent, ">", most), gpu_abi.GRID_TOO_LARGE, extent)
    function = emit.load(builder.add(emit.load(state, gpu_abi.FUNCTIONS), builder.mul(number, WORD(8))))
    launch = builder.inttoptr(emit.load(state, gpu_abi.LAUNCH), _DRIVERS_LAUNCH.as_pointer())
    narrow = [builder.trunc(each, INT) for each in geometry]
    status = builder.call(launch, [function, *narrow, emit.load(state, gpu_abi.STREAM), places, WORD(0)])
    fail_if(builder.icmp_signed("!=", status, INT(0)), gpu_abi.LAUNCH_FAILED, builder.sext(status, WORD))
    builder.ret_void()
